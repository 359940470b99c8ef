package clients

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// Observe calls changed, which must not block, for every change until ctx ends.
// For an addition old is nil, and for a deletion, also a missed one, now is.
// It suits enqueueing related objects: unlike a handler, it sees what the object was.
func (k *Kind[T, TList]) Observe(ctx context.Context, changed func(old, now T)) error {
	return Observe(ctx, k.Informer(), changed)
}

// Observe is Kind.Observe for any informer.
func Observe[T any](ctx context.Context, informer cache.SharedIndexInformer, changed func(old, now T)) error {
	var none T
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { changed(none, obj.(T)) },
		UpdateFunc: func(old, now any) { changed(old.(T), now.(T)) },
		DeleteFunc: func(obj any) {
			if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = tombstone.Obj
			}
			if old, ok := obj.(T); ok {
				changed(old, none)
			}
		},
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = informer.RemoveEventHandler(registration) })
	return nil
}

// Either returns now, or old if the object was deleted.
func Either[T comparable](old, now T) T {
	var none T
	if now == none {
		return old
	}
	return now
}
