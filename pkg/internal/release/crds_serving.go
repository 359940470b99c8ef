package release

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	crdTimeout = time.Minute
	// schemaLag is how long an API server may go on using a definition's old schema.
	schemaLag = 5 * time.Second
)

func (op *operation) noteRedefined(crd item) {
	op.mu.Lock()
	defer op.mu.Unlock()
	for _, kind := range definedKinds(crd) {
		op.redefined[kind.GroupKind()] = time.Now()
	}
}

// awaitSchema holds an object back while the API server would judge it by the schema that was just replaced,
// and drop its new fields in silence. Nothing shows when that ends but a trial.
func (op *operation) awaitSchema(i item) {
	op.mu.Lock()
	left := time.Until(op.redefined[i.kind()].Add(schemaLag))
	op.mu.Unlock()
	if left <= 0 {
		return
	}
	// An object that the new schema refuses too is reported by the write that follows.
	_ = op.poll(left, func() (bool, error) {
		err := op.objects.try(i, metav1.FieldValidationStrict)
		return !apierrors.IsBadRequest(err) && !apierrors.IsInvalid(err), nil
	})
}

// definedKinds returns the kinds that a definition serves.
func definedKinds(crd item) (kinds []schema.GroupVersionKind) {
	if crd.kind() != kindCRD {
		return nil
	}
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		if name, ok := version["name"].(string); ok && version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}

// awaitServed waits until discovery shows the definitions' kinds, which the chart's capabilities then hold.
func (op *operation) awaitServed(crds []item) error {
	if len(crds) == 0 {
		return nil
	}
	var missing item
	err := op.poll(crdTimeout, func() (bool, error) {
		if err := op.refreshAPIs(); err != nil {
			return false, err
		}
		for _, missing = range crds {
			for _, kind := range definedKinds(missing) {
				if op.apis.Exact(kind) == nil && !op.awaitsCA(missing) {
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

// awaitsCA reports whether a definition is not served until its placeholder CA is replaced, which may take the rest of the chart.
func (op *operation) awaitsCA(crd item) bool {
	if caHolders(crd.Unstructured)[""]["caBundle"] == nil {
		return false
	}
	live, err := op.objects.get(crd)
	if err != nil || live == nil {
		return false
	}
	reason, _ := trueCondition(live, "Established")
	return reason == "InvalidCABundle"
}

// defineFirst applies the templated definitions that other objects of the manifest need, which Helm would refuse together.
func (op *operation) defineFirst(items []item) error {
	unknown := map[schema.GroupVersionKind]bool{}
	for _, i := range items {
		unknown[i.GroupVersionKind()] = op.apis.Exact(i.GroupVersionKind()) == nil
	}
	var needed []item
	for _, i := range items {
		for _, kind := range definedKinds(i) {
			if unknown[kind] {
				crd := i.clone()
				crd.markFor(op.ref)
				needed = append(needed, crd)
				break
			}
		}
	}
	if err := op.confine(needed); err != nil {
		return err
	}
	if err := op.checkOwners(needed); err != nil {
		return err
	}
	if err := op.each(needed, func(crd item) error { return op.converge(crd, false) }); err != nil {
		return err
	}
	return op.awaitServed(needed)
}
