package release

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/releaseutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/applyset"
	"github.com/drover-io/drover/pkg/internal/fault"
	"github.com/drover-io/drover/pkg/internal/work"
)

// AnnotationCreatedNamespace marks a namespace that Drover created for a release, whose chart may then declare it too.
const AnnotationCreatedNamespace = "drover.io/created"

// parallelRequests bounds the requests of one operation.
const parallelRequests = 8

// each runs do for the items side by side, and returns the error of the first item that has one.
func (op *operation) each(items []item, do func(item) error) error {
	if len(items) == 1 {
		return do(items[0])
	}
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	errs := make([]error, len(items))
	for n, i := range items {
		group.Go(func() error {
			errs[n] = work.Guard(op.engine.connection.Log, func() error { return do(i) })
			return nil
		})
	}
	_ = group.Wait()
	return firstError(errs...)
}

// byKind runs do for one kind after another, as Helm orders them.
func (op *operation) byKind(items []item, do func(item) error) error {
	for len(items) > 0 {
		n := 1
		for n < len(items) && items[n].kind() == items[0].kind() {
			n++
		}
		if err := op.each(items[:n], do); err != nil {
			return err
		}
		items = items[n:]
	}
	return nil
}

// checkOwnership refuses a manifest with an object that exists and is someone else's.
func (op *operation) checkOwnership(items []item) error {
	checkTwin := sync.OnceValue(op.checkTwin)
	return op.each(items, func(i item) error {
		live, err := op.objects.get(i)
		if err != nil || live == nil {
			return err
		}
		if op.ref.holds(live) {
			return checkTwin()
		}
		if live.GetLabels()[applyset.LabelSet] != "" && !applyset.IsClone(live) {
			// Adopting it would give it two writers, and its set would later prune it from under the release.
			return fmt.Errorf("%s is in the chart, and Drover also keeps it as a copy or for another purpose: take it out of the chart, or first out of downstreamResources", i.id())
		}
		if op.desired.TakeOwnership {
			return nil
		}
		holder, held := HolderOf(live.GetAnnotations())
		switch {
		case held && slices.ContainsFunc(op.relatives, func(old Ref) bool { return old.holds(live) }):
			return nil
		case held:
			return fmt.Errorf("%s exists and belongs to release %s: rename or remove one of them, or set takeOwnership to adopt it", i.id(), holder)
		case op.ranWith[i.id()]:
			// Someone stripped the marks from an object that the release runs on.
			return nil
		case i.kind() == kindNamespace && i.GetName() == op.ref.Namespace && live.GetAnnotations()[AnnotationCreatedNamespace] != "":
			return nil
		}
		return fmt.Errorf("%s exists and is not part of this release: remove it, or set takeOwnership to adopt it", i.id())
	})
}

// converge makes one object as it is declared.
func (op *operation) converge(want item, replace bool) error {
	op.awaitSchema(want)
	live, err := op.objects.get(want)
	if err != nil {
		return err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		op.objects.memory.turn(false)
		if err := op.awaitGone(want); err != nil {
			return err
		}
		live = nil
	}
	var written *unstructured.Unstructured
	if live == nil {
		if written, err = op.objects.create(want); err != nil {
			return op.objects.refusal("creating", want, err)
		}
	} else if written, err = op.update(want, live, replace); err != nil {
		return err
	} else if written.GetGeneration() != live.GetGeneration() {
		op.noteRedefined(want)
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.written = append(op.written, written)
	return nil
}

func (op *operation) update(want item, live *unstructured.Unstructured, replace bool) (*unstructured.Unstructured, error) {
	var written *unstructured.Unstructured
	var err error
	if replace {
		whole := want.clone()
		whole.SetResourceVersion(live.GetResourceVersion())
		written, err = op.objects.send(http.MethodPut, whole)
	}
	// A whole object lacks what the cluster filled in, such as a claim's volume, and that is no reason to recreate it.
	if !replace || apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
		patchType, patch, patchErr := patchFor(want, op.earlier[want.id()], live)
		if patchErr != nil {
			return nil, op.objects.masked(want, fault.Permanent("comparing %s with the cluster's: %w", want.id(), patchErr))
		}
		if patch == nil {
			return live, nil
		}
		written, err = op.objects.patch(want, patchType, patch)
	}
	if apierrors.IsInvalid(err) && RecreationOf(want.kind()) == RecreateOnRequest {
		// What someone else has set may exclude a declared field, and that is no immutable change.
		if patch := displacingPatch(want, op.earlier[want.id()], live, refusedFields(err)); patch != nil {
			if displaced, again := op.objects.patch(want, types.MergePatchType, patch); !apierrors.IsInvalid(again) {
				written, err = displaced, again
			}
		}
	}
	switch {
	case apierrors.IsInvalid(err):
		return op.recreate(want, live, err)
	case err != nil:
		return nil, op.objects.refusal("updating", want, err)
	}
	return written, nil
}

// ownNamespace is what must stay while the release is wanted, even if the chart declares it.
func (op *operation) ownNamespace() map[objectID]bool {
	return map[objectID]bool{{Kind: kindNamespace.Kind, Name: op.ref.Namespace}: true}
}

// pruneDropped deletes what the manifest declares no more, but never the namespace that holds the release.
func (op *operation) pruneDropped(manifest []item) error {
	kept := op.ownNamespace()
	for _, i := range manifest {
		kept[i.id()] = true
	}
	return op.prune(kept, Removal{DeleteCRDs: op.desired.Removal.DeleteCRDs})
}

// prune deletes what earlier revisions declared and is not kept. It spares what another release has
// taken over or runs on, what asks to be kept, and CRDs, whose objects would go with them.
func (op *operation) prune(kept map[objectID]bool, removal Removal) error {
	var doomed []item
	for id, declarations := range op.earlier {
		last := declarations[len(declarations)-1]
		_, inherited := op.heirs[id]
		if !kept[id] && last.resource != nil && (last.kind() != kindCRD || removal.DeleteCRDs || inherited) {
			doomed = append(doomed, last)
		}
	}
	rank := func(i item) int { return slices.Index(releaseutil.UninstallOrder, i.GetKind()) }
	slices.SortFunc(doomed, func(a, b item) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.id().String(), b.id().String())) })

	var deleted []item
	var errs []error
	_ = op.byKind(doomed, func(i item) error {
		gone, err := op.deleteOwned(i)
		op.mu.Lock()
		defer op.mu.Unlock()
		// The release's own namespace holds its records, so it outlasts the operation.
		if errs = append(errs, err); gone && i.kind() != kindNamespace {
			deleted = append(deleted, i)
		}
		return nil
	})
	if err := errors.Join(errs...); err != nil || !removal.Wait {
		return err
	}
	return op.each(deleted, op.awaitGone)
}

func (op *operation) deleteOwned(i item) (deleted bool, err error) {
	live, err := op.objects.get(i)
	if err != nil || live == nil || !op.ref.holds(live) {
		return false, err
	}
	if heir, inherited := op.heirs[i.id()]; inherited {
		return false, op.converge(heir, false)
	}
	if AsksToBeKept(i.Unstructured) || AsksToBeKept(live) {
		return false, nil
	}
	if live.GetDeletionTimestamp() == nil {
		if err := op.objects.delete(i, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
			return false, err
		}
		op.engine.metrics.Pruned(i.GetKind())
	}
	return true, nil
}
