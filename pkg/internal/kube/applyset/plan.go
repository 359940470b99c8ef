package applyset

import (
	"context"
	"math"

	"github.com/rancher/wrangler/v3/pkg/apply"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

type passKey struct{}

func newWrangler(kinds []Kind) apply.Apply {
	factory := func(resource schema.GroupVersionResource) (dynamic.NamespaceableResourceInterface, error) {
		return standIns{kind: resource.Resource}, nil
	}
	// Without a rate from the first call on, a set is held to one call a second.
	return apply.New(knownKinds{kinds: kinds}, factory).WithDynamicLookup().WithRateLimiting(math.MaxInt32)
}

// run has Wrangler apply the members in write, over a set that also holds those in prune.
func (p *pass) run(write, prune []Key) error {
	if len(write)+len(prune) == 0 {
		return nil
	}
	p.shown = prune
	var desired []runtime.Object
	for _, key := range write {
		desired = append(desired, p.standIn(key))
		if p.live[key] != nil {
			p.shown = append(p.shown, key)
		}
	}
	applier := p.wrangler.WithContext(context.WithValue(p.ctx, passKey{}, p)).
		WithSetID(p.set.id()).
		WithOwnerKey(p.set.Namespace+"/"+p.set.Name, p.set.Owner)
	var kinds []schema.GroupVersionKind
	for _, v := range p.views {
		kinds = append(kinds, v.GVK)
		applier = applier.WithReconciler(v.GVK, func(_, desired runtime.Object) (bool, error) {
			obj := desired.(*unstructured.Unstructured)
			p.order(p.write, Key{obj.GetKind(), obj.GetNamespace(), obj.GetName()})
			return true, nil
		})
	}
	defer p.carryOut()
	return applier.WithGVK(kinds...).ApplyObjects(desired...)
}

// order is one write or deletion that Wrangler has asked for.
type order struct {
	key Key
	do  func(Key)
}

// order gathers the calls for one kind, which Wrangler would wait for one by one.
func (p *pass) order(do func(Key), key Key) {
	if len(p.ordered) > 0 && p.ordered[0].key.Kind != key.Kind {
		p.carryOut()
	}
	p.ordered = append(p.ordered, order{key, do})
}

// parallelWrites bounds the requests of one Apply.
const parallelWrites = 8

func (p *pass) carryOut() {
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, o := range p.ordered {
		group.Go(func() error {
			if err := work.Guard(logrus.WithField("object", o.key.String()), func() error { o.do(o.key); return nil }); err != nil {
				p.note(func(r *Result) { r.Failed[o.key] = err })
			}
			return nil
		})
	}
	_ = group.Wait()
	p.ordered = nil
}

func (p *pass) standIn(key Key) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(p.views[key.Kind].GVK)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	return obj
}

// standIns is Wrangler's client for one kind. It trades in objects that have only
// a name, and turns each call into a write of the real one. Failures go to the
// pass's result, by member, where Wrangler would flatten them into one text.
type standIns struct {
	dynamic.NamespaceableResourceInterface
	kind, namespace string
}

func (s standIns) Namespace(namespace string) dynamic.ResourceInterface {
	s.namespace = namespace
	return s
}

func (s standIns) List(ctx context.Context, _ metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	p, list := ctx.Value(passKey{}).(*pass), &unstructured.UnstructuredList{}
	for _, key := range p.shown {
		if key.Kind == s.kind {
			list.Items = append(list.Items, *p.standIn(key))
		}
	}
	return list, nil
}

func (s standIns) Create(ctx context.Context, obj *unstructured.Unstructured, _ metav1.CreateOptions, _ ...string) (*unstructured.Unstructured, error) {
	p := ctx.Value(passKey{}).(*pass)
	p.order(p.write, Key{s.kind, s.namespace, obj.GetName()})
	return obj, nil
}

func (s standIns) Delete(ctx context.Context, name string, _ metav1.DeleteOptions, _ ...string) error {
	p := ctx.Value(passKey{}).(*pass)
	p.order(p.prune, Key{s.kind, s.namespace, name})
	return nil
}

// knownKinds answers Wrangler's one discovery call without a request. Each resource is named after its kind.
type knownKinds struct {
	discovery.DiscoveryInterface
	kinds []Kind
}

func (k knownKinds) ServerResourcesForGroupVersion(groupVersion string) (*metav1.APIResourceList, error) {
	list := &metav1.APIResourceList{GroupVersion: groupVersion}
	for _, kind := range k.kinds {
		if kind.GVK.GroupVersion().String() == groupVersion {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: kind.GVK.Kind, Kind: kind.GVK.Kind, Namespaced: kind.Namespaced})
		}
	}
	return list, nil
}
