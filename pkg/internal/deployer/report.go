package deployer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// Bounds on a deployment's status.
const (
	maxListed    = 10
	maxResources = 2000
	maxMessage   = 2048
)

// settleTime is how long objects get to become ready before the status says that they are not. It saves a write where they are quick.
const settleTime = 1500 * time.Millisecond

func (p *pass) notice(notices ...release.Notice) {
	for _, n := range notices {
		p.Log.WithField("deployment", p.bd.Name).Info(n.Message)
		p.state.notices = append(p.state.notices, fleet.Notice{ID: rand.String(10), Time: metav1.Now().Rfc3339Copy(), Reason: n.Reason, Message: status.Clip(n.Message, maxMessage)})
	}
}

func (p *pass) setCondition(conditionType string, err error) {
	condition := fleet.Condition{Type: conditionType, Status: corev1.ConditionTrue, ObservedGeneration: p.bd.Generation}
	if err != nil {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, fleet.ReasonError, status.Clip(err.Error(), maxMessage)
		if errors.As(err, new(dependencyError)) {
			condition.Reason = fleet.ReasonWaiting
		}
	}
	status.SetCondition(&p.status.Conditions, condition)
}

// reportDeploy says how the attempt ended. With gaveUp, the revision was tried and cannot work as it is.
func (p *pass) reportDeploy(err error, gaveUp bool) {
	p.state.attempted = p.bd.Spec.DeploymentID
	// Fleet does not count a chart whose templates fail as applied, and Rancher shows only the errors of ErrApplied.
	if err != nil && (!gaveUp || release.IsDeclined(err)) {
		p.setCondition(fleet.ConditionDeployed, err)
		if gaveUp {
			p.setCondition(fleet.ConditionInstalled, err)
		}
		return
	}
	p.setCondition(fleet.ConditionDeployed, p.altered)
	p.setCondition(fleet.ConditionInstalled, err)
	p.status.AppliedDeploymentID = p.bd.Spec.DeploymentID
	p.status.SyncGeneration = ptr.To(p.bd.Spec.Options.ForceSyncGeneration)
	p.status.DownstreamResourcesGeneration = p.bd.Spec.DownstreamResourcesGeneration
}

func (p *pass) reportRelease(result release.Result) {
	if result.Revision > 0 {
		p.status.Release = fmt.Sprintf("%s:%d", result.Ref, result.Revision)
		return
	}
	p.reportMonitor(monitor.Report{}, nil)
	p.status.Ready = false
	if ref, _ := deployedRef(p.bd); ref == result.Ref && p.bd.Spec.Paused {
		p.setCondition(fleet.ConditionMonitored, fmt.Errorf("release %s is gone, and is installed again when the deployment is no longer paused", ref))
	}
}

func (p *pass) reportMonitor(report monitor.Report, err error) {
	s := &p.status
	p.setCondition(fleet.ConditionMonitored, err)
	if err != nil {
		s.Ready = false
		return
	}
	s.Ready = len(report.NotReady) == 0 && !p.failing(fleet.ConditionInstalled)
	s.NonModified = len(report.Modified) == 0
	s.NonReadyStatus = report.NotReady[:min(len(report.NotReady), maxListed)]
	s.ModifiedStatus = report.Modified[:min(len(report.Modified), maxListed)]
	s.Resources = report.Resources[:min(len(report.Resources), maxResources)]
	s.IncompleteState = len(report.NotReady) > maxListed || len(report.Modified) > maxListed || len(report.Resources) > maxResources

	s.ResourceCounts = fleet.ResourceCounts{DesiredReady: len(report.Resources), NotReady: len(report.NotReady)}
	for _, modified := range report.Modified {
		switch {
		case slices.ContainsFunc(report.NotReady, func(n fleet.NonReadyStatus) bool { return n.ResourceKey == modified.ResourceKey }):
		case modified.Missing:
			s.ResourceCounts.Missing++
		default:
			s.ResourceCounts.Modified++
		}
	}
	counts := &s.ResourceCounts
	counts.Ready = counts.DesiredReady - counts.NotReady - counts.Missing - counts.Modified
}

func (p *pass) failing(conditionType string) bool {
	condition := status.Find(p.status.Conditions, conditionType)
	return condition != nil && condition.Status == corev1.ConditionFalse
}

