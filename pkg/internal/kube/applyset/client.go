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
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
)

// API reads and writes one kind. Lasso's client is one.
type API interface {
	Get(ctx context.Context, namespace, name string, result runtime.Object, options metav1.GetOptions) error
	Create(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.CreateOptions) error
	Update(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.UpdateOptions) error
	Delete(ctx context.Context, namespace, name string, options metav1.DeleteOptions) error
}

// Kind is one kind of object that sets may hold.
type Kind struct {
	GVK        schema.GroupVersionKind
	Namespaced bool
	// Example is any object of the kind's Go type.
	Example Object
	API     API
	// Informer must hold at least every object that has LabelSet.
	Informer cache.SharedIndexInformer
	// BeforeCreate, if set, can refuse the creation of a set's objects of this kind. One Apply calls it once at most.
	BeforeCreate func(context.Context, Set) error
}

// AnnotationPartial marks, in a cache alone, an object whose values were left out.
const AnnotationPartial = "drover.io/values-not-cached"

// IsPartial reports whether a cache has left out an object's values. It does so for no member of a set.
func IsPartial(obj metav1.Object) bool {
	return obj.GetAnnotations()[AnnotationPartial] != "" && obj.GetLabels()[LabelSet] == ""
}

// Client applies sets on one cluster.
type Client struct {
	caches  map[string]*kindCache
	history *history
	metrics *metrics.Metrics
	// lastPlanned has an entry of that type for each Set that has members.
	lastPlanned sync.Map
}

func New(m *metrics.Metrics, kinds ...Kind) (*Client, error) {
	c := &Client{caches: map[string]*kindCache{}, metrics: m}
	for _, kind := range kinds {
		var err error
		if c.caches[kind.GVK.Kind], err = newKindCache(kind); err != nil {
			return nil, fmt.Errorf("indexing %s by set: %w", kind.GVK.Kind, err)
		}
	}
	c.history = &history{writes: map[Key]lastWrite{}, replaced: map[Key]Object{}, isCached: func(key Key) bool {
		return c.caches[key.Kind].cached(key) != nil
	}}
	return c, nil
}

