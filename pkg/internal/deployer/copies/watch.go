package copies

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
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// purpose is that of the apply sets of delivered copies. Such a set's scope is "<identity>/<namespace>".
const purpose = "delivered-copies"

// identityOf returns the identity of the Cluster that a set of delivered copies is for.
func identityOf(set applyset.Set) string {
	identity, _, _ := strings.Cut(set.Scope, "/")
	return identity
}

// Watch caches the Secrets and ConfigMaps that any Drover has delivered to a cluster.
type Watch struct {
	sets      *applyset.Client
	informers []cache.SharedIndexInformer
	// managers holds the *Manager of each identity that this process serves on the cluster.
	managers sync.Map
}

// NewWatch watches until ctx ends. core is a client for the core API group.
func NewWatch(ctx context.Context, core rest.Interface, m *metrics.Metrics) (*Watch, error) {
	w := &Watch{}
	var kinds []applyset.Kind
	for _, example := range []applyset.Object{&corev1.Secret{}, &corev1.ConfigMap{}} {
		kind := applyset.KeyOf(example).Kind
		api := coreAPI{client: core, resource: ID{Kind: kind}.Resource().Resource}
		informer := clients.NewInformer(core, api.resource, "", applyset.LabelSet+"="+purpose, "", example)
		gvk := corev1.SchemeGroupVersion.WithKind(kind)
		kinds = append(kinds, applyset.Kind{GVK: gvk, Namespaced: true, Example: example, API: api, Informer: informer})
		w.informers = append(w.informers, informer)
		if err := clients.Observe(ctx, informer, w.changed); err != nil {
			return nil, err
		}
	}
	var err error
	if w.sets, err = applyset.New(m, kinds...); err != nil {
		return nil, err
	}
	for _, informer := range w.informers {
		go informer.RunWithContext(ctx)
	}
	return w, nil
}

// Wait returns once the copies are known.
func (w *Watch) Wait(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, 15*time.Second, true, func(context.Context) (bool, error) {
		return w.informers[0].HasSynced() && w.informers[1].HasSynced(), nil
	})
	if err != nil {
		return errors.New("its Secrets and ConfigMaps cannot be listed: Drover needs to list and watch them in all namespaces")
	}
	return nil
}

// isServed reports whether a deployer of this process works on the cluster under an identity.
func (w *Watch) isServed(identity string) bool {
	_, found := w.managers.Load(identity)
	return found
}

func (w *Watch) changed(old, now applyset.Object) {
	for _, obj := range []applyset.Object{old, now} {
		if obj == nil {
			continue
		}
		set, _ := applyset.SetOf(obj)
		if manager, found := w.managers.Load(identityOf(set)); found {
			manager.(*Manager).queue.Add(obj.GetNamespace())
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

var _ applyset.Quotas = coreAPI{}

// Quotas lets a copy be recreated in a namespace whose quota is exactly full.
func (a coreAPI) Quotas(ctx context.Context, namespace string) (schema.GroupResource, []corev1.ResourceQuota, error) {
	var list corev1.ResourceQuotaList
	err := a.client.Get().Namespace(namespace).Resource("resourcequotas").Do(ctx).Into(&list)
	return corev1.Resource(a.resource), list.Items, err
}
