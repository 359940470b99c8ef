package notifier

import (
	"cmp"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// statusOf takes why the Notifier is not accepted, and why its state could not be stored. Either may be nil.
func statusOf(n *drover.Notifier, mem *memory, refusal, unstored error) *drover.NotifierStatus {
	next := n.Status
	next.ObservedGeneration, next.LastDelivery = n.Generation, mem.sender.lastDelivery
	if mem.state != nil {
		next.Pending, next.Dropped = len(mem.state.Outbox), mem.state.Dropped
	}
	if test := mem.sender.test; test.Request != "" {
		next.Test = &test
	}
	if refusal != nil {
		refusal = errors.New(strings.ReplaceAll(refusal.Error(), "\n", "; "))
	}
	trouble := cmp.Or(refusal, unstored)
	if trouble == nil && mem.sender.failure != "" {
		trouble = errors.New(mem.sender.failure)
	}
	status.SetError(&next.Conditions, fleet.ConditionAccepted, n.Generation, refusal)
	status.SetError(&next.Conditions, fleet.ConditionReady, n.Generation, trouble)
	return &next
}

// statusDelay writes the result of a test at once, since someone waits for it.
func statusDelay(stored, next *drover.Notifier, usual time.Duration) time.Duration {
	if !equality.Semantic.DeepEqual(stored.Status.Test, next.Status.Test) {
		return 0
	}
	return usual
}

func (r *reconciler) recordDrops(old, written *drover.Notifier) {
	if dropped := written.Status.Dropped - old.Status.Dropped; dropped > 0 {
		r.Recorder.Eventf(written, corev1.EventTypeWarning, "Dropped",
			"%d undelivered messages were given up: the receiver rejected them, or more than %d were waiting",
			dropped, notification.MaxOutbox)
	}
}
