package release

import (
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// writer makes single objects as they are declared: it creates, patches, replaces or recreates them.
type writer struct {
	*operation
	inventory *inventory
}

// apply writes one object of the manifest, and notes the result for the release's monitor.
func (w writer) apply(want item, replace bool) error {
	written, err := w.write(want, replace)
	if err == nil {
		w.journal.addWritten(written)
	}
	return err
}

func (w writer) write(want item, replace bool) (written *unstructured.Unstructured, err error) {
	w.wait.untilSchemaIsCurrent(want)
	live, err := w.objects.get(want)
	if err != nil {
		return nil, err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		w.objects.cache.disable()
		if err := w.wait.untilGone(want); err != nil {
			return nil, err
		}
		live = nil
	}
	if w.desired.AmendWorkload != nil && IsWorkload(want.GroupVersionKind()) {
		want = want.clone()
		w.desired.AmendWorkload(want.Unstructured, live)
	}
	if live == nil {
		if written, err = w.objects.create(want); err != nil {
			return nil, w.objects.explain("creating", want, err)
		}
	} else if written, err = w.update(want, live, replace); err != nil {
		return nil, err
	} else if written.GetGeneration() != live.GetGeneration() {
		w.journal.addRedefined(want)
	}
	return written, w.replaceOrphans(want, live)
}

// update makes an existing object as it is declared, and recreates it if it must and may.
func (w writer) update(want item, live *unstructured.Unstructured, replace bool) (*unstructured.Unstructured, error) {
	// A copy is only ever written whole, which drops the marks of its set and its source's keys, and keeps the UID.
	wasCopy := live.GetLabels()[applyset.LabelSet] != "" &&
		w.desired.Copies != nil && w.desired.Copies.Yields(live, want.GetKind())
	declared := want
	want = want.clone()
	keepInjectedCAs(want, w.inventory.declared[want.id()], live)
	stored := KeepStoredVersions(want.Unstructured, live)

	var written *unstructured.Unstructured
	var err error
	if replace || wasCopy {
		whole := want.clone()
		whole.SetResourceVersion(live.GetResourceVersion())
		written, err = w.objects.send(http.MethodPut, whole)
	}
	// A whole object lacks what the cluster filled in, such as a claim's volume, and that is no reason to recreate it.
	if !wasCopy && (!replace || apierrors.IsInvalid(err) || apierrors.IsConflict(err)) {
		written, err = w.merge(want, live)
	}
	switch {
	case apierrors.IsInvalid(err):
		return w.recreate(declared, live, err)
	case err != nil:
		return nil, w.objects.explain("updating", want, err)
	case written.GetGeneration() != live.GetGeneration():
		w.journal.noticeStoredVersions(want, stored)
	}
	return written, nil
}

// merge patches an object. A patch that is refused as invalid may only be at odds
// with the object's past, so other patches are tried before that counts.
func (w writer) merge(want item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	revisions, former := w.inventory.declared[want.id()], w.formerRole(want, live)
	yielding := keepOthersFields(want, revisions, live, w.inventory.firstDeployed())
	threeWay := func(revisions []item) (*unstructured.Unstructured, error) {
		patchType, patch, err := patchFor(yielding, slices.Concat(former, revisions), live)
		if err != nil {
			return nil, fault.Permanent("comparing it with the cluster's: %w", err)
		}
		if patch == nil {
			return live, nil
		}
		return w.objects.patch(want, patchType, patch)
	}
	written, err := threeWay(revisions)

	if apierrors.IsInvalid(err) && len(revisions) > 1 && w.inventory.running[want.id()] {
		// A failed revision may have declared an immutable field, which it never got to set, and which is not its to
		// take away.
		if again, retryErr := threeWay(revisions[:1]); !apierrors.IsInvalid(retryErr) {
			return again, retryErr
		}
	}
	if apierrors.IsInvalid(err) && RecreationOf(want.kind()) == RecreateOnRequest {
		// What someone else has set may exclude a declared field, and that is no immutable change.
		displacing := want.clone()
		if spec := mapAt(displacing.Object, "spec"); spec != nil {
			spec["replicas"] = mapAt(yielding.Object, "spec")["replicas"]
		}
		patch := displacingPatch(displacing, slices.Concat(former, revisions), live, refusedFields(err))
		if patch != nil {
			if again, retryErr := w.objects.patch(want, types.MergePatchType, patch); !apierrors.IsInvalid(retryErr) {
				return again, retryErr
			}
		}
	}
	return written, err
}

// formerRole returns what an object was given as a hook, or as a CRD that was left behind. It is treated as an earlier
// declaration, so that the patch takes it away.
func (w writer) formerRole(want item, live *unstructured.Unstructured) (declarations []item) {
	marks := map[string]any{}
	for key, value := range live.GetAnnotations() {
		if strings.HasPrefix(key, annotationHook) || key == annotationHookOf || key == annotationLeftBy {
			marks[key] = value
		}
	}
	if len(marks) == 0 {
		return nil
	}
	if hook, found := w.inventory.formerHook(want.id()); found {
		declarations = append(declarations, hook)
	}
	marked := map[string]any{"kind": want.GetKind(), "metadata": map[string]any{"annotations": marks}}
	return append(declarations, newItem(marked, ""))
}
