package gitrepo

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundle"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// finalize deletes a GitRepo's Bundles, and is done once they are gone. After --cascade=orphan they stay.
func (r *reconciler) finalize(ctx context.Context, repo *fleet.GitRepo, s *state) (*fleet.GitRepoStatus, bool, error) {
	s.cancelTasks()
	// Without a finalizer of ours or Fleet's, the removal is done and someone else holds the object.
	if !slices.Contains(repo.Finalizers, fleet.Finalizer) &&
		!slices.Contains(repo.Finalizers, fleet.FleetFinalizerGitRepo) {
		return nil, true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	set := r.bundlesOf(cache.MetaObjectToName(repo))
	live, err := set.Read(ctx)
	if err != nil {
		return nil, false, err
	}
	if err := historyset.Prune(ctx, r.Management, repo); err != nil {
		return nil, false, err
	}
	if orphaning, done, err := bundle.Orphan(r.GitRepos, repo, r.Bundles, live.Sorted()...); orphaning || err != nil {
		return nil, done, err
	}

	// A keepResources that was set just before the deletion has not been built yet.
	if err := set.PassOnSafeguards(ctx, bundledir.ForGitRepo(repo)); err != nil {
		return nil, false, err
	}
	if live, err = set.Read(ctx); err != nil {
		return nil, false, err
	}
	bundles := slices.Sorted(maps.Keys(live.Bundles))
	err = set.Remove(ctx, slices.AppendSeq(slices.Clone(bundles), maps.Keys(live.Secrets)))
	if len(bundles) == 0 && err == nil {
		return nil, true, nil
	}

	next, owned := repo.Status, r.owned(repo, live)
	owned.Waiting = "waiting for the removal of Bundle " + strings.Join(bundles[:min(10, len(bundles))], ", ")
	if err != nil {
		owned.Failure = describe(err)
	}
	status.Owner(&next.StatusBase, owned)
	return &next, false, err
}