// KeyOf returns the key of obj, which must be of one of the client's kinds.
func KeyOf(obj Object) Key {
	return Key{Kind: reflect.TypeOf(obj).Elem().Name(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Members returns the live objects of a set. Unlike a cache, it never lacks this client's own writes.
// The objects are shared: copy one before changing it.
func (c *Client) Members(ctx context.Context, set Set) (map[Key]Object, error) {
	return c.MembersIn(ctx, set, nil)
}

// MembersIn is Members for some namespaces, or for all if namespaces is nil. Its cost does not grow with the set.
func (c *Client) MembersIn(ctx context.Context, set Set, namespaces sets.Set[string]) (map[Key]Object, error) {
	return c.members(ctx, set.marks(), namespaces)
}

func (c *Client) members(ctx context.Context, m marks, namespaces sets.Set[string]) (map[Key]Object, error) {
	members := map[Key]Object{}
	for _, kind := range c.caches {
		if err := kind.members(ctx, m, namespaces, members); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Sets returns every set of one purpose that has a member in the caches.
func (c *Client) Sets(purpose string) []Set {
	found := sets.New[Set]()
	for _, kind := range c.caches {
		indexer := kind.Informer.GetIndexer()
		for _, hash := range indexer.ListIndexFuncValues(indexBySet) {
			if members, _ := indexer.ByIndex(indexBySet, hash); len(members) > 0 {
				if set, ok := SetOf(members[0].(Object)); ok && set.Purpose == purpose {
					found.Insert(set)
				}
			}
		}
	}
	return found.UnsortedList()
}

// These indexes are keyed by a set's hash, and by that followed by a namespace.
const (
	indexBySet          = "drover.io/by-set"
	indexBySetNamespace = "drover.io/by-set-namespace"
)

// bySet returns an index of the members by their set's hash and a suffix.
func bySet(suffix func(Object) string) cache.IndexFunc {
	return func(cached any) ([]string, error) {
		if obj := cached.(Object); obj.GetLabels()[LabelSet] != "" && !IsClone(obj) {
			return []string{obj.GetLabels()[apply.LabelHash] + suffix(obj)}, nil
		}
		return nil, nil
	}
}

// kindCache is a kind's cache, corrected by the writes that it has not shown yet.
type kindCache struct {
	Kind

	mu sync.Mutex
	// ahead holds what the API server last returned, while the cache is older or lacks the object.
	ahead map[Key]Object
	// gone holds the objects that were deleted and are still cached.
	gone map[Key]types.UID
}

func newKindCache(kind Kind) (*kindCache, error) {
	c := &kindCache{Kind: kind, ahead: map[Key]Object{}, gone: map[Key]types.UID{}}
	if _, indexed := kind.Informer.GetIndexer().GetIndexers()[indexBySet]; !indexed {
		err := kind.Informer.AddIndexers(cache.Indexers{
			indexBySet:          bySet(func(Object) string { return "" }),
			indexBySetNamespace: bySet(Object.GetNamespace),
		})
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

func (c *kindCache) cached(key Key) Object {
	stored, _, _ := c.Informer.GetIndexer().GetByKey(cache.NewObjectName(key.Namespace, key.Name).String())
	obj, _ := stored.(Object)
	return obj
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
	key := KeyOf(seen)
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
	key := KeyOf(obj)
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached := c.cached(key); cached == nil || Newer(obj, cached) {
		c.ahead[key] = obj
	} else {
		delete(c.ahead, key)
	}
}

func (c *kindCache) recordGone(key Key, uid types.UID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ahead, key)
	if cached := c.cached(key); cached != nil && cached.GetUID() == uid {
		c.gone[key] = uid
	}
}

// get returns the newest known version of an object, or nil.
func (c *kindCache) get(ctx context.Context, key Key) (Object, error) {
	c.mu.Lock()
	cached, ahead, gone := c.cached(key), c.ahead[key], c.gone[key]
	c.mu.Unlock()
	switch {
	case ahead != nil && cached == nil:
		// Either the cache has not shown it yet, or it never will: the object is foreign, or deleted again.
		return c.fetch(ctx, key)
	case ahead != nil && Newer(ahead, cached):
		return ahead, nil
	case cached == nil || cached.GetUID() == gone:
		return nil, nil
	case IsPartial(cached):
		return c.fetch(ctx, key)
	}
	return cached, nil
}

// fetch asks the API server, and returns nil for an object that does not exist.
func (c *kindCache) fetch(ctx context.Context, key Key) (Object, error) {
	live := c.blank()
	err := c.API.Get(ctx, key.Namespace, key.Name, live, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		c.recordGone(key, "")
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", key, err)
	}
	c.recordSeen(live)
	return live, nil
}

func (c *kindCache) members(ctx context.Context, m marks, namespaces sets.Set[string], into map[Key]Object) error {
	if !c.Informer.HasSynced() {
		return fmt.Errorf("the %s cache is not filled yet", c.GVK.Kind)
	}
	// Corrections come first: one that is dropped in between is in the cache by then.
	var keys []Key
	c.mu.Lock()
	for key, obj := range c.ahead {
		if (namespaces == nil || namespaces.Has(obj.GetNamespace())) && m.owns(obj) {
			keys = append(keys, key)
		}
	}
	c.mu.Unlock()
	index, suffixes := indexBySetNamespace, namespaces
	if namespaces == nil {
		index, suffixes = indexBySet, sets.New("")
	}
	for suffix := range suffixes {
		objects, err := c.Informer.GetIndexer().ByIndex(index, m.hash()+suffix)
		if err != nil {
			return err
		}
		for _, obj := range objects {
			keys = append(keys, KeyOf(obj.(Object)))
		}
	}
	for _, key := range keys {
		obj, err := c.get(ctx, key)
		if err != nil {
			return err
		}
		if obj != nil && m.owns(obj) {
			into[key] = obj
		}
	}
	return nil
}
