package helmop

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// report writes the status. refusal is why the spec did not reach the Bundle, if an error kept it.
func (p *pass) report(refusal error) error {
	next := p.op.Status
	owned := status.Owned{Generation: p.op.Generation, Cluster: p.Clusters.Cached, Waiting: p.waiting}
	var reported []string
	if p.bundle != nil {
		owned.Bundles, owned.Deployments = []*fleet.Bundle{p.bundle}, p.DeploymentsOf(p.key.Namespace, p.key.Name)
		next.Version = target.ChartOf(&p.bundle.Spec.BundleDeploymentOptions).Version
		reported = target.Unsupported(&p.bundle.Spec, true)
	}
	owned.Unsupported = slices.DeleteFunc(target.Unsupported(&p.op.Spec.BundleSpec, true), func(s string) bool { return slices.Contains(reported, s) })
	for _, note := range target.Overwritten(&p.op.Spec) {
		owned.Unsupported = append(owned.Unsupported, note.Path+" "+note.Text)
	}
	if refusal != nil {
		owned.Failure = refusal.Error()
	}
	if p.op.DeletionTimestamp == nil {
		owned.Declared = p.key.Name
		p.reportAccepted(&next, refusal)
		p.reportVersions(&next)
	} else if refusal == nil && p.waiting == "" && status.Find(p.bundle.Status.Conditions, fleet.ConditionRemoving) == nil {
		owned.Waiting = "waiting for Bundle " + p.key.String() + " to be deleted"
	}
	status.Owner(&next.StatusBase, owned)
	return p.store(next)
}

func (p *pass) reportAccepted(next *fleet.HelmOpStatus, refusal error) {
	if refusal != nil || p.waiting == "" {
		status.SetError(&next.Conditions, fleet.ConditionAccepted, p.op.Generation, refusal)
	} else if c := status.Find(next.Conditions, fleet.ConditionAccepted); c != nil && c.ObservedGeneration != p.op.Generation {
		status.SetCondition(&next.Conditions, fleet.Condition{
			Type: fleet.ConditionAccepted, Status: corev1.ConditionUnknown, Reason: "Waiting", Message: p.waiting, ObservedGeneration: p.op.Generation,
		})
	}
}

func (p *pass) reportVersions(next *fleet.HelmOpStatus) {
	v, generation := p.versions, p.op.Generation
	if !v.known {
		return
	}
	if v.polling || v.err != nil {
		status.SetError(&next.Conditions, fleet.ConditionPolled, generation, v.err)
	} else {
		status.RemoveCondition(&next.Conditions, fleet.ConditionPolled)
	}
	if !v.polling {
		status.RemoveCondition(&next.Conditions, fleet.ConditionStalled)
		status.RemoveCondition(&next.Conditions, fleet.ConditionReconciling)
		next.LastPollingTriggered = nil
		return
	}
	stalled := fleet.Condition{Type: fleet.ConditionStalled, Status: corev1.ConditionFalse, ObservedGeneration: generation}
	if v.err != nil {
		stalled.Status, stalled.Reason, stalled.Message = corev1.ConditionTrue, fleet.ReasonError, v.err.Error()
	}
	status.SetCondition(&next.Conditions, stalled)
	status.SetCondition(&next.Conditions, fleet.Condition{Type: fleet.ConditionReconciling, Status: corev1.ConditionFalse, ObservedGeneration: generation})

	// A poll that changes nothing writes nothing.
	before, after := status.Find(p.op.Status.Conditions, fleet.ConditionPolled), status.Find(next.Conditions, fleet.ConditionPolled)
	if next.LastPollingTriggered == nil || v.moved || next.Version != p.op.Status.Version || before == nil || *before != *after {
		next.LastPollingTriggered = new(metav1.NewTime(p.now).Rfc3339Copy())
	}
}

func (p *pass) store(next fleet.HelmOpStatus) error {
	stored := p.op.Status
	if equality.Semantic.DeepEqual(stored, next) {
		p.pacer.Forget(p.key.String())
		return nil
	}
	if wait := p.pacer.Wait(p.key.String(), stored.Conditions, next.Conditions, p.now); wait > 0 {
		p.queue.AddAfter(p.key, wait)
		return nil
	}
	updated := *p.op
	updated.Status = next
	written, err := p.HelmOps.UpdateStatus(&updated)
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		// The watch brings the newer HelmOp, and another pass.
		return nil
	case err != nil:
		return err
	}
	p.memory.written = written
	p.Warn(written, stored.Conditions, next.Conditions)
	return nil
}
