package release

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/releaseutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// pruner deletes the objects of an inventory that are not to be kept. It spares what another release has taken over,
// what asks to be kept, and CRDs, whose objects would go with them.
type pruner struct {
	writer
	// handOver holds the objects that a relative runs on, as it declares them. They are written, and not deleted.
	handOver map[objectID]item
	// awaitFinalizers makes it a failure if finalizers hold a deleted object for long.
	awaitFinalizers bool
}

func (p pruner) prune(kept map[objectID]bool, removal Removal) error {
	var stale []item
	for id, declarations := range p.inventory.declared {
		if last := declarations[len(declarations)-1]; !kept[id] && last.resource != nil {
			stale = append(stale, last)
		}
	}
	rank := func(i item) int { return slices.Index(releaseutil.UninstallOrder, i.GetKind()) }
	slices.SortFunc(stale, func(a, b item) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.id().String(), b.id().String()))
	})

	var deleted, withFinalizers []item
	var errs []error
	for _, group := range groupByKind(stale) {
		was := make([]*unstructured.Unstructured, len(group))
		errs = append(errs, p.objects.inParallel(group, func(n int) (err error) {
			was[n], err = p.deleteOwned(group[n], removal.DeleteCRDs)
			return err
		})...)
		for n, i := range group {
			// The release's own namespace holds its records, so it outlasts the operation.
			if was[n] != nil && i.kind() != kindNamespace {
				if deleted = append(deleted, i); len(was[n].GetFinalizers()) > 0 {
					withFinalizers = append(withFinalizers, i)
				}
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if p.awaitFinalizers {
		if err := p.wait.untilFinalized(withFinalizers); err != nil {
			return err
		}
	}
	if !removal.Wait {
		return nil
	}
	return p.objects.forEach(deleted, p.wait.untilGone)
}

// deleteOwned returns the object as it was, if it is now deleted or being deleted.
func (p pruner) deleteOwned(i item, deleteCRDs bool) (*unstructured.Unstructured, error) {
	theirs, handedOver := p.handOver[i.id()]
	spared := i.kind() == kindCRD && !deleteCRDs && !handedOver
	live, err := p.objects.get(i)
	if spared && apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil || live == nil || !p.desired.owns(live) {
		return nil, err
	}
	if handedOver {
		return nil, p.apply(theirs, false)
	}
	if spared || AsksToBeKept(i.Unstructured) || AsksToBeKept(live) {
		if i.kind() == kindCRD {
			return nil, p.markLeftBehind(i, live)
		}
		return nil, nil
	}
	if live.GetDeletionTimestamp() == nil {
		if err := p.objects.delete(i, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
			return nil, err
		}
		p.engine.metrics.Pruned(i.GetKind())
	}
	return live, nil
}

// markLeftBehind marks a CRD that the release gives up, so that another may adopt it.
func (p pruner) markLeftBehind(crd item, live *unstructured.Unstructured) error {
	if live.GetAnnotations()[annotationLeftBy] == p.desired.String() {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, annotationLeftBy, p.desired.String())
	// The mark only saves the next release a takeOwnership, so a refusal must not hold up a removal.
	_, err := p.objects.patch(crd, types.MergePatchType, patch)
	if err != nil && !isRejection(err) && !apierrors.IsNotFound(err) {
		return p.objects.explain("giving up", crd, err)
	}
	return nil
}
