package downstream

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type ObjectRef struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

type objectWatches struct {
	mu     sync.Mutex
	active map[ObjectRef]*objectWatch
}

type objectWatch struct {
	stop      context.CancelFunc
	listeners map[*func()]bool
}

// WatchObject calls changed whenever one object may have changed, appeared or gone, until stop is called.
// Those who watch the same object share one watch.
func (c *Connection) WatchObject(ref ObjectRef, changed func()) (stop func()) {
	w := &c.objects
	w.mu.Lock()
	defer w.mu.Unlock()
	shared := w.active[ref]
	if shared == nil {
		ctx, cancel := context.WithCancel(c.ctx)
		shared = &objectWatch{stop: cancel, listeners: map[*func()]bool{}}
		w.active[ref] = shared
		query := Query{
			Resource:     ref.Resource,
			Namespace:    ref.Namespace,
			MetadataOnly: true,
			Fields:       fields.OneTermEqualSelector("metadata.name", ref.Name).String(),
		}
		c.Mirror(ctx, query, &changeSink{changed: func() {
			w.mu.Lock()
			listeners := slices.Collect(maps.Keys(shared.listeners))
			w.mu.Unlock()
			for _, listener := range listeners {
				(*listener)()
			}
		}})
	}
	shared.listeners[&changed] = true
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if delete(shared.listeners, &changed); len(shared.listeners) == 0 {
			shared.stop()
			delete(w.active, ref)
		}
	})
}
