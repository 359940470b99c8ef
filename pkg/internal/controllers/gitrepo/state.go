package gitrepo

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// state is what is known of one GitRepo between runs. The status trails it, since writes are paced.
type state struct {
	poll  pollState
	build buildState
}

// restoreState starts from the status. Failures stay reported until they have been tried again, so that a restart writes nothing.
func restoreState(repo *fleet.GitRepo, _ *state) *state {
	stored := &repo.Status
	condition := func(conditionType string, is corev1.ConditionStatus) (message string, found bool) {
		c := status.Find(stored.Conditions, conditionType)
		if c != nil && c.Status == is && c.ObservedGeneration == repo.Generation {
			return c.Message, true
		}
		return "", false
	}
	pollFailure, pollFailed := condition(fleet.ConditionGitPolling, corev1.ConditionFalse)
	_, refused := condition(fleet.ConditionAccepted, corev1.ConditionFalse)
	s := &state{
		poll: pollState{head: stored.PollingCommit, answered: parseRequest(stored.Handled.Request), failure: pollFailure},
		build: buildState{written: writtenBuild{
			commit: stored.Commit, inputs: stored.Handled.Inputs, bundles: stored.Handled.Bundles,
			forceSync: stored.UpdateGeneration,
		}},
	}
	s.build.warnings, _ = condition(fleet.ConditionWarnings, corev1.ConditionTrue)
	// Stalled shows a refusal, or else the build's failure, or else the poll's. A build that fails clears handled.inputs.
	if !refused && (!pollFailed || stored.Handled.Inputs == "") {
		s.build.failure, _ = condition(fleet.ConditionStalled, corev1.ConditionTrue)
	}
	return s
}

func (s *state) cancelTasks() {
	s.poll.running.stop()
	s.build.running.stop()
	s.poll.running, s.build.running = nil, nil
}

// maxRetryAfter bounds the delay that a Git host or a chart repository can ask for.
const maxRetryAfter = time.Hour

// retry says when to repeat a step that has failed. Its zero value has nothing to repeat.
type retry struct {
	failures int
	at       time.Time
}

func (r *retry) failed(limit time.Duration, errs ...error) {
	var asked time.Duration
	for _, err := range errs {
		asked = max(asked, min(fault.Delay(err), maxRetryAfter))
	}
	backoff := fault.Backoff{First: time.Second, Max: limit}
	r.at = time.Now().Add(wait.Jitter(max(backoff.Delay(r.failures), asked), 0.1))
	r.failures++
}

func (r *retry) due() bool { return !r.at.IsZero() && !time.Now().Before(r.at) }
