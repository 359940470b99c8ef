package clients

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// Observe calls changed, which must not block, for every change until ctx ends.
// For an addition old is nil, and for a deletion, also a missed one, now is. Otherwise both have the same UID.
// It suits enqueueing related objects: unlike a handler, it sees what the object was.
func (k *Kind[T, TList]) Observe(ctx context.Context, changed func(old, now T)) error {
	return Observe(ctx, k.Informer(), changed)
}

// Observe is Kind.Observe for any informer.
func Observe[T metav1.Object](ctx context.Context, informer cache.SharedIndexInformer, changed func(old, now T)) error {
	registration, err := informer.AddEventHandler(handlerFor(changed))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(registration) })
	return nil
}

func handlerFor[T metav1.Object](changed func(old, now T)) cache.ResourceEventHandler {
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(before, after any) {
			old, now := before.(T), after.(T)
			// After a gap in its watch, an informer shows an object that has taken another's name as an update,
			// often under the same generation.
			if old.GetUID() != now.GetUID() {
				changed(old, none)
				old = none
			}
			changed(old, now)
		},
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if old, ok := obj.(T); ok {
				changed(old, none)
			}
		},
	}
}

// ObserveEdits reports the namespace of each object that is Edited.
func (k *Kind[T, TList]) ObserveEdits(ctx context.Context, edited func(namespace string)) error {
	return Observe(ctx, k.Informer(), func(old, now metav1.Object) {
		if Edited(old, now) {
			edited(Either(old, now).GetNamespace())
		}
	})
}

// Edited reports whether an object has come, has gone, or has changed in more than its status.
// It does not see the data of a Secret or ConfigMap, which have no generation.
func Edited[T interface {
	comparable
	metav1.Object
}](old, now T) bool {
	var none T
	return old == none || now == none || old.GetUID() != now.GetUID() || old.GetGeneration() != now.GetGeneration() ||
		!maps.Equal(old.GetLabels(), now.GetLabels()) || !maps.Equal(old.GetAnnotations(), now.GetAnnotations()) ||
		!slices.Equal(old.GetFinalizers(), now.GetFinalizers())
}

// Either returns now, or old if the object was deleted.
func Either[T comparable](old, now T) T { return cmp.Or(now, old) }

// OnceSynced calls start, which must not block, when the host has started the factory and every cache is filled.
// It goes by a handler, since none runs before that, or in a transaction that was rolled back.
// Every cluster has a namespace to call it for.
func (c *Core) OnceSynced(ctx context.Context, start func()) {
	start = sync.OnceFunc(start)
	c.Namespaces.OnChange(ctx, "drover-synced", func(_ string, ns *corev1.Namespace) (*corev1.Namespace, error) {
		start()
		return ns, nil
	})
}
