package gitrepo

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// The values of status.gitJobStatus, which are kstatus's, and the state shown while it is not Current.
const (
	jobCurrent    = "Current"
	jobInProgress = "InProgress"
	jobFailed     = "Failed"
	stateUpdating = "GitUpdating"
)

// progress is what one run of the handler adds to the tracker's knowledge.
type progress struct {
	// refusal is why the spec is not accepted.
	refusal error
	// current is set when the Bundles are those of the spec and the latest commit.
	current bool
	// waiting names the moves that are under way.
	waiting string
}

func (h *handler) report(ctx context.Context, set bundleset.Set, repo *fleet.GitRepo, t *tracker, p progress) error {
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	s, generation := repo.Status.DeepCopy(), repo.Generation
	s.Commit, s.PollingCommit, s.UpdateGeneration = t.commit, t.head, t.forced
	s.Handled = fleet.GitRepoHandled{Inputs: t.inputs, Bundles: t.bundles}
	if t.answered != (request{}) {
		version := "v2:"
		if first := bundledir.FirstFormatCommit(&repo.Status); first != "" && first == t.head {
			version = "v1:"
		}
		s.Handled.Request = version + t.answered.String()
	}
	answered := t.answered.spec == requestOf(repo).spec
	if s.PollingCommit != repo.Status.PollingCommit {
		s.LastPollingTriggered = new(metav1.NewTime(t.lastPoll).Rfc3339Copy())
	}

	failure := cmp.Or(t.buildError, t.pollError)
	if p.refusal != nil {
		failure = describe([]error{p.refusal})
	}
	status.SetError(&s.Conditions, fleet.ConditionAccepted, generation, p.refusal)
	if p.refusal == nil && (answered || t.pollError != "") {
		status.SetError(&s.Conditions, fleet.ConditionGitPolling, generation, errorOf(t.pollError))
	} else {
		status.RemoveCondition(&s.Conditions, fleet.ConditionGitPolling)
	}

	working := ""
	switch {
	case p.current:
		s.GitJobStatus = jobCurrent
	case failure != "":
		s.GitJobStatus = jobFailed
	case t.blocked != "":
		s.GitJobStatus, working = jobInProgress, t.blocked
	case answered:
		s.GitJobStatus, working = jobInProgress, fmt.Sprintf("building commit %.12s", t.head)
	default:
		s.GitJobStatus, working = jobInProgress, "looking for the latest commit"
	}
	status.SetCondition(&s.Conditions, abnormal(fleet.ConditionStalled, generation, fleet.ReasonError, failure))
	status.SetCondition(&s.Conditions, abnormal(fleet.ConditionReconciling, generation, jobInProgress, working))
	status.SetWhile(&s.Conditions, abnormal(fleet.ConditionWarnings, generation, fleet.ReasonIgnored, t.warnings))

	if s.GitJobStatus == jobFailed && !answered {
		// The Bundles are those of an earlier spec, and their readiness is not this one's.
		working = "the Bundles do not reflect this spec yet"
	}
	h.summarize(s, repo, live, failure, working)
	if p.waiting != "" {
		ready := *status.Find(s.Conditions, fleet.ConditionReady)
		if ready.Message != "" {
			ready.Message += "; "
		}
		ready.Status, ready.Message = corev1.ConditionFalse, status.Clip(ready.Message+p.waiting, status.MaxMessage)
		s.Conditions = withReady(s.Conditions, repo.Status.Conditions, ready)
	}
	if s.GitJobStatus != jobCurrent {
		s.Display.State = stateUpdating
	}
	return h.writeStatus(repo, s)
}

// withReady replaces Ready, and takes its timestamps from the stored condition
// rather than from the one that it replaces.
func withReady(conditions, stored []fleet.Condition, ready fleet.Condition) []fleet.Condition {
	status.SetCondition(&stored, ready)
	*status.Find(conditions, fleet.ConditionReady) = *status.Find(stored, fleet.ConditionReady)
	return conditions
}

// abnormal is a condition that is True while it has a message.
func abnormal(conditionType string, generation int64, reason, message string) fleet.Condition {
	if message == "" {
		return fleet.Condition{Type: conditionType, Status: corev1.ConditionFalse, ObservedGeneration: generation}
	}
	return fleet.Condition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: generation}
}

func (h *handler) summarize(s *fleet.GitRepoStatus, repo *fleet.GitRepo, live bundleset.Live, failure, waiting string) {
	owned := status.Owned{
		Generation: repo.Generation, Bundles: live.Sorted(), Cluster: h.Clusters.Cached,
		Failure: failure, Waiting: waiting, Unsupported: unsupported(&repo.Spec),
	}
	for _, b := range owned.Bundles {
		owned.Deployments = append(owned.Deployments, h.DeploymentsOf(b.Namespace, b.Name)...)
	}
	status.Owner(&s.StatusBase, owned)
}

func (h *handler) writeStatus(repo *fleet.GitRepo, next *fleet.GitRepoStatus) error {
	key := repo.Namespace + "/" + repo.Name
	if equality.Semantic.DeepEqual(&repo.Status, next) {
		h.pacer.Forget(key)
		return nil
	}
	// A new commit is written at once: until then, Ready would speak of the old one.
	if next.Commit == repo.Status.Commit {
		if delay := h.pacer.Wait(key, repo.Status.Conditions, next.Conditions, time.Now()); delay > 0 {
			h.GitRepos.EnqueueAfter(repo.Namespace, repo.Name, delay)
			return nil
		}
	}
	updated := repo.DeepCopy()
	updated.Status = *next
	// After a conflict the newer object arrives, and with it another run.
	if _, err := h.GitRepos.UpdateStatus(updated); apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	h.Warn(repo, repo.Status.Conditions, next.Conditions)
	return nil
}
