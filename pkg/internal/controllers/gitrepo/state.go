package gitrepo

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// tracker is what is known of one GitRepo between runs of the handler, which
// alone uses it. Status trails it, since writes are paced, and seeds it after a restart.
type tracker struct {
	uid types.UID

	// head is the latest commit found, in answer to the request answered.
	head     string
	answered request
	polling  *task
	// asked is the purpose of the latest poll that ended.
	asked      string
	pollError  string
	pollRetry  retry
	lastPoll   time.Time
	nextPoll   time.Time
	chaseUntil time.Time

	// commit, inputs and bundles describe the last build that was written in full.
	commit, inputs, bundles string
	forced                  int64
	building                *task
	// built is a finished build that is not yet written in full.
	built      *task
	buildError string
	buildRetry retry
	writeRetry retry
	warnings   string
	// blocked says, for one run, what a build without errors waits for to be written in full.
	blocked string
}

func (h *handler) track(key types.NamespacedName, repo *fleet.GitRepo) *tracker {
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.trackers[key]
	if t != nil && t.uid == repo.UID {
		return t
	}
	if t != nil {
		t.abandon()
	}
	s := &repo.Status
	t = &tracker{
		uid:  repo.UID,
		head: s.PollingCommit, answered: parseRequest(s.Handled.Request),
		commit: s.Commit, inputs: s.Handled.Inputs, bundles: s.Handled.Bundles, forced: s.UpdateGeneration,
		warnings: storedMessage(repo, fleet.ConditionWarnings, corev1.ConditionTrue),
	}
	// Failures stay reported until they have been tried again, so that a restart writes nothing.
	t.pollError = storedMessage(repo, fleet.ConditionGitPolling, corev1.ConditionFalse)
	stalled := storedMessage(repo, fleet.ConditionStalled, corev1.ConditionTrue)
	if stalled != t.pollError && storedMessage(repo, fleet.ConditionAccepted, corev1.ConditionFalse) == "" {
		t.buildError = stalled
	}
	h.trackers[key] = t
	return t
}

func storedMessage(repo *fleet.GitRepo, conditionType string, while corev1.ConditionStatus) string {
	if c := status.Find(repo.Status.Conditions, conditionType); c != nil && c.Status == while && c.ObservedGeneration == repo.Generation {
		return c.Message
	}
	return ""
}

func (h *handler) forget(key types.NamespacedName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.trackers[key]; t != nil {
		t.abandon()
		h.pacer.Forget(key.String())
	}
	delete(h.trackers, key)
}

// abandon cancels the tasks under way.
func (t *tracker) abandon() {
	t.polling, t.building = keepIf(t.polling, ""), keepIf(t.building, "")
}

// keepIf returns the task if it still serves the purpose, and else cancels it.
func keepIf(t *task, purpose string) *task {
	if t != nil && t.purpose != purpose {
		t.cancel()
		return nil
	}
	return t
}

// retry is a back-off with jitter. Its zero value has nothing to retry.
type retry struct {
	failures int
	at       time.Time
}

const maxRetryAfter = time.Hour

func (r *retry) failed(limit time.Duration, errs ...error) {
	delay := min(time.Second<<min(r.failures, 12), limit)
	for _, err := range errs {
		delay = max(delay, min(fault.Delay(err), maxRetryAfter))
	}
	r.failures++
	r.at = time.Now().Add(wait.Jitter(delay, 0.1))
}

func (r *retry) due() bool { return !r.at.IsZero() && !time.Now().Before(r.at) }
