package detach

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

const requestTimeout = time.Minute

type client struct {
	dynamic dynamic.Interface
	k8s     kubernetes.Interface
}

func connect(config *rest.Config) (c client, err error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, requestTimeout
	if c.dynamic, err = dynamic.NewForConfig(config); err == nil {
		c.k8s, err = kubernetes.NewForConfig(config)
	}
	if err != nil {
		return c, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	return c, nil
}

func (c client) resource(kind live.Kind, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(namespace)
}

// each visits the objects of a kind in all namespaces. A kind that the cluster lacks has none.
func each[T any](ctx context.Context, c client, kind live.Kind, selector string, visit func(*T)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.resource(kind, "").List(ctx, options)
	})
	// A fleet's Bundles together are large, so no pages are kept in reserve.
	pages.PageBufferSize = 0
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(listed runtime.Object) error {
		item, object := listed.(*unstructured.Unstructured), new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, object); err != nil {
			return fmt.Errorf("reading %s/%s: %w", item.GetNamespace(), item.GetName(), err)
		}
		visit(object)
		return nil
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("listing %s: %w", kind.Resource, err)
	}
	return nil
}

// fields are those that a merge patch sets. Nil removes one.
type fields map[string]*string

type mergePatch struct {
	Metadata struct {
		ResourceVersion string   `json:"resourceVersion,omitempty"`
		Finalizers      []string `json:"finalizers,omitzero"`
		Labels          fields   `json:"labels,omitempty"`
		Annotations     fields   `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec   fields `json:"spec,omitempty"`
	Status fields `json:"status,omitempty"`
}

// An edit collects the changes to one object.
type edit struct {
	client client
	kind   live.Kind
	object metav1.Object
	does   []string

	main, status mergePatch
	// before, if set, runs ahead of the patches.
	before func(context.Context) error
	// warning is what before found that the user should know.
	warning string
}

func (c client) edit(kind live.Kind, object metav1.Object) *edit {
	// Only metadata is kept, since a fleet's Bundles and deployments together are large.
	meta := &metav1.ObjectMeta{
		Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		ResourceVersion: object.GetResourceVersion(), Finalizers: object.GetFinalizers(),
		DeletionTimestamp: object.GetDeletionTimestamp(),
	}
	e := &edit{client: c, kind: kind, object: meta}
	e.main.Metadata.Labels, e.main.Metadata.Annotations = fields{}, fields{}
	e.main.Spec, e.status.Status = fields{}, fields{}
	return e
}

// deleteSecret returns an edit that deletes this very Secret, and no later one of its name.
func (c client) deleteSecret(secret metav1.Object, does string) *edit {
	e := c.edit(live.KindFor[corev1.Secret](), secret)
	e.does = []string{does}
	e.before = func(ctx context.Context) error {
		sameUID := metav1.NewPreconditionDeleteOptions(string(e.object.GetUID()))
		return c.k8s.CoreV1().Secrets(e.object.GetNamespace()).Delete(ctx, e.object.GetName(), *sameUID)
	}
	return e
}

func (e *edit) ref() live.Ref {
	return live.Ref{Kind: e.kind.Kind, Namespace: e.object.GetNamespace(), Name: e.object.GetName()}
}

// dropFinalizers reports whether the object has any of them.
func (e *edit) dropFinalizers(ours func(string) bool) bool {
	if !slices.ContainsFunc(e.object.GetFinalizers(), ours) {
		return false
	}
	e.main.Metadata.Finalizers = slices.DeleteFunc(slices.Clone(e.object.GetFinalizers()), ours)
	e.does = append(e.does, "clear the finalizer")
	return true
}

func (e *edit) clearStatus(what string, names ...string) {
	for _, name := range names {
		e.status.Status[name] = nil
	}
	e.does = append(e.does, what)
}

// addTo appends the edit, unless it changes nothing.
func (e *edit) addTo(edits *[]*edit) {
	if len(e.does) > 0 {
		*edits = append(*edits, e)
	}
}

// run fails with a conflict if the object has changed since it was read. The
// finalizer goes last, since an object that is being deleted goes with it.
func (e *edit) run(ctx context.Context) (err error) {
	if e.before != nil {
		if err := e.before(ctx); err != nil {
			return err
		}
	}
	version := e.object.GetResourceVersion()
	if len(e.status.Status) > 0 {
		if version, err = e.send(ctx, e.status, version, "status"); err != nil {
			return err
		}
	}
	if meta := e.main.Metadata; meta.Finalizers != nil || len(meta.Labels)+len(meta.Annotations)+len(e.main.Spec) > 0 {
		_, err = e.send(ctx, e.main, version)
	}
	return err
}

func (e *edit) send(ctx context.Context, patch mergePatch, version string, subresource ...string) (newVersion string, err error) {
	patch.Metadata.ResourceVersion = version
	data, err := json.Marshal(patch)
	if err != nil {
		return "", err
	}
	resource := e.client.resource(e.kind, e.object.GetNamespace())
	patched, err := resource.Patch(ctx, e.object.GetName(), types.MergePatchType, data, metav1.PatchOptions{}, subresource...)
	if err != nil {
		return "", err
	}
	return patched.GetResourceVersion(), nil
}
