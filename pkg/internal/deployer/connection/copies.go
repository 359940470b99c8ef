package connection

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// PurposeDelivered is the purpose of the sets of delivered copies. Such a set's scope is "<identity>/<namespace>".
const PurposeDelivered = "delivered-copies"

// Copies watches the Secrets and ConfigMaps that any Drover has delivered to a cluster.
type Copies struct {
	Sets      *applyset.Client
	informers []cache.SharedIndexInformer

	mu        sync.Mutex
	listeners map[string]func(namespace string)
}

// IdentityOf returns the identity of the Cluster that a set of delivered copies is for.
func IdentityOf(set applyset.Set) string {
	identity, _, _ := strings.Cut(set.Scope, "/")
	return identity
}

func (s *Shared) watchCopies() (*Copies, error) {
	c := &Copies{listeners: map[string]func(string){}}
	var kinds []applyset.Kind
	for resource, example := range map[string]applyset.Object{"secrets": &corev1.Secret{}, "configmaps": &corev1.ConfigMap{}} {
		api := coreAPI{client: s.Own.Core.RESTClient(), resource: resource}
		informer := cache.NewSharedIndexInformer(api.listWatch(), example, 0, cache.Indexers{})
		gvk := schema.GroupVersionKind{Version: "v1", Kind: applyset.KeyOf(example).Kind}
		kinds = append(kinds, applyset.Kind{GVK: gvk, Namespaced: true, Example: example, API: api, Informer: informer})
		c.informers = append(c.informers, informer)
		if err := errors.Join(informer.SetTransform(clients.DropManagedFields), clients.Observe(s.Context(), informer, c.changed)); err != nil {
			return nil, err
		}
	}
	var err error
	if c.Sets, err = applyset.New(s.metrics, kinds...); err != nil {
		return nil, err
	}
	for _, informer := range c.informers {
		go informer.RunWithContext(s.Context())
	}
	return c, nil
}

// Wait returns once the copies are known.
func (c *Copies) Wait(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 15*time.Second, true, func(context.Context) (bool, error) {
		return c.informers[0].HasSynced() && c.informers[1].HasSynced(), nil
	})
	if err != nil {
		return errors.New("its Secrets and ConfigMaps cannot be listed: Drover needs to list and watch them in all namespaces")
	}
	return nil
}

// Subscribe calls changed, which must not block, with the namespace of each copy of one identity that changes.
func (c *Copies) Subscribe(identity string, changed func(namespace string)) (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[identity] = changed
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.listeners, identity)
	}
}

// Serves reports whether a deployer of this process works here under an identity.
func (c *Copies) Serves(identity string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listeners[identity] != nil
}

func (c *Copies) changed(old, now applyset.Object) {
	for _, obj := range []applyset.Object{old, now} {
		if obj == nil {
			continue
		}
		set, _ := applyset.SetOf(obj)
		c.mu.Lock()
		listener := c.listeners[IdentityOf(set)]
		c.mu.Unlock()
		if listener != nil {
			listener(obj.GetNamespace())
		}
	}
}

// coreAPI is applyset.API for one resource of the core group.
type coreAPI struct {
	client   rest.Interface
	resource string
}

func (a coreAPI) request(verb, namespace string, options runtime.Object) *rest.Request {
	return a.client.Verb(verb).Namespace(namespace).Resource(a.resource).VersionedParams(options, scheme.ParameterCodec)
}

func (a coreAPI) Get(ctx context.Context, namespace, name string, result runtime.Object, options metav1.GetOptions) error {
	return a.request("GET", namespace, &options).Name(name).Do(ctx).Into(result)
}

func (a coreAPI) Create(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.CreateOptions) error {
	return a.request("POST", namespace, &options).Body(obj).Do(ctx).Into(result)
}

func (a coreAPI) Update(ctx context.Context, namespace string, obj, result runtime.Object, options metav1.UpdateOptions) error {
	return a.request("PUT", namespace, &options).Name(obj.(metav1.Object).GetName()).Body(obj).Do(ctx).Into(result)
}

func (a coreAPI) Delete(ctx context.Context, namespace, name string, options metav1.DeleteOptions) error {
	return a.client.Delete().Namespace(namespace).Resource(a.resource).Name(name).Body(&options).Do(ctx).Error()
}

func (a coreAPI) listWatch() cache.ListerWatcher {
	inner := cache.NewFilteredListWatchFromClient(a.client, a.resource, "", func(options *metav1.ListOptions) {
		options.LabelSelector = applyset.LabelSet + "=" + PurposeDelivered
	})
	return &cache.ListWatch{
		ListWithContextFunc:  clients.Persistently[runtime.Object](inner.ListWithContextFunc),
		WatchFuncWithContext: clients.Persistently[watch.Interface](inner.WatchFuncWithContext),
	}
}
