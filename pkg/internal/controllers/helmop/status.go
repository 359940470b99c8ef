package helmop

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// outcome is what one run has found.
type outcome struct {
	// bundle is the HelmOp's Bundle, if it has one.
	bundle   *fleet.Bundle
	versions versionOutcome
	// err or waiting says why the Bundle does not reflect the spec.
	err     error
	waiting string

	// history is nil during a deletion. recordErr is why it lacks the latest change.
	history   *historyset.History
	recordErr error
	// rolledBack says that the Bundle is that of an earlier entry, and seen is the outcome of what it holds.
	rolledBack bool
	seen       fleet.HistoryOutcome
}

func (r *reconciler) statusOf(op *fleet.HelmOp, out outcome) *fleet.HelmOpStatus {
	next := op.Status
	owned := status.Owned{
		Generation: op.Generation, Waiting: out.waiting, Unsupported: unsupported(op, out.bundle),
	}
	if out.bundle != nil {
		owned.Bundles, owned.Sums = []*fleet.Bundle{out.bundle}, r.Sums.Of(fleet.LabelHelmOp, out.bundle)
		next.Version = target.ChartOf(&out.bundle.Spec.BundleDeploymentOptions).Version
	}
	if out.err != nil {
		owned.Failure = out.err.Error()
	}
	if op.DeletionTimestamp == nil {
		owned.Declared, owned.Notes = op.Name, out.history.Notes(out.rolledBack)
		next.HistoryStatus = out.history.Status(out.rolledBack, out.seen)
		setAccepted(&next, op.Generation, out)
		if out.versions.known {
			setPolling(&next, op, out.versions)
		}
		if out.versions.known || out.err != nil {
			next.ObservedSync = op.Annotations[fleet.AnnotationSync]
		}
	}
	status.Owner(&next.StatusBase, owned)
	return &next
}

// unsupported lists the fields that have no effect, except for those that the Bundle reports itself.
func unsupported(op *fleet.HelmOp, bundle *fleet.Bundle) []string {
	notes := target.Unsupported(&op.Spec.BundleSpec, true)
	if bundle != nil {
		reported := target.Unsupported(&bundle.Spec, true)
		notes = slices.DeleteFunc(notes, func(note string) bool { return slices.Contains(reported, note) })
	}
	for _, note := range target.Overwritten(&op.Spec) {
		notes = append(notes, note.Path+" "+note.Text)
	}
	return notes
}

func setAccepted(next *fleet.HelmOpStatus, generation int64, out outcome) {
	if out.err != nil || out.waiting == "" {
		status.SetError(&next.Conditions, fleet.ConditionAccepted, generation, out.err)
	} else if c := status.Find(next.Conditions, fleet.ConditionAccepted); c != nil && c.ObservedGeneration != generation {
		status.SetCondition(&next.Conditions, fleet.Condition{
			Type: fleet.ConditionAccepted, Status: corev1.ConditionUnknown, ObservedGeneration: generation,
			Reason: fleet.ReasonWaiting, Message: out.waiting,
		})
	}
}

// setPolling sets the conditions Polled, Stalled and Reconciling, and the time of the last poll.
func setPolling(next *fleet.HelmOpStatus, op *fleet.HelmOp, v versionOutcome) {
	if v.polling || v.err != nil {
		status.SetError(&next.Conditions, fleet.ConditionPolled, op.Generation, v.err)
	} else {
		status.RemoveCondition(&next.Conditions, fleet.ConditionPolled)
	}
	if !v.polling {
		status.RemoveCondition(&next.Conditions, fleet.ConditionStalled)
		status.RemoveCondition(&next.Conditions, fleet.ConditionReconciling)
		next.LastPollingTriggered = nil
		return
	}
	var failure string
	if v.err != nil {
		failure = v.err.Error()
	}
	stalled := status.Abnormal(fleet.ConditionStalled, op.Generation, fleet.ReasonError, failure)
	status.SetCondition(&next.Conditions, stalled)
	status.SetCondition(&next.Conditions, status.Abnormal(fleet.ConditionReconciling, op.Generation, "", ""))

	// A poll that changes nothing writes nothing.
	before := status.Find(op.Status.Conditions, fleet.ConditionPolled)
	samePolled := before != nil && *before == *status.Find(next.Conditions, fleet.ConditionPolled)
	if next.LastPollingTriggered == nil || v.changed || next.Version != op.Status.Version || !samePolled {
		next.LastPollingTriggered = new(metav1.Now().Rfc3339Copy())
	}
}
