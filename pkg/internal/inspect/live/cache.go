package live

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// Cache keeps some kinds in memory, for a program that makes its reports again and again.
type Cache struct {
	client  *Client
	stores  map[Kind]*store
	changed func()
}

// store holds the objects of one kind, in one namespace or in all.
type store struct {
	cache.Indexer
	namespace string

	mu sync.Mutex
	// listErr and watchErr are the outcomes of the last requests.
	listErr, watchErr error
}

const labelIndex = "label"

// indexedLabels are those by which reports find what belongs to one object.
var indexedLabels = []string{fleet.LabelBundleName, fleet.LabelHelmOp, fleet.LabelRepo}

func indexers() cache.Indexers {
	return cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc,
		labelIndex: func(object any) (keys []string, _ error) {
			for _, label := range indexedLabels {
				if value, has := object.(metav1.Object).GetLabels()[label]; has {
					keys = append(keys, label+"="+value)
				}
			}
			return keys, nil
		},
	}
}

// CacheOf returns a Cache of the given objects, with no cluster behind it.
func CacheOf(objects ...metav1.Object) (*Cache, error) {
	c := &Cache{stores: map[Kind]*store{}}
	for _, object := range objects {
		kind := KindOf(object)
		if c.stores[kind] == nil {
			c.stores[kind] = &store{Indexer: cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers())}
		}
		if err := c.stores[kind].Add(object); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Watch fills a Cache with the kind and namespace of each query, and keeps it current until ctx ends. It calls
// changed after each change. A kind that the user may not list is no error here: Views report it to whoever asks.
func Watch(ctx context.Context, client *Client, changed func(), queries ...Query) (*Cache, error) {
	transport, err := rest.HTTPClientFor(client.Config)
	if err != nil {
		return nil, err
	}
	codecs := serializer.NewCodecFactory(clients.NewScheme()).WithoutConversion()
	c := &Cache{client: client, stores: map[Kind]*store{}, changed: changed}
	informers := map[Kind]cache.SharedIndexInformer{}
	for _, q := range queries {
		if informers[q.Kind], err = c.inform(ctx, q, codecs, transport); err != nil {
			return nil, err
		}
		go informers[q.Kind].RunWithContext(ctx)
	}
	for kind, informer := range informers {
		err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
			listFailed := c.stores[kind].listFailed()
			// A passing failure of the first watch is followed by a list, whose outcome counts.
			if _, failure := c.stores[kind].state(); failure != nil && listFailed {
				return false, fmt.Errorf("reading %s: %w", kind.Resource, failure)
			}
			return informer.HasSynced() || listFailed, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Cache) inform(
	ctx context.Context, q Query, codecs runtime.NegotiatedSerializer, transport *http.Client,
) (cache.SharedIndexInformer, error) {
	config := rest.CopyConfig(c.client.Config)
	config.APIPath, config.GroupVersion = "/apis", new(q.Kind.GroupVersion())
	config.NegotiatedSerializer = codecs
	client, err := rest.RESTClientForConfigAndClient(config, transport)
	if err != nil {
		return nil, err
	}
	s := &store{namespace: q.Namespace}
	source := cache.NewListWatchFromClient(client, q.Kind.Resource, q.Namespace, fields.Everything())
	// An informer keeps its failures to itself, and a reader has to know that what it sees may be old.
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			c.record(s, err, true)
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			stream, err := source.WatchWithContext(ctx, options)
			c.record(s, err, false)
			return stream, err
		},
	}, q.Kind.New().(runtime.Object), 0, indexers())
	s.Indexer, c.stores[q.Kind] = informer.GetIndexer(), s
	if q.Kind == KindFor[fleet.BundleDeployment]() {
		// There are very many, and no report reads that part of one. This fails only on an informer that runs.
		_ = informer.SetTransform(clients.DropManagedFields)
	}
	return informer, clients.Observe(ctx, informer, func(_, _ metav1.Object) { c.changed() })
}

// record notes the outcome of a list, or else of a watch. A watch that opens makes up for a list that failed.
func (c *Cache) record(s *store, err error, list bool) {
	s.mu.Lock()
	wasListed, wasWatched := s.listErr == nil, s.watchErr == nil
	if s.watchErr = err; list || err == nil {
		s.listErr = err
	}
	same := wasListed == (s.listErr == nil) && wasWatched == (err == nil)
	s.mu.Unlock()
	if !same {
		c.changed()
	}
}

func (s *store) listFailed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.listErr != nil
}

// state returns why the user may not list the kind, or else why the store may be out of date.
// A kind that the cluster lacks is neither: it has no objects.
func (s *store) state() (refusal, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case apierrors.IsForbidden(s.listErr):
		return s.listErr, nil
	case apierrors.IsNotFound(s.watchErr):
		return nil, nil
	}
	return nil, s.watchErr
}

// Err says why the Cache may be out of date, and is nil while every watch is open.
func (c *Cache) Err() error {
	for _, kind := range allKinds {
		if s := c.stores[kind]; s != nil {
			if _, failure := s.state(); failure != nil {
				return failure
			}
		}
	}
	return nil
}

// View returns a View that reads the Cache, and asks the cluster for whatever that does not hold.
func (c *Cache) View(ctx context.Context) *View {
	view := NewView(ctx, c.client)
	view.cache = c
	return view
}

// storeFor returns the store that answers for a kind in a namespace, or nil. A nil Cache has none.
func (c *Cache) storeFor(kind Kind, namespace string) *store {
	if c == nil {
		return nil
	}
	if s := c.stores[kind]; s != nil && (s.namespace == "" || s.namespace == namespace) {
		return s
	}
	return nil
}

func (s *store) object(namespace, name string) (metav1.Object, error) {
	if refusal, _ := s.state(); refusal != nil {
		return nil, refusal
	}
	stored, _, err := s.GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := stored.(metav1.Object)
	return object, err
}

func (s *store) objects(namespace string, selector labels.Selector) ([]metav1.Object, error) {
	if refusal, _ := s.state(); refusal != nil {
		return nil, refusal
	}
	candidates, err := s.candidates(namespace, selector)
	var objects []metav1.Object
	for _, candidate := range candidates {
		object := candidate.(metav1.Object)
		if (namespace == "" || object.GetNamespace() == namespace) && selector.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, object)
		}
	}
	return objects, err
}

func (s *store) candidates(namespace string, selector labels.Selector) ([]any, error) {
	for _, label := range indexedLabels {
		if value, exact := selector.RequiresExactMatch(label); exact {
			return s.ByIndex(labelIndex, label+"="+value)
		}
	}
	if namespace != "" {
		return s.ByIndex(cache.NamespaceIndex, namespace)
	}
	return s.List(), nil
}
