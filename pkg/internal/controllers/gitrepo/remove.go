package gitrepo

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/bundleset"
)

// finishMoves removes the retiring Bundles whose successors are deployed, and says what the others wait for.
func (h *handler) finishMoves(ctx context.Context, set bundleset.Set) (waiting string, err error) {
	live, err := set.Read(ctx)
	if err != nil {
		return "", err
	}
	var done, lines []string
	for _, b := range live.Sorted() {
		if !bundleset.Retiring(b) || b.DeletionTimestamp != nil {
			continue
		}
		awaited := set.Awaited(b, live)
		if len(awaited) == 0 {
			done = append(done, b.Name)
			continue
		}
		lines = append(lines, fmt.Sprintf("Bundle %s is no longer in the repository, and is removed once %s, which may take over its objects, is deployed; delete it to remove it now",
			b.Name, strings.Join(awaited[:min(5, len(awaited))], ", ")))
	}
	return list(lines), set.Remove(ctx, done)
}

// remove lets a deleted GitRepo go once its Bundles have.
func (h *handler) remove(ctx context.Context, set bundleset.Set, repo *fleet.GitRepo) error {
	// Without a finalizer of ours or Fleet's, the removal is done and someone else holds the object.
	if !slices.Contains(repo.Finalizers, fleet.Finalizer) && !slices.Contains(repo.Finalizers, fleet.FleetFinalizerGitRepo) {
		return nil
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
		if _, err := h.GitRepos.SetFinalizers(repo, "", fleet.Finalizer, fleet.FleetFinalizerGitRepo); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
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
