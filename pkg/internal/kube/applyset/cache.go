package applyset

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"sync"

	"github.com/rancher/wrangler/v3/pkg/apply"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const indexBySet = "drover.io/by-set"

// kindCache is a kind's cache, corrected by the writes that it has not shown yet.
type kindCache struct {
	Kind

	mu sync.Mutex
	// ahead holds what the API server last returned, while the cache is older or lacks the object.
	ahead map[string]Object
	// gone holds the objects that were deleted and are still cached.
	gone map[string]types.UID
}

func newKindCache(kind Kind) (*kindCache, error) {
	c := &kindCache{Kind: kind, ahead: map[string]Object{}, gone: map[string]types.UID{}}
	if _, indexed := kind.Informer.GetIndexer().GetIndexers()[indexBySet]; !indexed {
		err := kind.Informer.AddIndexers(cache.Indexers{indexBySet: func(obj any) ([]string, error) {
			if labels := obj.(Object).GetLabels(); labels[LabelSet] != "" && !IsClone(obj.(Object)) {
				return []string{labels[apply.LabelHash]}, nil
			}
			return nil, nil
		}})
		if err != nil {
			return nil, err
		}
	}
	_, err := kind.Informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    c.dropCorrections,
		UpdateFunc: func(_, obj any) { c.dropCorrections(obj) },
		DeleteFunc: c.dropCorrections,
	})
	return c, err
}

func (c *kindCache) blank() Object {
	return reflect.New(reflect.TypeOf(c.Example).Elem()).Interface().(Object)
}

func cacheKey(namespace, name string) string {
	return cache.NewObjectName(namespace, name).String()
}

func (c *kindCache) cached(key string) Object {
	if obj, exists, _ := c.Informer.GetIndexer().GetByKey(key); exists {
		return obj.(Object)
	}
	return nil
}

// dropCorrections forgets the corrections that the cache has caught up with.
func (c *kindCache) dropCorrections(event any) {
	if tombstone, ok := event.(cache.DeletedFinalStateUnknown); ok {
		event = tombstone.Obj
	}
	seen, ok := event.(Object)
	if !ok {
		return
	}
	key := cacheKey(seen.GetNamespace(), seen.GetName())
	c.mu.Lock()
	defer c.mu.Unlock()
	if ahead := c.ahead[key]; ahead != nil && !Newer(ahead, seen) {
		delete(c.ahead, key)
	}
	if cached := c.cached(key); cached == nil || cached.GetUID() != c.gone[key] {
		delete(c.gone, key)
	}
}

// Newer reports whether a is a later version than b of an object, or of its name.
func Newer(a, b metav1.Object) bool {
	x, _ := strconv.ParseUint(a.GetResourceVersion(), 10, 64)
	y, _ := strconv.ParseUint(b.GetResourceVersion(), 10, 64)
	return x > y
}

func (c *kindCache) recordSeen(obj Object) {
	key := cacheKey(obj.GetNamespace(), obj.GetName())
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.cached(key); cached == nil || Newer(obj, cached) {
		c.ahead[key] = obj
	} else {
		delete(c.ahead, key)
	}
}

func (c *kindCache) recordGone(namespace, name string, uid types.UID) {
	key := cacheKey(namespace, name)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ahead, key)
	if cached := c.cached(key); cached != nil && cached.GetUID() == uid {
		c.gone[key] = uid
	}
}

// get returns the newest known version of an object, or nil.
func (c *kindCache) get(ctx context.Context, namespace, name string) (Object, error) {
	key := cacheKey(namespace, name)
	c.mu.Lock()
	cached, ahead, gone := c.cached(key), c.ahead[key], c.gone[key]
	c.mu.Unlock()
	switch {
	case ahead != nil && cached == nil:
		// Either the cache has not shown it yet, or it never will: the object is foreign, or deleted again.
		return c.fetch(ctx, namespace, name)
	case ahead != nil && Newer(ahead, cached):
		return ahead, nil
	case cached == nil || cached.GetUID() == gone:
		return nil, nil
	}
	return cached, nil
}

// fetch asks the API server, and returns nil for an object that does not exist.
func (c *kindCache) fetch(ctx context.Context, namespace, name string) (Object, error) {
	live := c.blank()
	err := c.API.Get(ctx, namespace, name, live, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.recordGone(namespace, name, "")
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", Key{c.GVK.Kind, namespace, name}, err)
	}
	c.recordSeen(live)
	return live, nil
}

func (c *kindCache) members(ctx context.Context, m marks, into map[Key]Object) error {
	if !c.Informer.HasSynced() {
		return fmt.Errorf("the %s cache is not filled yet", c.GVK.Kind)
	}
	// Corrections come first: one that is dropped in between is in the cache by then.
	var keys []string
	c.mu.Lock()
	for key, obj := range c.ahead {
		if m.owns(obj) {
			keys = append(keys, key)
		}
	}
	c.mu.Unlock()
	cached, err := c.Informer.GetIndexer().IndexKeys(indexBySet, m.hash())
	if err != nil {
		return err
	}
	for _, key := range append(keys, cached...) {
		name, err := cache.ParseObjectName(key)
		if err != nil {
			return err
		}
		obj, err := c.get(ctx, name.Namespace, name.Name)
		if err != nil {
			return err
		}
		if obj != nil && m.owns(obj) {
			into[KeyOf(obj)] = obj
		}
	}
	return nil
}

func (c *kindCache) oneOfEachSet() []Object {
	var objects []Object
	indexer := c.Informer.GetIndexer()
	for _, hash := range indexer.ListIndexFuncValues(indexBySet) {
		if members, _ := indexer.ByIndex(indexBySet, hash); len(members) > 0 {
			objects = append(objects, members[0].(Object))
		}
	}
	return objects
}
