package release

import (
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// update makes an existing object as it is declared, and recreates it if it must and may.
func (op *operation) update(want item, live *unstructured.Unstructured, replace bool) (written *unstructured.Unstructured, err error) {
	// A copy is only ever written whole, which drops the marks of its set and its source's keys, and keeps the UID.
	wasCopy := live.GetLabels()[applyset.LabelSet] != "" && op.desired.Copies != nil && op.desired.Copies.Yields(live, want.GetKind())
	declared := want
	want = want.clone()
	keepInjectedCAs(want, op.earlier[want.id()], live)
	stored := KeepStoredVersions(want.Unstructured, live)

	if replace || wasCopy {
		whole := want.clone()
		whole.SetResourceVersion(live.GetResourceVersion())
		written, err = op.objects.send(http.MethodPut, whole)
	}
	// A whole object lacks what the cluster filled in, such as a claim's volume, and that is no reason to recreate it.
	if !wasCopy && (!replace || apierrors.IsInvalid(err) || apierrors.IsConflict(err)) {
		written, err = op.merge(want, live)
	}
	switch {
	case apierrors.IsInvalid(err):
		return op.recreate(declared, live, err)
	case err != nil:
		return nil, op.objects.refusal("updating", want, err)
	case written.GetGeneration() != live.GetGeneration():
		op.noteStoredVersions(want, stored)
	}
	return written, nil
}

// merge patches an object. A patch that is refused as invalid may only be at odds
// with the object's past, so other patches are tried before that counts.
func (op *operation) merge(want item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	revisions, former := op.earlier[want.id()], op.formerRole(want, live)
	yielding := keepOthersFields(want, revisions, live, op.firstDeployed())
	threeWay := func(revisions []item) (*unstructured.Unstructured, error) {
		patchType, patch, err := patchFor(yielding, slices.Concat(former, revisions), live)
		if err != nil {
			return nil, fault.Permanent("comparing it with the cluster's: %w", err)
		}
		if patch == nil {
			return live, nil
		}
		return op.objects.patch(want, patchType, patch)
	}
	written, err := threeWay(revisions)

	if apierrors.IsInvalid(err) && len(revisions) > 1 && op.ranWith[want.id()] {
		// A failed revision may have declared an immutable field, which it never got to set, and which is not its to take away.
		if again, retryErr := threeWay(revisions[:1]); !apierrors.IsInvalid(retryErr) {
			return again, retryErr
		}
	}
	if apierrors.IsInvalid(err) && RecreationOf(want.kind()) == RecreateOnRequest {
		// What someone else has set may exclude a declared field, and that is no immutable change.
		displacing := want.clone()
		if spec := mapAt(displacing.Object, []string{"spec"}); spec != nil {
			spec["replicas"] = mapAt(yielding.Object, []string{"spec"})["replicas"]
		}
		if patch := displacingPatch(displacing, slices.Concat(former, revisions), live, refusedFields(err)); patch != nil {
			if again, retryErr := op.objects.patch(want, types.MergePatchType, patch); !apierrors.IsInvalid(retryErr) {
				return again, retryErr
			}
		}
	}
	return written, err
}

// firstDeployed is when the release began to run. It is zero if it does not, and during a correction of drift.
func (op *operation) firstDeployed() time.Time {
	if op.history == nil || op.history.running() == nil {
		return time.Time{}
	}
	return op.history.running().Info.FirstDeployed.Time
}

// formerRole returns what an object was given as a hook, or as a definition that was left behind. It passes
// for an earlier declaration, so that the patch takes it away.
func (op *operation) formerRole(want item, live *unstructured.Unstructured) (declarations []item) {
	marks := map[string]any{}
	for key, value := range live.GetAnnotations() {
		if strings.HasPrefix(key, annotationHook) || key == annotationHookOf || key == annotationLeftBy {
			marks[key] = value
		}
	}
	if len(marks) == 0 {
		return nil
	}
	if hook, found := op.formerHook(want.id()); found {
		declarations = append(declarations, hook)
	}
	marked := map[string]any{"kind": want.GetKind(), "metadata": map[string]any{"annotations": marks}}
	return append(declarations, item{Unstructured: &unstructured.Unstructured{Object: marked}})
}
