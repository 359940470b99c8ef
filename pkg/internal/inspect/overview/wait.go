package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// reasonInvalidSpec is a HelmChart's counterpart of the condition Accepted.
const reasonInvalidSpec = "InvalidSpec"

// isFinal reports whether an object that is not Ready stays so until its spec or its commit changes.
func isFinal(object metav1.Object, conditions []fleet.Condition) bool {
	if status.IsTrue(conditions, fleet.ConditionRolledBack) {
		return true
	}
	refused := slices.ContainsFunc(conditions, func(c fleet.Condition) bool {
		return c.Type == fleet.ConditionAccepted && c.Status == corev1.ConditionFalse || c.Reason == reasonInvalidSpec
	})
	// A refusal can also come of a missing Secret or a repository that is down, which may pass.
	return refused && slices.ContainsFunc(lint.Object(object), func(f lint.Fault) bool { return !f.Unsupported })
}

// commitOf returns the commit that an object's status is about, and false for an object that does not come from Git.
func commitOf(object metav1.Object) (commit string, fromGit bool) {
	switch o := object.(type) {
	case *fleet.GitRepo:
		return status.LatestCommit(o), true
	case *fleet.Bundle:
		commit, fromGit = o.Labels[fleet.LabelCommit]
		return commit, fromGit || o.Labels[fleet.LabelRepo] != ""
	}
	return "", false
}

func hasCommit(object metav1.Object) bool {
	_, fromGit := commitOf(object)
	return fromGit
}

// require withdraws Ready from an item that lacks the commit or the clusters that were asked for,
// or that cannot be waited for.
func (item *Item) require(request Request, object metav1.Object) {
	if request.Wait && item.unread != nil {
		item.refuseWait()
	}
	if commit, fromGit := commitOf(object); fromGit && request.Commit != "" {
		item.atCommit = strings.HasPrefix(commit, request.Commit)
		repo, isRepo := object.(*fleet.GitRepo)
		back := live.CommonOf(object).Rollback
		switch {
		case back != nil && strings.HasPrefix(back.Commit, request.Commit):
			item.atCommit = true
		case back != nil && item.atCommit && (!isRepo || repo.Status.Commit == commit):
			item.Ready, item.final, item.State = false, true, fleet.ConditionRolledBack
			item.Message = fmt.Sprintf("a rollback to commit %s is in force", shortCommit(back.Commit))
		case item.atCommit && isRepo && repo.Status.GitJobStatus != status.JobCurrent:
			// Its Bundles are still those of an earlier commit, and so is any rollback.
			item.final = item.Failed && repo.Status.Handled.BrokenCommit == commit
		case item.atCommit:
		case isRepo && !status.IsTrue(repo.Status.Conditions, fleet.ConditionGitPolling) && !item.Ready:
			// Its message says why no commit is found.
			item.final = item.final && !status.IsTrue(repo.Status.Conditions, fleet.ConditionRolledBack)
		default:
			// Whatever became of another commit says nothing of this one.
			item.Ready, item.Failed, item.final, item.State = false, false, false, string(fleet.Pending)
			item.Message = fmt.Sprintf("waiting for commit %s; the latest that the server has seen is %s",
				shortCommit(request.Commit), cmp.Or(shortCommit(commit), "none"))
		}
	}
	if item.Ready && item.clusters != notDeployed && item.clusters < request.MinClusters {
		text := fmt.Sprintf("it is on %s, and --min-clusters asks for %d",
			console.Count(item.clusters, "cluster"), request.MinClusters)
		item.Ready, item.State = false, string(fleet.Pending)
		item.Message = strings.TrimSuffix(text+"; "+item.Message, "; ")
	}
}

// noteSuperseded gives up on the items that have moved on from the commit that was asked for, before it was Ready.
func (r *Report) noteSuperseded(last *Report) {
	for i := range r.Items {
		item := &r.Items[i]
		had := func(was Item) bool { return was.Ref == item.Ref && was.atCommit }
		if !item.atCommit && item.State == string(fleet.Pending) && slices.ContainsFunc(last.Items, had) {
			item.final = true
			item.Message = fmt.Sprintf("another commit has taken the place of %s", shortCommit(r.request.Commit))
		}
	}
}

// Nowhere returns a warning for each item that is Ready only because it has no cluster.
func (r *Report) Nowhere() (warnings []string) {
	for _, item := range r.Items {
		if item.Ready && item.clusters == 0 {
			warnings = append(warnings, fmt.Sprintf(
				"%s is Ready on no cluster (0/0): %s; --min-clusters 1 makes that a failure",
				item.Ref, cmp.Or(item.Message, "nothing is deployed")))
		}
	}
	return warnings
}
