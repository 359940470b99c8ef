package applyset

import (
	"context"
	"fmt"
	"reflect"

	"github.com/rancher/wrangler/v3/pkg/apply"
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
	wrangler apply.Apply
	metrics  *metrics.Metrics
	views    map[string]*view
	byType   map[reflect.Type]*view
}

// New returns a Client for sets of the given kinds.
func New(m *metrics.Metrics, kinds ...Kind) (*Client, error) {
	c := &Client{metrics: m, views: map[string]*view{}, byType: map[reflect.Type]*view{}}
	for _, kind := range kinds {
		v, err := newView(kind)
		if err != nil {
			return nil, fmt.Errorf("indexing %s by set: %w", kind.GVK.Kind, err)
		}
		c.views[kind.GVK.Kind], c.byType[reflect.TypeOf(kind.Example)] = v, v
	}
	c.wrangler = newWrangler(kinds)
	return c, nil
}

// KeyOf returns the key of obj, which must be of one of the client's kinds.
func KeyOf(obj Object) Key {
	return Key{Kind: reflect.TypeOf(obj).Elem().Name(), Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// Members returns the live objects of a set. Unlike a cache, it never lacks this client's own writes.
// The objects are shared: copy one before changing it.
func (c *Client) Members(ctx context.Context, set Set) (map[Key]Object, error) {
	labels, _ := set.marks()
	members := map[Key]Object{}
	for _, v := range c.views {
		if err := v.members(ctx, labels[apply.LabelHash], members); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// Sets returns every set of one purpose that has a member in the caches.
func (c *Client) Sets(purpose string) []Set {
	var sets []Set
	seen := map[Set]bool{}
	for _, v := range c.views {
		for _, obj := range v.oneOfEachSet() {
			if set, ok := SetOf(obj); ok && set.Purpose == purpose && !seen[set] {
				seen[set] = true
				sets = append(sets, set)
			}
		}
	}
	return sets
}
