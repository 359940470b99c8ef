package release

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// crdTimeout is how long a CRD gets to be served.
const crdTimeout = time.Minute

// definedKinds returns the kinds that a CRD serves.
func definedKinds(crd item) (kinds []schema.GroupVersionKind) {
	if crd.kind() != kindCRD {
		return nil
	}
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	for _, entry := range listAt(mapAt(crd.Object, "spec"), "versions") {
		version, _ := entry.(map[string]any)
		if name, ok := version["name"].(string); ok && version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}

// awaitServed waits until discovery shows the CRDs' kinds, which the chart's capabilities then hold.
func (c crdInstaller) awaitServed(crds []item) error {
	if len(crds) == 0 {
		return nil
	}
	var missing item
	err := poll(c.ctx, crdTimeout, func() (bool, error) {
		if err := c.resolver.refresh(); err != nil {
			return false, err
		}
		for _, missing = range crds {
			for _, kind := range definedKinds(missing) {
				if c.resolver.apis.Exact(kind) == nil && !c.awaitsCA(missing) {
					return false, nil
				}
			}
		}
		return true, nil
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("%s is not served after %s: see its status", missing.id(), crdTimeout)
	}
	return err
}

// awaitsCA reports whether a CRD is not served until its placeholder CA is replaced, which may take the rest of the
// chart.
func (c crdInstaller) awaitsCA(crd item) bool {
	if caHolders(crd.Unstructured)[""]["caBundle"] == nil {
		return false
	}
	live, err := c.objects.get(crd)
	if err != nil || live == nil {
		return false
	}
	reason, _ := trueCondition(live, "Established")
	return reason == "InvalidCABundle"
}

// applyTemplatedFirst applies the templated CRDs that other objects of the manifest need, which Helm would refuse
// together.
func (c crdInstaller) applyTemplatedFirst(items []item) error {
	unserved := map[schema.GroupVersionKind]bool{}
	for _, i := range items {
		unserved[i.GroupVersionKind()] = c.resolver.unserved(i)
	}
	var needed []item
	for _, i := range items {
		if slices.ContainsFunc(definedKinds(i), func(kind schema.GroupVersionKind) bool { return unserved[kind] }) {
			crd := i.clone()
			crd.markFor(c.desired.Ref)
			needed = append(needed, crd)
		}
	}
	if err := c.resolver.resolveInScope(needed); err != nil {
		return err
	}
	if err := c.ownership.check(needed); err != nil {
		return err
	}
	if err := c.objects.forEach(needed, func(crd item) error { return c.writer.apply(crd, false) }); err != nil {
		return err
	}
	return c.awaitServed(needed)
}
