package applyset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"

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

// plan is Wrangler's decision: the members to create or update, and the objects to prune.
type plan struct{ write, prune []Key }

// summary is all that Wrangler is told about one object.
type summary struct {
	key Key
	// exists says that the object is in the live set, and held that it must be left as it is.
	exists, held bool
	// desired is zero for an object that is held or not declared. So is live then, since nothing is compared.
	live, desired digest
}

// lastPlanned holds, for each namespace of a set, a digest of the inputs with which Wrangler's last plan leaves it.
type lastPlanned map[string]digest

// plan asks Wrangler what turns the live objects into the declared ones. namespaces is nil for the whole set.
//
// Wrangler spends a gzip and a three-way merge on each member, and a Bundle's set has members in the namespaces of a
// thousand clusters. So a namespace is left out while it is exactly as Wrangler's last plan for it leaves it.
func (c *Client) plan(m marks, namespaces sets.Set[string], live map[Key]Object, declared map[Key]Member) (
	plan, error,
) {
	stored, _ := c.lastPlanned.LoadOrStore(m.set, lastPlanned{})
	last, byNamespace := stored.(lastPlanned), c.summarize(m, live, declared)
	var inputs []summary
	for namespace, summaries := range byNamespace {
		if last[namespace] != digestOfInputs(summaries) {
			inputs = append(inputs, summaries...)
		}
	}
	var decided plan
	if len(inputs) > 0 {
		var err error
		if decided, err = dryRun(m, c.caches, inputs); err != nil {
			return plan{}, fmt.Errorf("planning the set %s: %w", m.set.id(), err)
		}
	}

	if namespaces == nil {
		clear(last)
	}
	for namespace := range namespaces {
		delete(last, namespace)
	}
	written, pruned := sets.New(decided.write...), sets.New(decided.prune...)
	for namespace, summaries := range byNamespace {
		summaries = slices.DeleteFunc(summaries, func(s summary) bool { return pruned.Has(s.key) })
		for i, s := range summaries {
			if written.Has(s.key) {
				summaries[i].exists, summaries[i].live = true, s.desired
			}
		}
		if len(summaries) > 0 {
			last[namespace] = digestOfInputs(summaries)
		}
	}
	// An emptied set may never be applied again, so nothing is kept for it.
	if len(last) == 0 {
		c.lastPlanned.Delete(m.set)
	}
	return decided, nil
}

func digestOfInputs(summaries []summary) digest {
	var encoded []byte
	for _, s := range summaries {
		encoded = fmt.Appendf(encoded, "%s/%s %t %t ", s.key.Kind, s.key.Name, s.exists, s.held)
		encoded = append(append(encoded, s.live[:]...), s.desired[:]...)
	}
	return sha256.Sum256(encoded)
}

// summarize returns a summary of every live and every declared object, by namespace and in a fixed order.
func (c *Client) summarize(m marks, live map[Key]Object, declared map[Key]Member) map[string][]summary {
	byNamespace := map[string][]summary{}
	for key := range sets.KeySet(live).Union(sets.KeySet(declared)) {
		obj, member := live[key], declared[key]
		s := summary{key: key, exists: obj != nil, held: member.Hold}
		switch {
		case member.Object == nil || member.Hold:
		case obj == nil:
			s.desired = m.desiredDigest(c.caches[key.Kind].blank(), member)
		default:
			s.live, s.desired = m.digests(obj, member, c.history.last(key))
		}
		byNamespace[key.Namespace] = append(byNamespace[key.Namespace], s)
	}
	for _, summaries := range byNamespace {
		slices.SortFunc(summaries, func(a, b summary) int { return a.key.compare(b.key) })
	}
	return byNamespace
}

// dryRun runs Wrangler's apply on stubs of the objects. It makes no request.
func dryRun(m marks, kinds map[string]*kindCache, inputs []summary) (plan, error) {
	var desired []runtime.Object
	live := map[string][]unstructured.Unstructured{}
	var gvks []schema.GroupVersionKind
	for _, kind := range kinds {
		gvks = append(gvks, kind.GVK)
	}
	for _, s := range inputs {
		gvk := kinds[s.key.Kind].GVK
		if s.desired != (digest{}) {
			desired = append(desired, stub(gvk, s.key, s.desired))
		}
		if s.exists {
			obj := stub(gvk, s.key, s.live)
			obj.SetLabels(map[string]string{apply.LabelHash: m.hash(), apply.LabelPrune: strconv.FormatBool(!s.held)})
			live[gvk.Kind] = append(live[gvk.Kind], *obj)
		}
	}

	clientFor := func(resource schema.GroupVersionResource) (dynamic.NamespaceableResourceInterface, error) {
		return stubClient{live: live[resource.Resource]}, nil
	}
	decided, err := apply.New(stubDiscovery{kinds: kinds}, clientFor).
		WithDynamicLookup().
		WithRateLimiting(math.MaxInt32). // The default is one call a second for each set.
		WithSetID(m.set.id()).
		WithOwner(m.set.owner()).
		WithGVK(gvks...).
		DryRun(desired...)
	if err != nil {
		return plan{}, err
	}

	var p plan
	for _, gvk := range gvks {
		for _, obj := range decided.Create[gvk] {
			p.write = append(p.write, Key{gvk.Kind, obj.Namespace, obj.Name})
		}
		for obj := range decided.Update[gvk] {
			p.write = append(p.write, Key{gvk.Kind, obj.Namespace, obj.Name})
		}
		for _, obj := range decided.Delete[gvk] {
			p.prune = append(p.prune, Key{gvk.Kind, obj.Namespace, obj.Name})
		}
	}
	return p, nil
}

// stub returns an object that has only a name and a digest.
func stub(gvk schema.GroupVersionKind, key Key, d digest) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(gvk)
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
	kinds map[string]*kindCache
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