// summarize derives the Ready condition and the display from the rest of the status.
func (p *pass) summarize() *fleet.BundleDeployment {
	status.RemoveCondition(&p.status.Conditions, fleet.ConditionReconciling)
	p.notice(p.copies.takeNotices(p.bd.Name)...)
	notices := slices.Concat(p.bd.Status.Notices, p.state.notices)
	p.status.Notices = notices[max(len(notices)-maxListed, 0):]
	p.status.Copies = p.copies.heldBy(p.bd.Name)
	p.status.ObservedGeneration = p.bd.Generation
	p.status.MarkedNamespace = cmp.Or(p.state.marked, p.status.MarkedNamespace)
	if spec, last := p.bd.Spec, p.state.attempted; spec.Paused && !spec.Remove && last != "" && last != spec.DeploymentID && p.failing(fleet.ConditionDeployed) {
		// During a pause it would count as the failure of a revision that has not been tried.
		status.RemoveCondition(&p.status.Conditions, fleet.ConditionDeployed)
	}

	next := *p.bd
	next.Status = p.status
	summary := status.Of(&next, nil)
	ready := fleet.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue, ObservedGeneration: p.bd.Generation}
	if summary.State != fleet.Ready {
		ready.Status, ready.Message = corev1.ConditionFalse, summary.Message
		if ready.Message == "" {
			ready.Message = status.Clip(status.ObjectsMessage(summary.Modified, summary.NonReady), maxMessage)
		}
		if ready.Message == "" {
			ready.Message = string(summary.State)
		}
		if summary.Failed {
			ready.Reason = fleet.ReasonError
		}
	}
	status.SetCondition(&next.Status.Conditions, ready)
	next.Status.Display = fleet.BundleDeploymentDisplay{
		Deployed:  display(status.Find(next.Status.Conditions, fleet.ConditionDeployed)),
		Monitored: display(status.Find(next.Status.Conditions, fleet.ConditionMonitored)),
		State:     string(summary.State),
	}
	return &next
}

// reportWaiting says what Helm waits for, while the pass cannot end. The deployment may have been edited meanwhile.
func (p *pass) reportWaiting(message string) {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		now := p.Inbox.Deployment(p.bd.Name)
		if now == nil || now.UID != p.bd.UID {
			return nil
		}
		next := *now
		status.SetCondition(&next.Status.Conditions, fleet.Condition{
			Type: fleet.ConditionReconciling, Status: corev1.ConditionTrue, Reason: fleet.ReasonWaiting, Message: status.Clip(message, maxMessage),
		})
		written, err := p.Inbox.UpdateStatus(p.ctx, &next)
		if err == nil && written.Generation == p.bd.Generation {
			// The pass's own write must not conflict with this one.
			bd := *p.bd
			bd.ResourceVersion, bd.Status = written.ResourceVersion, written.Status
			p.bd = &bd
		}
		return err
	})
	if err != nil {
		p.Log.WithField("deployment", p.bd.Name).Debugf("Reporting what Helm waits for: %v", err)
	}
}

func display(condition *fleet.Condition) string {
	switch {
	case condition == nil:
		return ""
	case condition.Reason == fleet.ReasonError:
		return "Error: " + condition.Message
	}
	return string(condition.Status)
}

func (p *pass) writeStatus() error {
	next := p.summarize()
	if equality.Semantic.DeepEqual(next.Status, p.bd.Status) {
		return nil
	}
	// Until it is written, the old status shows the deployment as not yet applied, which is never taken for ready.
	if status.State(next) == fleet.NotReady && !status.Of(next, nil).Failed && status.State(p.bd) == fleet.WaitApplied &&
		p.stillEarly(&p.state.unsettledSince, settleTime) {
		return nil
	}
	written, err := p.Inbox.UpdateStatus(p.ctx, next)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		// The change that got in between starts another pass.
		return nil
	}
	if err != nil {
		return fmt.Errorf("writing the status of deployment %s: %w", p.bd.Name, err)
	}
	written.ManagedFields = nil
	p.state.notices, p.state.unsettledSince = nil, time.Time{}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state.written = written
	return nil
}
