package gitrepo

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// stateUpdating is shown while status.gitJobStatus is not Current.
const stateUpdating = "GitUpdating"

// outcome is what one run has found, beyond what it keeps in the state.
type outcome struct {
	buildProgress
	// refusal is why the spec is not accepted.
	refusal error
	// moves names the moves of objects between Bundles that are under way.
	moves string

	history *historyset.History
	// rolledBack says that the Bundles are those of an earlier entry, and seen is the outcome of what they hold.
	rolledBack bool
	seen       fleet.HistoryOutcome
	// writeErr is worth a retry.
	writeErr error
}

// owned gathers what the status says of the GitRepo's Bundles.
func (r *reconciler) owned(repo *fleet.GitRepo, live bundleset.Live) status.Owned {
	bundles := live.Sorted()
	return status.Owned{
		Generation: repo.Generation, Bundles: bundles, Sums: r.Sums.Of(fleet.LabelRepo, bundles...),
		Unsupported: unsupported(&repo.Spec),
	}
}

func statusOf(repo *fleet.GitRepo, s *state, outcome outcome, owned status.Owned) *fleet.GitRepoStatus {
	next, gen := repo.Status.DeepCopy(), repo.Generation
	conditions := &next.Conditions
	poll, written := &s.poll, s.build.written
	next.Commit, next.PollingCommit, next.UpdateGeneration = written.commit, poll.head, written.forceSync
	next.Handled = fleet.GitRepoHandled{Inputs: written.inputs, Bundles: written.bundles}
	if s.build.failure != "" && s.build.broken == poll.head {
		next.Handled.BrokenCommit = poll.head
	}
	if poll.answered != (request{}) {
		version := "v2:"
		if first := bundledir.FirstFormatCommit(&repo.Status); first != "" && first == poll.head {
			version = "v1:"
		}
		next.Handled.Request = version + poll.answered.String()
	}
	if next.PollingCommit != repo.Status.PollingCommit {
		next.LastPollingTriggered = new(metav1.NewTime(poll.last).Rfc3339Copy())
	}

	// Until the poll that it asks for is answered, the status says that it is waiting.
	next.ObservedSync = repo.Annotations[fleet.AnnotationSync]
	answered := poll.answers(repo)
	owned.Failure = cmp.Or(s.build.failure, poll.failure)
	status.SetError(conditions, fleet.ConditionAccepted, gen, outcome.refusal)
	switch {
	case outcome.refusal != nil:
		owned.Failure = describe(outcome.refusal)
		status.RemoveCondition(conditions, fleet.ConditionGitPolling)
	case poll.failure != "":
		status.SetError(conditions, fleet.ConditionGitPolling, gen, errors.New(poll.failure))
	case answered:
		status.SetError(conditions, fleet.ConditionGitPolling, gen, nil)
	default:
		status.RemoveCondition(conditions, fleet.ConditionGitPolling)
	}

	switch {
	case outcome.current:
		next.GitJobStatus = status.JobCurrent
	case owned.Failure != "":
		next.GitJobStatus = status.JobFailed
	case outcome.blocked != "":
		next.GitJobStatus, owned.Waiting = status.JobInProgress, outcome.blocked
	case answered:
		next.GitJobStatus, owned.Waiting = status.JobInProgress, fmt.Sprintf("building commit %.12s", poll.head)
	default:
		next.GitJobStatus, owned.Waiting = status.JobInProgress, "looking for the latest commit"
	}
	status.SetCondition(conditions, status.Abnormal(fleet.ConditionStalled, gen, fleet.ReasonError, owned.Failure))
	status.SetCondition(conditions, status.Abnormal(fleet.ConditionReconciling, gen, next.GitJobStatus, owned.Waiting))
	status.SetWhile(conditions, status.Abnormal(fleet.ConditionWarnings, gen, fleet.ReasonIgnored, s.build.warnings))

	if next.GitJobStatus == status.JobFailed && !answered {
		// The Bundles are those of an earlier spec, and their readiness is not this one's.
		owned.Waiting = "the Bundles do not reflect this spec yet"
	}
	next.HistoryStatus = outcome.history.Status(outcome.rolledBack, outcome.seen)
	owned.Notes, owned.Unfinished = outcome.history.Notes(outcome.rolledBack), outcome.moves
	status.Owner(&next.StatusBase, owned)
	if next.GitJobStatus != status.JobCurrent {
		next.Display.State = stateUpdating
	}
	return next
}

// statusDelay has a new commit written at once: until then, Ready would speak of the old one.
func statusDelay(stored, next *fleet.GitRepo, usual time.Duration) time.Duration {
	if next.Status.Commit != stored.Status.Commit {
		return 0
	}
	return usual
}

// localAddress is the part of a network error that differs on every attempt.
var localAddress = regexp.MustCompile(`\b(tcp|udp) \S+->`)

// describe gives the same text for the same errors, so that a retry writes no status.
func describe(errs ...error) string {
	var lines []string
	for _, err := range errs {
		lines = append(lines, localAddress.ReplaceAllString(err.Error(), "$1 "))
	}
	return joinLines(lines)
}

// joinLines makes one message that fits a condition, and in which one long line does not crowd out the others.
func joinLines(lines []string) string {
	var parts []string
	for _, line := range lines {
		parts = append(parts, status.Clip(line, status.MaxMessage/min(len(lines), 8)))
	}
	return status.Clip(status.JoinSome(parts, 20, "; "), status.MaxMessage)
}
