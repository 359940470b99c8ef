package clients

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/rancher/lasso/pkg/controller"
	"github.com/rancher/wrangler/v3/pkg/generic"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// Kind is Wrangler's controller, client and cache for one kind.
type Kind[T generic.RuntimeMetaObject, TList runtime.Object] struct {
	*generic.Controller[T, TList]
	settable applyset.Kind
	// core is nil for a Kind whose factory is no Core's.
	core *Core
	// whole is set if the cache holds only a part of some objects. See Core.DropUnreadData.
	whole *wholeObjects[T]
}

// NewKind requests the kind's cache from factory, so it must be called before the factory starts.
// A kind that is not namespaced is read with an empty namespace.
func NewKind[T generic.RuntimeMetaObject, TList runtime.Object](
	factory controller.SharedControllerFactory, group schema.GroupVersion, resource string, namespaced bool,
) *Kind[T, TList] {
	goType := reflect.TypeFor[T]().Elem()
	gvk := group.WithKind(goType.Name())
	k := &Kind[T, TList]{Controller: generic.NewController[T, TList](gvk, resource, namespaced, factory)}
	// This fails only if the cache runs already, and then costs some memory.
	_ = k.Informer().SetTransform(DropManagedFields)
	k.settable = applyset.Kind{
		GVK:        gvk,
		Namespaced: namespaced,
		Example:    reflect.New(goType).Interface().(applyset.Object),
		API:        factory.ForResourceKind(group.WithResource(resource), gvk.Kind, namespaced).Client(),
		Informer:   k.Informer(),
	}
	if factory, ok := factory.(coreFactory); ok {
		k.core = factory.core
		k.settable.API = setWriter{API: k.settable.API, kind: gvk.Kind, refusals: k.core.Refusals}
	}
	return k
}

// DropManagedFields is a cache transform. Those fields are about half of an object, and an update without them keeps them.
// It keeps the one entry that Orphaned reads.
func DropManagedFields(obj any) (any, error) {
	if object, ok := obj.(metav1.Object); ok {
		object.SetManagedFields(OnlyCascadeEntry(object.GetManagedFields()))
	}
	return obj, nil
}

// Settable describes the kind to applyset.New.
func (k *Kind[T, TList]) Settable() applyset.Kind { return k.settable }

// OnChange runs handler for each change until ctx ends.
//
// The handler stays registered and does nothing from then on, because lasso
// removes a handler by editing a list that its workers read without a lock.
func (k *Kind[T, TList]) OnChange(ctx context.Context, name string, handler generic.ObjectHandler[T]) {
	var active atomic.Pointer[generic.ObjectHandler[T]]
	active.Store(&handler)
	context.AfterFunc(ctx, func() { active.Store(nil) })
	k.Controller.OnChange(context.WithoutCancel(ctx), name, func(key string, obj T) (T, error) {
		if handler := active.Load(); handler != nil {
			return (*handler)(key, obj)
		}
		return obj, nil
	})
}

// Enqueue runs the kind's handlers for one object at once. Lasso's own Enqueue counts as a failure, and backs off.
func (k *Kind[T, TList]) Enqueue(namespace, name string) { k.EnqueueAfter(namespace, name, 0) }

// EnqueueAll is Enqueue for the objects of one namespace, or of all for an empty one.
func (k *Kind[T, TList]) EnqueueAll(namespace string) {
	for _, obj := range k.In(namespace) {
		k.Enqueue(obj.GetNamespace(), obj.GetName())
	}
}

// Cached returns an object from the cache, or nil. It is shared: copy it before changing it.
func (k *Kind[T, TList]) Cached(namespace, name string) T {
	obj, found := k.stored(namespace, name)
	if !found || k.whole == nil || !applyset.IsPartial(obj) {
		return obj
	}
	return k.whole.of(obj, func() bool {
		now, found := k.stored(namespace, name)
		return found && versionOf(now) == versionOf(obj)
	})
}

func (k *Kind[T, TList]) stored(namespace, name string) (T, bool) {
	obj, _, _ := k.Informer().GetIndexer().GetByKey(cache.NewObjectName(namespace, name).String())
	typed, found := obj.(T)
	return typed, found
}

// In returns the cached objects of one namespace, or of all for an empty one, in no order.
func (k *Kind[T, TList]) In(namespace string) []T {
	if namespace == "" {
		return typedAll[T](k.Informer().GetIndexer().List())
	}
	return k.Indexed(cache.NamespaceIndex, namespace)
}

// Indexed returns the cached objects under one key of an index, in no order.
func (k *Kind[T, TList]) Indexed(index, key string) []T {
	objects, err := k.Informer().GetIndexer().ByIndex(index, key)
	if err != nil {
		// An empty answer could prune something, and the only cause is an index that nobody added.
		panic(err)
	}
	return typedAll[T](objects)
}

func typedAll[T any](objects []any) []T {
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = obj.(T)
	}
	return typed
}

// DeleteExactly deletes obj, and never another object that has taken its name. One that is gone is no error.
func (k *Kind[T, TList]) DeleteExactly(obj T) error {
	err := k.Delete(obj.GetNamespace(), obj.GetName(), metav1.NewPreconditionDeleteOptions(string(obj.GetUID())))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
