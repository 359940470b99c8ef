package clients

import (
	"context"

	"github.com/rancher/lasso/pkg/controller"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// ReasonWriteRefused is the reason of an Event about a write that the management cluster refused.
const ReasonWriteRefused = "WriteRefused"

// coreFactory is the factory of a Core. Every Kind that is made from it reports its refused writes there.
type coreFactory struct {
	controller.SharedControllerFactory
	core *Core
}

// report returns err, after it has been logged, counted and recorded as an Event if it is a refusal.
func (k *Kind[T, TList]) report(action, namespace, name string, err error) error {
	if err == nil || k.core == nil {
		return err
	}
	message := k.core.Refusals.Report(action, k.settable.GVK.Kind, cache.NewObjectName(namespace, name), err)
	if obj, found := k.stored(namespace, name); found && message != "" {
		k.core.Recorder.Event(k.core.declaredBy(obj), corev1.EventTypeWarning, ReasonWriteRefused, message)
	}
	return err
}

// Create is Wrangler's, and reports a refusal. So do the four methods after it.
func (k *Kind[T, TList]) Create(obj T) (T, error) {
	written, err := k.Controller.Create(obj)
	return written, k.report("create", obj.GetNamespace(), obj.GetName(), err)
}

// Update replaces an object, and leaves its managed fields to the API server.
func (k *Kind[T, TList]) Update(obj T) (T, error) {
	// One from the cache has only a part of them, which would replace the whole.
	obj.SetManagedFields(nil)
	written, err := k.Controller.Update(obj)
	return written, k.report("update", obj.GetNamespace(), obj.GetName(), err)
}

func (k *Kind[T, TList]) UpdateStatus(obj T) (T, error) {
	written, err := k.Controller.UpdateStatus(obj)
	return written, k.report("update the status of", obj.GetNamespace(), obj.GetName(), err)
}

func (k *Kind[T, TList]) Patch(
	namespace, name string, patchType types.PatchType, data []byte, subresources ...string,
) (T, error) {
	written, err := k.Controller.Patch(namespace, name, patchType, data, subresources...)
	action := "update"
	if len(subresources) > 0 {
		action = "update the " + subresources[0] + " of"
	}
	return written, k.report(action, namespace, name, err)
}

func (k *Kind[T, TList]) Delete(namespace, name string, options *metav1.DeleteOptions) error {
	return k.report("delete", namespace, name, k.Controller.Delete(namespace, name, options))
}

// setWriter logs and counts the refused writes of apply sets. Their owners put those in conditions, and so in Events.
type setWriter struct {
	applyset.API
	kind     string
	refusals *Refusals
}

func (w setWriter) Create(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.CreateOptions) error {
	err := w.API.Create(ctx, namespace, obj, result, options)
	if len(options.DryRun) == 0 {
		w.refusals.Report("create", w.kind, cache.MetaObjectToName(obj.(metav1.Object)), err)
	}
	return err
}

func (w setWriter) Update(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.UpdateOptions) error {
	err := w.API.Update(ctx, namespace, obj, result, options)
	w.refusals.Report("update", w.kind, cache.MetaObjectToName(obj.(metav1.Object)), err)
	return err
}

func (w setWriter) Delete(ctx context.Context, namespace, name string, options metav1.DeleteOptions) error {
	err := w.API.Delete(ctx, namespace, name, options)
	w.refusals.Report("delete", w.kind, cache.NewObjectName(namespace, name), err)
	return err
}
