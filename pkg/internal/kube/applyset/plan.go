package applyset

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"math"

	"github.com/rancher/wrangler/v3/pkg/apply"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
)

// annotationDigest holds a member's digest on the stub that Wrangler sees. It is never stored.
const annotationDigest = "drover.io/digest"

// plan is Wrangler's decision about a set.
type plan struct {
	// write holds the members to create or update.
	write sets.Set[Key]
	prune []Key
}

// planInputs is all that Wrangler is told about a set.
type planInputs struct {
	// live holds the set's objects. The digest of one that is held or not declared is zero, since nothing is compared.
	live    map[Key]digest
	desired map[Key]digest
	// held lists the live objects that must not be pruned, although they are not among the desired ones.
	held sets.Set[Key]
}

// rememberedPlan is the last plan of a set, with the inputs that gave it.
type rememberedPlan struct {
	inputs planInputs
	plan   plan
}

// plan asks Wrangler what turns the live objects into the declared ones. Wrangler spends a gzip and a three-way
// merge on each member, so it is not asked again while the inputs stay the same.
func (c *Client) plan(set Set, live map[Key]Object, declared map[Key]Member) (plan, error) {
	inputs := c.planInputs(set.marks(), live, declared)
	if last, found := c.lastPlans.Load(set); found && last.(rememberedPlan).inputs.equal(inputs) {
		return last.(rememberedPlan).plan, nil
	}
	decided, err := dryRun(set, c.kinds, inputs)
	if err == nil && len(inputs.desired) > 0 {
		c.lastPlans.Store(set, rememberedPlan{inputs, decided})
	} else {
		c.lastPlans.Delete(set)
	}
	return decided, err
}

func (c *Client) planInputs(m marks, live map[Key]Object, declared map[Key]Member) planInputs {
	in := planInputs{live: make(map[Key]digest, len(live)), desired: make(map[Key]digest, len(declared)), held: sets.Set[Key]{}}
	for key := range live {
		in.live[key] = digest{}
	}
	for key, member := range declared {
		switch obj := live[key]; {
		case member.Hold:
			in.held.Insert(key)
		case obj == nil:
			in.desired[key] = m.desiredDigest(c.caches[key.Kind].blank(), member)
		default:
			in.live[key], in.desired[key] = m.digests(obj, member, c.history.last(key))
		}
	}
	return in
}

func (in planInputs) equal(other planInputs) bool {
	return maps.Equal(in.live, other.live) && maps.Equal(in.desired, other.desired) && in.held.Equal(other.held)
}

// dryRun runs Wrangler's apply on stubs of the members. It makes no request.
func dryRun(set Set, kinds []Kind, in planInputs) (plan, error) {
	var gvks []schema.GroupVersionKind
	apiVersions := map[string]string{}
	for _, kind := range kinds {
		gvks = append(gvks, kind.GVK)
		apiVersions[kind.GVK.Kind] = kind.GVK.GroupVersion().String()
	}
	var desired []runtime.Object
	for key, digest := range in.desired {
		desired = append(desired, stub(apiVersions[key.Kind], key, digest))
	}
	live, hash := map[string][]unstructured.Unstructured{}, set.marks().hash()
	for key, digest := range in.live {
		obj, labels := stub(apiVersions[key.Kind], key, digest), map[string]string{apply.LabelHash: hash}
		if in.held.Has(key) {
			labels[apply.LabelPrune] = "false"
		}
		obj.SetLabels(labels)
		live[key.Kind] = append(live[key.Kind], *obj)
	}

	clientFor := func(resource schema.GroupVersionResource) (dynamic.NamespaceableResourceInterface, error) {
		return stubClient{live: live[resource.Resource]}, nil
	}
	decided, err := apply.New(stubDiscovery{kinds: kinds}, clientFor).
		WithDynamicLookup().
		WithRateLimiting(math.MaxInt32). // The default is one call a second for each set.
		WithSetID(set.id()).
		WithOwner(set.owner()).
		WithGVK(gvks...).
		DryRun(desired...)
	if err != nil {
		return plan{}, fmt.Errorf("planning the set %s: %w", set.id(), err)
	}

	p := plan{write: sets.New[Key]()}
	for _, gvk := range gvks {
		for _, obj := range decided.Create[gvk] {
			p.write.Insert(Key{gvk.Kind, obj.Namespace, obj.Name})
		}
		for obj := range decided.Update[gvk] {
			p.write.Insert(Key{gvk.Kind, obj.Namespace, obj.Name})
		}
		for _, obj := range decided.Delete[gvk] {
			p.prune = append(p.prune, Key{gvk.Kind, obj.Namespace, obj.Name})
		}
	}
	return p, nil
}

// stub returns an object that has only a name and a digest.
func stub(apiVersion string, key Key, d digest) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion(apiVersion)
	obj.SetKind(key.Kind)
	obj.SetNamespace(key.Namespace)
	obj.SetName(key.Name)
	obj.SetAnnotations(map[string]string{annotationDigest: hex.EncodeToString(d[:])})
	return obj
}

// stubClient is Wrangler's client for one kind. A dry run only lists.
type stubClient struct {
	dynamic.NamespaceableResourceInterface
	live []unstructured.Unstructured
}

func (c stubClient) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	return &unstructured.UnstructuredList{Items: c.live}, nil
}

// stubDiscovery answers Wrangler's one discovery call. Each resource is named after its kind.
type stubDiscovery struct {
	discovery.DiscoveryInterface
	kinds []Kind
}

func (d stubDiscovery) ServerResourcesForGroupVersion(groupVersion string) (*metav1.APIResourceList, error) {
	list := &metav1.APIResourceList{GroupVersion: groupVersion}
	for _, kind := range d.kinds {
		if kind.GVK.GroupVersion().String() == groupVersion {
			resource := metav1.APIResource{Name: kind.GVK.Kind, Kind: kind.GVK.Kind, Namespaced: kind.Namespaced}
			list.APIResources = append(list.APIResources, resource)
		}
	}
	return list, nil
}
