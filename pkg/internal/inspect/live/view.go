package live

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/json"
)

// View is the management cluster for the length of one command: each thing is
// read once. Reads are safe for concurrent use. Objects are shared, so copy one
// before changing it.
type View struct {
	ctx context.Context
	// Client is nil for a View of files alone.
	Client *Client
	reads  *sync.Map
	// cache is nil unless the View is one of a Cache.
	cache *Cache
	// overlay holds the objects that differ from the cluster's; nil is a deletion.
	overlay map[Ref]metav1.Object
}

// NewView returns a View of what client reads, or of nothing if it is nil.
func NewView(ctx context.Context, client *Client) *View {
	return &View{ctx: ctx, Client: client, reads: &sync.Map{}, overlay: map[Ref]metav1.Object{}}
}

func (v *View) Context() context.Context { return v.ctx }

// Offline reports whether the View holds files alone.
func (v *View) Offline() bool { return v.Client == nil }

// Fork returns a View that starts as v, and whose changes v does not see.
func (v *View) Fork() *View {
	fork := *v
	fork.overlay = maps.Clone(v.overlay)
	return &fork
}

// Put shows object in place of the cluster's.
func (v *View) Put(object metav1.Object) { v.overlay[RefOf(object)] = object }

// Delete hides the object of that kind and name.
func (v *View) Delete(object metav1.Object) { v.overlay[RefOf(object)] = nil }

func once[K comparable, T any](v *View, key K, read func() (T, error)) (T, error) {
	entry, _ := v.reads.LoadOrStore(key, sync.OnceValues(read))
	return entry.(func() (T, error))()
}

func (v *View) raw(kind Kind, namespace, name string) ([]byte, error) {
	if v.Client == nil || name == "" || kind.Namespaced && namespace == "" {
		return nil, nil
	}
	return once(v, Ref{Kind: kind.Kind, Namespace: namespace, Name: name}, func() ([]byte, error) {
		request := v.Client.request(Query{Kind: kind, Namespace: namespace}).Name(name)
		return v.Client.read(v.ctx, kind.Kind+" "+name, request)
	})
}

// Object is Get for a kind that is known only at run time.
func (v *View) Object(kind Kind, namespace, name string) (metav1.Object, error) {
	if object, overlaid := v.overlay[Ref{Kind: kind.Kind, Namespace: namespace, Name: name}]; overlaid {
		return object, nil
	}
	if s := v.cache.storeFor(kind, namespace); s != nil {
		return s.object(namespace, name)
	}
	data, err := v.raw(kind, namespace, name)
	if data == nil {
		return nil, err
	}
	return decode(kind, data)
}

func decode(kind Kind, data []byte) (metav1.Object, error) {
	object := kind.New()
	if err := json.Unmarshal(data, object); err != nil {
		return nil, fmt.Errorf("%s %s cannot be read: %w", kind.Kind, object.GetName(), err)
	}
	return object, nil
}

// Objects returns what a query picks, sorted by namespace and name.
func (v *View) Objects(q Query) ([]metav1.Object, error) {
	selector, err := labels.Parse(q.Labels)
	if err != nil {
		// No label has such a value, as with a name of more than 63 characters.
		return nil, nil
	}
	stored, err := once(v, q, func() (objects []metav1.Object, err error) {
		if s := v.cache.storeFor(q.Kind, q.Namespace); s != nil && q.Fields == "" {
			return s.objects(q.Namespace, selector)
		}
		if v.Client == nil {
			return nil, nil
		}
		items, err := v.Client.list(v.ctx, q)
		for i := 0; i < len(items) && err == nil; i++ {
			var object metav1.Object
			object, err = decode(q.Kind, items[i])
			objects = append(objects, object)
		}
		return objects, err
	})
	if err != nil {
		return nil, err
	}
	objects := slices.DeleteFunc(slices.Clone(stored), func(object metav1.Object) bool {
		_, overlaid := v.overlay[Ref{Kind: q.Kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}]
		return overlaid
	})
	for ref, object := range v.overlay {
		if object != nil && ref.Kind == q.Kind.Kind && (q.Namespace == "" || q.Namespace == ref.Namespace) &&
			selector.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, object)
		}
	}
	slices.SortFunc(objects, func(a, b metav1.Object) int {
		return cmp.Or(strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
	return objects, nil
}

// Get returns an object, or nil if there is none.
func Get[T any](v *View, namespace, name string) (*T, error) {
	object, err := v.Object(KindFor[T](), namespace, name)
	typed, _ := any(object).(*T)
	return typed, err
}

// List returns the objects of a namespace, or of all for an empty one, that have
// the labels given as key, value, key, value.
func List[T any](v *View, namespace string, withLabels ...string) ([]*T, error) {
	set := labels.Set{}
	for pair := range slices.Chunk(withLabels, 2) {
		set[pair[0]] = pair[1]
	}
	return Select[T](v, Query{Namespace: namespace, Labels: set.String()})
}

// ListIfAllowed is List, with no objects and no error for a user who may not list them.
func ListIfAllowed[T any](v *View, namespace string) ([]*T, error) {
	objects, err := List[T](v, namespace)
	if IsUnread(err) {
		return nil, nil
	}
	return objects, err
}

// Select is Objects for the kind of T.
func Select[T any](v *View, q Query) ([]*T, error) {
	q.Kind = KindFor[T]()
	objects, err := v.Objects(q)
	typed := make([]*T, len(objects))
	for i, object := range objects {
		typed[i] = any(object).(*T)
	}
	return typed, err
}
