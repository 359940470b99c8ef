package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundle"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
)

// finishMoves ends the moves whose successors are deployed, and says what the others wait for.
// Without mayRemove, it lets donors go on to their upgrade and leaves retiring Bundles alone.
func (h *handler) finishMoves(ctx context.Context, set bundleset.Set, mayRemove bool) (waiting string, err error) {
	live, err := set.Read(ctx)
	if err != nil {
		return "", err
	}
	var done, lines []string
	for _, b := range live.Sorted() {
		donor := bundleset.Donating(b)
		if moving := donor || mayRemove && bundleset.Retiring(b); !moving || b.DeletionTimestamp != nil {
			continue
		}
		awaited := set.Awaited(b, live)
		names := strings.Join(awaited[:min(5, len(awaited))], ", ")
		switch {
		case donor && len(awaited) == 0:
			err = errors.Join(err, h.unmark(b))
		case donor:
			lines = append(lines, fmt.Sprintf("Bundle %s is upgraded once %s, which takes over some of its objects, is deployed; remove its annotation %s to upgrade it now, which deletes them",
				b.Name, names, fleet.AnnotationRetiring))
		case len(awaited) == 0:
			done = append(done, b.Name)
		default:
			lines = append(lines, fmt.Sprintf("Bundle %s is no longer in the repository, and is removed once %s, which may take over its objects, is deployed; delete it to remove it now",
				b.Name, names))
		}
	}
	return list(lines), errors.Join(err, set.Remove(ctx, done))
}

// unmark patches the very version that was judged, since drover apply may be writing another.
func (h *handler) unmark(b *fleet.Bundle) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null,%q:null}}}`, b.ResourceVersion, fleet.AnnotationRetiring, fleet.AnnotationSuccessors)
	if _, err := h.Bundles.Patch(b.Namespace, b.Name, types.MergePatchType, patch); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func (h *handler) dropUnusedValues(ctx context.Context, set bundleset.Set) error {
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	return set.DropUnusedValues(ctx, live)
}

// orphan lets a deleted GitRepo go without its Bundles, if its deletion asks for that.
func (h *handler) orphan(ctx context.Context, set bundleset.Set, repo *fleet.GitRepo) (orphaning bool, err error) {
	live, err := set.Read(ctx)
	if err != nil {
		return false, err
	}
	bundles := live.Sorted()
	if !bundle.OrphanedBy(repo, bundles...) {
		if orphaning, err = h.GitRepos.Orphaned(repo); !orphaning {
			return false, err
		}
	}
	done, err := bundle.Orphan(h.Bundles, repo, bundles...)
	if done {
		_, err = h.GitRepos.SetFinalizers(repo, "", fleet.Finalizer, fleet.FleetFinalizerGitRepo)
	}
	return true, err
}

// remove lets a deleted GitRepo go once its Bundles have.
func (h *handler) remove(ctx context.Context, set bundleset.Set, repo *fleet.GitRepo) error {
	// Without a finalizer of ours or Fleet's, the removal is done and someone else holds the object.
	if !slices.Contains(repo.Finalizers, fleet.Finalizer) && !slices.Contains(repo.Finalizers, fleet.FleetFinalizerGitRepo) {
		return nil
	}
	if orphaning, err := h.orphan(ctx, set, repo); orphaning || err != nil {
		return err
	}
	// A keepResources that was set just before the deletion has not been built yet.
	if err := h.carry(ctx, set, repo); err != nil {
		return err
	}
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	bundles := slices.Sorted(maps.Keys(live.Bundles))
	removeErr := set.Remove(ctx, slices.AppendSeq(slices.Clone(bundles), maps.Keys(live.Secrets)))
	if len(bundles) == 0 && removeErr == nil {
		_, err := h.GitRepos.SetFinalizers(repo, "", fleet.Finalizer, fleet.FleetFinalizerGitRepo)
		return err
	}

	next := repo.Status.DeepCopy()
	failure := ""
	if removeErr != nil {
		failure = describe([]error{removeErr})
	}
	h.summarize(next, repo, live, failure, "waiting for the removal of Bundle "+strings.Join(bundles[:min(10, len(bundles))], ", "))
	if err := h.writeStatus(repo, next); err != nil {
		return err
	}
	return removeErr
}
