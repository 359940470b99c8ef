package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/fault"
	"github.com/drover-io/drover/pkg/internal/naming"
)

const (
	// annotationCRDOf names the release that created or adopted a definition from a crds directory.
	annotationCRDOf = "drover.io/crd-of"
	crdTimeout      = time.Minute
	// schemaLag is how long an API server may go on using a definition's old schema.
	schemaLag = 5 * time.Second
)

// applyCRDs brings the definitions of a chart's crds directories up to date, which Helm does only at install.
func (op *operation) applyCRDs(crds []item) error {
	if len(crds) == 0 {
		return nil
	}
	if err := op.placeStrictly(crds); err != nil {
		return err
	}
	op.stamp.CRDs = map[string]string{}
	for _, crd := range crds {
		data, err := json.Marshal(crd.Object)
		if err != nil {
			return err
		}
		op.stamp.CRDs[crd.GetName()] = naming.Hash(string(data))
	}
	var changed []item
	err := op.each(crds, func(crd item) error {
		wrote, err := op.applyCRD(crd)
		op.mu.Lock()
		defer op.mu.Unlock()
		if wrote {
			changed = append(changed, crd)
		}
		return err
	})
	if err != nil {
		return err
	}
	return op.awaitServed(changed)
}

func (op *operation) applyCRD(crd item) (wrote bool, err error) {
	live, err := op.objects.get(crd)
	if err != nil {
		return false, err
	}
	if live == nil {
		crd.mark(nil, map[string]string{annotationCRDOf: op.ref.String()})
		if _, err := op.objects.create(crd); err != nil && !apierrors.IsAlreadyExists(err) {
			return false, op.objects.refusal("creating", crd, err)
		}
		return true, nil
	}

	running, holder := op.history.running(), live.GetAnnotations()[annotationCRDOf]
	inherited := running != nil && (running.Stamp == nil || running.Stamp.Adopted)
	moved := slices.ContainsFunc(op.relatives, func(old Ref) bool { return old.String() == holder })
	switch {
	case running != nil && !inherited && running.Stamp.CRDs[crd.GetName()] == op.stamp.CRDs[crd.GetName()] && op.history.latest() == running:
		return false, nil
	case holder == op.ref.String(), op.desired.TakeOwnership, inherited, moved:
	case holder != "" && running != nil:
		// Releases share it, and it follows the one that changes it. A mere install could be of an older chart.
	default:
		if len(mergePatch(nil, map[string]any{"spec": crd.Object["spec"]}, live.Object)) > 0 {
			op.notice(ReasonCRDSkipped, "Left %s as it is, since this release did not create it; takeOwnership lets the chart change it", crd.id())
		}
		return false, nil
	}
	if holder == "" || moved {
		crd.mark(nil, map[string]string{annotationCRDOf: op.ref.String()})
	}
	next := item{Unstructured: live.DeepCopy(), resource: crd.resource}
	if overlayFields(next.Object, declaration(crd, crd)); reflect.DeepEqual(next.Object, live.Object) {
		return false, nil
	}
	if _, err := op.objects.send(http.MethodPut, next); err != nil {
		return false, op.objects.refusal("updating", crd, err)
	}
	op.noteRedefined(crd)
	return true, nil
}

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
				if op.apis.Exact(kind) == nil {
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
	if err := op.checkOwnership(needed); err != nil {
		return err
	}
	if err := op.each(needed, func(crd item) error { return op.converge(crd, false) }); err != nil {
		return err
	}
	return op.awaitServed(needed)
}

// deleteCRDs deletes the definitions from crds directories that this release created or adopted.
func (op *operation) deleteCRDs() error {
	names := map[string]bool{}
	for _, r := range op.history.records {
		if r.Stamp != nil {
			for name := range r.Stamp.CRDs {
				names[name] = true
			}
		}
	}
	for name := range names {
		crd := item{Unstructured: &unstructured.Unstructured{}, resource: op.apis.Exact(kindCRD.WithVersion("v1"))}
		crd.SetName(name)
		if crd.resource == nil {
			return fault.Permanent("the cluster serves no CustomResourceDefinitions")
		}
		live, err := op.objects.get(crd)
		if err != nil {
			return err
		}
		if live != nil && live.GetAnnotations()[annotationCRDOf] == op.ref.String() && !AsksToBeKept(live) {
			if err := op.objects.delete(crd, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
	}
	return nil
}
