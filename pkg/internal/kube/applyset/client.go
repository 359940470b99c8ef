package applyset

import (
	"context"
	"fmt"
	"reflect"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
}

// Client applies sets on one cluster.
type Client struct {
	kinds   []Kind
	caches  map[string]*kindCache
	history *history
	metrics *metrics.Metrics
	// lastPlans holds the last plans of each Set that has members, as a map[string]namespacePlan.
	lastPlans sync.Map
}

// New returns a Client for sets of the given kinds.
func New(m *metrics.Metrics, kinds ...Kind) (*Client, error) {
	c := &Client{kinds: kinds, caches: map[string]*kindCache{}, metrics: m}
	for _, kind := range kinds {
		var err error
		if c.caches[kind.GVK.Kind], err = newKindCache(kind); err != nil {
			return nil, fmt.Errorf("indexing %s by set: %w", kind.GVK.Kind, err)
		}
	}
	c.history = &history{writes: map[Key]lastWrite{}, replaced: map[Key]Object{}, isCached: func(key Key) bool {
		return c.caches[key.Kind].cached(cacheKey(key.Namespace, key.Name)) != nil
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
	marks, members := set.marks(), map[Key]Object{}
	for _, kind := range c.caches {
		if err := kind.members(ctx, marks, members); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Sets returns every set of one purpose that has a member in the caches.
func (c *Client) Sets(purpose string) []Set {
	var sets []Set
	seen := map[Set]bool{}
	for _, kind := range c.caches {
		for _, obj := range kind.oneOfEachSet() {
			if set, ok := SetOf(obj); ok && set.Purpose == purpose && !seen[set] {
				seen[set] = true
				sets = append(sets, set)
			}
		}
	}
	return sets
}
