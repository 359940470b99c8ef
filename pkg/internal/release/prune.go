package release

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/releaseutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// AnnotationCreatedNamespace marks a namespace that Drover created for a release, whose chart may then declare it too.
const AnnotationCreatedNamespace = "drover.io/created"

// parallelRequests bounds the requests of one operation.
const parallelRequests = 8

// maxRefusals bounds how many refusals one failure lists.
const maxRefusals = 10

// each runs do for the items side by side, and returns the error of the first item that has one.
func (op *operation) each(items []item, do func(item) error) error {
	return firstError(op.all(items, do)...)
}

// all runs do for the items side by side, and returns their errors.
func (op *operation) all(items []item, do func(item) error) []error {
	errs := make([]error, len(items))
	if len(items) == 1 {
		errs[0] = do(items[0])
	} else {
		var group errgroup.Group
		group.SetLimit(parallelRequests)
		for n, i := range items {
			group.Go(func() error {
				errs[n] = work.Guard(op.engine.connection.Log, func() error { return do(i) })
				return nil
			})
		}
		_ = group.Wait()
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// byKind runs do for one kind after another, as Helm orders them. It goes on after a refusal, since a later
// object may be what mends the cause, as a webhook's Deployment is. It stops when the cluster does not answer.
func (op *operation) byKind(items []item, do func(item) error) error {
	var errs []error
	unanswered := func(err error) bool { return errors.As(err, new(*url.Error)) }
	for len(items) > 0 && !slices.ContainsFunc(errs, unanswered) {
		n := 1
		for n < len(items) && items[n].kind() == items[0].kind() {
			n++
		}
		errs, items = append(errs, op.all(items[:n], do)...), items[n:]
	}
	if len(errs) < 2 {
		return firstError(errs...)
	}
	return refusals(errs)
}

// refusals are the failures of several objects.
type refusals []error

func (r refusals) Error() string {
	var texts []string
	for _, err := range r[:min(len(r), maxRefusals)] {
		texts = append(texts, err.Error())
	}
	if len(r) > maxRefusals {
		texts = append(texts, fmt.Sprintf("and %d more", len(r)-maxRefusals))
	}
	return strings.Join(texts, "; ")
}

// Unwrap returns one that may pass, if there is any, since another attempt then gets further.
func (r refusals) Unwrap() error {
	return r[max(slices.IndexFunc(r, func(err error) bool { return !fault.IsPermanent(err) }), 0)]
}

// converge makes one object of the manifest as it is declared.
func (op *operation) converge(want item, replace bool) error {
	written, err := op.write(want, replace)
	if err != nil {
		return err
	}
	op.mu.Lock()
	defer op.mu.Unlock()
	op.written = append(op.written, written)
	return nil
}

func (op *operation) write(want item, replace bool) (written *unstructured.Unstructured, err error) {
	op.awaitSchema(want)
	live, err := op.objects.get(want)
	if err != nil {
		return nil, err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		op.objects.memory.turn(false)
		if err := op.awaitGone(want); err != nil {
			return nil, err
		}
		live = nil
	}
	if live == nil {
		if written, err = op.objects.create(want); err != nil {
			return nil, op.objects.refusal("creating", want, err)
		}
	} else if written, err = op.update(want, live, replace); err != nil {
		return nil, err
	} else if written.GetGeneration() != live.GetGeneration() {
		op.noteRedefined(want)
	}
	return written, op.replaceOrphans(want, live)
}

// ownNamespace is what must stay while the release is wanted, even if the chart declares it.
func (op *operation) ownNamespace() map[objectID]bool {
	return map[objectID]bool{{Kind: kindNamespace.Kind, Name: op.ref.Namespace}: true}
}

// pruneDropped deletes what the manifest declares no more, but never the namespace that holds the release.
func (op *operation) pruneDropped(manifest []item) error {
	kept := op.ownNamespace()
	for _, i := range slices.Concat(manifest, op.fromCRDs) {
		kept[i.id()] = true
	}
	for id, declarations := range op.earlier {
		if !kept[id] && RecreationOf(declarations[0].kind()) == RecreateNever && id.Kind != kindCRD.Kind {
			// A claim that the chart now has for a hook is still wanted, whenever that hook runs.
			_, kept[id] = op.hookIn(op.history.latest(), id)
		}
	}
	for _, hook := range op.started {
		kept[item{Unstructured: hook}.id()] = true
	}
	return op.prune(kept, Removal{DeleteCRDs: op.desired.Removal.DeleteCRDs})
}

// prune deletes what earlier revisions declared and is not kept. It spares what another release has
// taken over or runs on, what asks to be kept, and CRDs, whose objects would go with them.
func (op *operation) prune(kept map[objectID]bool, removal Removal) error {
	var doomed []item
	for id, declarations := range op.earlier {
		if last := declarations[len(declarations)-1]; !kept[id] && last.resource != nil {
			doomed = append(doomed, last)
		}
	}
	rank := func(i item) int { return slices.Index(releaseutil.UninstallOrder, i.GetKind()) }
	slices.SortFunc(doomed, func(a, b item) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a.id().String(), b.id().String())) })

	var deleted, finalized []item
	var errs []error
	_ = op.byKind(doomed, func(i item) error {
		was, err := op.deleteOwned(i, removal)
		op.mu.Lock()
		defer op.mu.Unlock()
		// The release's own namespace holds its records, so it outlasts the operation.
		if errs = append(errs, err); was != nil && i.kind() != kindNamespace {
			if deleted = append(deleted, i); len(was.GetFinalizers()) > 0 {
				finalized = append(finalized, i)
			}
		}
		return nil
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if op.uninstalling && !op.spared[objectID{Kind: kindNamespace.Kind, Name: op.ref.Namespace}] {
		// A removal is not over while finalizers hold its objects. An uninstall that spares the namespace only makes way for an install.
		if err := op.checkTerminated(finalized); err != nil {
			return err
		}
	}
	if !removal.Wait {
		return nil
	}
	return op.each(deleted, op.awaitGone)
}

// deleteOwned returns the object as it was, if it is now deleted or being deleted.
func (op *operation) deleteOwned(i item, removal Removal) (*unstructured.Unstructured, error) {
	heir, inherited := op.heirs[i.id()]
	spared := i.kind() == kindCRD && !removal.DeleteCRDs && !inherited
	live, err := op.objects.get(i)
	if spared && apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil || live == nil || !op.ref.owns(live) {
		return nil, err
	}
	if inherited {
		return nil, op.converge(heir, false)
	}
	if spared || AsksToBeKept(i.Unstructured) || AsksToBeKept(live) {
		if i.kind() == kindCRD {
			return nil, op.leave(i, live)
		}
		return nil, nil
	}
	if live.GetDeletionTimestamp() == nil {
		if err := op.objects.delete(i, live.GetUID(), metav1.DeletePropagationBackground); err != nil {
			return nil, err
		}
		op.engine.metrics.Pruned(i.GetKind())
	}
	return live, nil
}
