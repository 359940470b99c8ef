package applyset

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/rancher/wrangler/v3/pkg/apply"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

const indexBySet = "drover.io/by-set"

// view is a kind's cache, corrected by the writes that it has not shown yet.
type view struct {
	Kind

	mu sync.Mutex
	// ahead holds what the API server last returned, while the cache is older or lacks the object.
	ahead map[string]Object
	// gone holds the objects that were deleted and are still cached.
	gone map[string]types.UID
	// writes holds each member's recent writes, and tidied is when old ones were last dropped.
	writes map[Key]lastWrite
	tidied time.Time
	// replaced holds the metadata of members that were deleted to be recreated, until they are.
	replaced map[Key]Object
}

func newView(kind Kind) (*view, error) {
	v := &view{Kind: kind, ahead: map[string]Object{}, gone: map[string]types.UID{}, writes: map[Key]lastWrite{}, replaced: map[Key]Object{}}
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
		AddFunc:    v.settle,
		UpdateFunc: func(_, obj any) { v.settle(obj) },
		DeleteFunc: v.settle,
	})
	return v, err
}

func (v *view) blank() Object {
	return reflect.New(reflect.TypeOf(v.Example).Elem()).Interface().(Object)
}

func cacheKey(namespace, name string) string {
	return cache.NewObjectName(namespace, name).String()
}

func (v *view) cached(key string) Object {
	if obj, exists, _ := v.Informer.GetIndexer().GetByKey(key); exists {
		return obj.(Object)
	}
	return nil
}

// settle forgets the corrections that the cache has caught up with.
func (v *view) settle(event any) {
	if tombstone, ok := event.(cache.DeletedFinalStateUnknown); ok {
		event = tombstone.Obj
	}
	seen, ok := event.(Object)
	if !ok {
		return
	}
	key := cacheKey(seen.GetNamespace(), seen.GetName())
	v.mu.Lock()
	defer v.mu.Unlock()
	if ahead := v.ahead[key]; ahead != nil && !Newer(ahead, seen) {
		delete(v.ahead, key)
	}
	if cached := v.cached(key); cached == nil || cached.GetUID() != v.gone[key] {
		delete(v.gone, key)
	}
}

// Newer reports whether a is a later version than b of an object, or of its name.
func Newer(a, b metav1.Object) bool {
	x, _ := strconv.ParseUint(a.GetResourceVersion(), 10, 64)
	y, _ := strconv.ParseUint(b.GetResourceVersion(), 10, 64)
	return x > y
}

func (v *view) saw(obj Object) {
	key := cacheKey(obj.GetNamespace(), obj.GetName())
	v.mu.Lock()
	defer v.mu.Unlock()
	if cached := v.cached(key); cached == nil || Newer(obj, cached) {
		v.ahead[key] = obj
	} else {
		delete(v.ahead, key)
	}
}

func (v *view) sawGone(namespace, name string, uid types.UID) {
	key := cacheKey(namespace, name)
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.ahead, key)
	if cached := v.cached(key); cached != nil && cached.GetUID() == uid {
		v.gone[key] = uid
	}
}

// get returns the newest known version of an object, or nil.
func (v *view) get(ctx context.Context, namespace, name string) (Object, error) {
	key := cacheKey(namespace, name)
	v.mu.Lock()
	cached, ahead, gone := v.cached(key), v.ahead[key], v.gone[key]
	v.mu.Unlock()
	switch {
	case ahead != nil && cached == nil:
		// Either the cache has not shown it yet, or it never will: the object is foreign, or deleted again.
		return v.fetch(ctx, namespace, name)
	case ahead != nil && Newer(ahead, cached):
		return ahead, nil
	case cached == nil || cached.GetUID() == gone:
		return nil, nil
	}
	return cached, nil
}

// fetch asks the API server, and returns nil for an object that does not exist.
func (v *view) fetch(ctx context.Context, namespace, name string) (Object, error) {
	live := v.blank()
	err := v.API.Get(ctx, namespace, name, live, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		v.sawGone(namespace, name, "")
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", Key{v.GVK.Kind, namespace, name}, err)
	}
	v.saw(live)
	return live, nil
}

func (v *view) members(ctx context.Context, hash string, into map[Key]Object) error {
	if !v.Informer.HasSynced() {
		return fmt.Errorf("the %s cache is not filled yet", v.GVK.Kind)
	}
	// Corrections come first: one that is settled in between is in the cache by then.
	var keys []string
	v.mu.Lock()
	for key, obj := range v.ahead {
		if inSet(obj, hash) {
			keys = append(keys, key)
		}
	}
	v.mu.Unlock()
	cached, err := v.Informer.GetIndexer().IndexKeys(indexBySet, hash)
	if err != nil {
		return err
	}
	for _, key := range append(keys, cached...) {
		name, err := cache.ParseObjectName(key)
		if err != nil {
			return err
		}
		obj, err := v.get(ctx, name.Namespace, name.Name)
		if err != nil {
			return err
		}
		if obj != nil && inSet(obj, hash) {
			into[KeyOf(obj)] = obj
		}
	}
	return nil
}

func (v *view) oneOfEachSet() []Object {
	var objects []Object
	indexer := v.Informer.GetIndexer()
	for _, hash := range indexer.ListIndexFuncValues(indexBySet) {
		if members, _ := indexer.ByIndex(indexBySet, hash); len(members) > 0 {
			objects = append(objects, members[0].(Object))
		}
	}
	return objects
}
