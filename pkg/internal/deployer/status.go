package deployer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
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

// readyGrace is how long objects get to become ready before the status says that they are not.
// It saves a write where they are quick.
const readyGrace = 1500 * time.Millisecond

// statusDelay says how long a changed status may stay unwritten. Meanwhile the stored one shows the deployment as not yet
// applied, which is never taken for ready.
func statusDelay(stored, next *fleet.BundleDeployment, _ time.Duration) time.Duration {
	if status.State(stored) == fleet.WaitApplied && status.State(next) == fleet.NotReady && !status.Of(next, nil).Failed {
		return readyGrace
	}
	return 0
}

// report builds a deployment's next status from its stored one. It makes no request.
type report struct {
	bd     *fleet.BundleDeployment
	state  *deploymentState
	status fleet.BundleDeploymentStatus
	// progress has an entry for each copy whose content is known.
	progress []fleet.HeldCopy
	// waiting are the copies and restarts that a hold keeps back.
	waiting []fleet.WaitingWrite
}

func newReport(bd *fleet.BundleDeployment, state *deploymentState) *report {
	r := &report{bd: bd, state: state, status: bd.Status}
	r.status.DeployErrors = cmp.Or(bd.Status.DeployErrors, state.deployErrors)
	return r
}

func newNotice(reason, message string) fleet.Notice {
	message = status.Clip(message, maxMessage)
	return fleet.Notice{ID: rand.String(10), Time: metav1.Now().Rfc3339Copy(), Reason: reason, Message: message}
}

func (r *report) setCondition(conditionType string, err error) {
	condition := fleet.Condition{Type: conditionType, Status: corev1.ConditionTrue, ObservedGeneration: r.bd.Generation}
	if err != nil {
		condition.Status, condition.Reason = corev1.ConditionFalse, fleet.ReasonError
		condition.Message = r.state.statusText(err.Error())
		if errors.As(err, new(dependencyError)) {
			condition.Reason = fleet.ReasonWaiting
		}
	}
	status.SetCondition(&r.status.Conditions, condition)
	if conditionType == fleet.ConditionDeployed {
		r.status.DeployErrors = r.deployErrorsOf(err)
	}
}

// deployErrorsOf tells the failure to write copies from the errors that are joined with it. It is empty without one.
func (r *report) deployErrorsOf(err error) (parts fleet.DeployErrors) {
	if !errors.As(err, new(copies.WriteError)) {
		return parts
	}
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	var others []string
	for _, err := range errs {
		if errors.As(err, new(copies.WriteError)) {
			parts.Copies = r.state.statusText(err.Error())
		} else {
			others = append(others, err.Error())
		}
	}
	parts.Other = r.state.statusText(strings.Join(others, "\n"))
	return parts
}

// setDeployed sets the condition Deployed, and leaves the applied revision as it is.
func (r *report) setDeployed(err error) {
	r.setCondition(fleet.ConditionDeployed, err)
	r.status.BlockedBy = new(release.BlockedBy(err))
}

// setAttempt says how an install or upgrade ended. With gaveUp, the revision cannot work as it is.
// altered is about copies that are in place but do not stay as they are written.
func (r *report) setAttempt(err error, gaveUp bool, altered error) {
	if r.status.LastInstalledID = ""; err != nil {
		r.status.LastInstalledID = status.RunningID(r.bd)
	}
	// Fleet does not count a chart whose templates fail as applied, and Rancher shows only the errors of ErrApplied.
	if err != nil && (!gaveUp || release.IsDeclined(err)) {
		r.setDeployed(err)
		if gaveUp {
			r.setCondition(fleet.ConditionInstalled, err)
		}
		return
	}
	r.setCondition(fleet.ConditionDeployed, altered)
	r.setCondition(fleet.ConditionInstalled, err)
	spec := &r.bd.Spec
	r.status.BlockedBy = new(release.BlockedBy(err))
	r.status.AppliedDeploymentID = spec.DeploymentID
	r.status.SyncGeneration = new(spec.Options.ForceSyncGeneration)
	r.status.DownstreamResourcesGeneration = spec.DownstreamResourcesGeneration
}

// setCopiesError replaces what the condition Deployed says of copies. Any other failure stands, since only the copies
// are tried again while the release must not change.
func (r *report) setCopiesError(err error) {
	err = copies.WriteFailure(err)
	last := r.status.DeployErrors
	if err == nil && last.Copies == "" {
		return
	}
	// An older Drover wrote neither blockedBy nor deployErrors. Its failure may be about copies, and would then
	// outlast their repair, so it is replaced as a whole.
	fromOlderDrover := r.status.BlockedBy == nil && r.state.attemptedID == ""
	var other error
	if failing := status.Failing(r.bd, fleet.ConditionDeployed); failing != nil && failing.Reason == fleet.ReasonError {
		text := last.Other
		if last.Copies == "" && !fromOlderDrover {
			text = failing.Message
		}
		if text != "" {
			other = errors.New(text)
		}
	}
	r.setCondition(fleet.ConditionDeployed, errors.Join(other, err))
	if other == nil && !status.IsFalse(r.status.Conditions, fleet.ConditionInstalled) {
		r.status.BlockedBy = new("")
	}
}

func (r *report) setRelease(running release.Result) {
	r.status.ChartVersion = running.ChartVersion
	r.status.UnmatchedPatches = running.UnmatchedPatches[:min(len(running.UnmatchedPatches), maxListed)]
	if running.Revision > 0 {
		r.status.Release = fmt.Sprintf("%s:%d", running.Ref, running.Revision)
		return
	}
	r.setObjects(monitor.Report{}, nil)
	r.status.Ready = false
	if ref, _ := deployedRef(r.bd); ref == running.Ref && r.bd.IsSuspended() {
		until := "paused"
		if !r.bd.Spec.Paused {
			until = "frozen or outside its windows"
		}
		r.setCondition(fleet.ConditionMonitored,
			fmt.Errorf("release %s is gone, and is installed again when the deployment is no longer %s", ref, until))
	}
}

// setObjects reports the state of the release's objects, or why that is not known.
func (r *report) setObjects(objects monitor.Report, err error) {
	s := &r.status
	r.setCondition(fleet.ConditionMonitored, err)
	if err != nil {
		s.Ready = false
		return
	}
	s.Ready = len(objects.NotReady) == 0 && !status.IsFalse(s.Conditions, fleet.ConditionInstalled)
	s.NonModified = len(objects.Modified) == 0
	s.NonReadyStatus = objects.NotReady[:min(len(objects.NotReady), maxListed)]
	s.ModifiedStatus = objects.Modified[:min(len(objects.Modified), maxListed)]
	s.Resources = objects.Resources[:min(len(objects.Resources), maxResources)]
	s.IncompleteState = len(objects.NotReady) > maxListed || len(objects.Modified) > maxListed ||
		len(objects.Resources) > maxResources

	counts := fleet.ResourceCounts{DesiredReady: len(objects.Resources), NotReady: len(objects.NotReady)}
	for _, modified := range objects.Modified {
		same := func(n fleet.NonReadyStatus) bool { return n.ResourceKey == modified.ResourceKey }
		switch {
		case slices.ContainsFunc(objects.NotReady, same):
		case modified.Missing:
			counts.Missing++
		default:
			counts.Modified++
		}
	}
	counts.Ready = counts.DesiredReady - counts.NotReady - counts.Missing - counts.Modified
	s.ResourceCounts = counts
	if r.state.hideNameHashes {
		r.status = withoutNameHashes(s)
	}
}

// summarize completes the status, and derives the condition Ready and the display from the rest of it.
func (r *report) summarize(held []fleet.HeldCopy) *fleet.BundleDeploymentStatus {
	next := *r.bd
	next.Status = r.status
	s, spec, state := &next.Status, &next.Spec, r.state
	status.RemoveCondition(&s.Conditions, fleet.ConditionReconciling)
	notices := slices.Concat(s.Notices, state.notices)
	s.Notices = notices[max(len(notices)-maxListed, 0):]
	for n, c := range held {
		// What was stored stays for a copy that has not been synced since the deployer started.
		for _, known := range slices.Concat(s.Copies, r.progress) {
			if known.Kind == c.Kind && known.Namespace == c.Namespace && known.Name == c.Name {
				held[n].CopyProgress = known.CopyProgress
			}
		}
	}
	s.Copies, s.ObservedGeneration = held, next.Generation
	s.Waiting = r.waiting[:min(len(r.waiting), maxListed)]
	s.MarkedNamespace = cmp.Or(state.markedNamespace, s.MarkedNamespace)
	aboutOtherRevision := state.attemptedID != "" && state.attemptedID != spec.DeploymentID
	if next.IsSuspended() && !spec.Remove && aboutOtherRevision &&
		status.IsFalse(s.Conditions, fleet.ConditionDeployed) {
		// During a pause it would count as the failure of a revision that has not been tried.
		status.RemoveCondition(&s.Conditions, fleet.ConditionDeployed)
		s.DeployErrors = fleet.DeployErrors{}
	}
	if !status.IsFalse(s.Conditions, fleet.ConditionDeployed) &&
		!status.IsFalse(s.Conditions, fleet.ConditionInstalled) {
		s.BlockedBy = nil
	}

	summary := status.Of(&next, nil)
	ready := fleet.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue, ObservedGeneration: next.Generation}
	if summary.State != fleet.Ready {
		objects := state.statusText(status.ObjectsMessage(summary.Modified, summary.NonReady))
		ready.Status, ready.Message = corev1.ConditionFalse, cmp.Or(summary.Message, objects, string(summary.State))
		if summary.Failed {
			ready.Reason = fleet.ReasonError
		}
	}
	status.SetCondition(&s.Conditions, ready)
	s.Display = fleet.BundleDeploymentDisplay{
		Deployed:  display(status.Find(s.Conditions, fleet.ConditionDeployed)),
		Monitored: display(status.Find(s.Conditions, fleet.ConditionMonitored)),
		State:     string(summary.State),
	}
	return s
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

// waitReporter returns the function by which the release engine says what Helm waits for.
// It writes at once, since the reconcile cannot end before that wait does. The deployment may have been edited meanwhile.
func (r *reconciler) waitReporter(ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState) func(string) {
	return func(message string) {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			now := r.Inbox.Deployment(bd.Name)
			if now == nil || now.UID != bd.UID {
				return nil
			}
			written, err := r.Inbox.UpdateStatus(ctx, withWait(now, state, message))
			if err == nil {
				// The write at the end of the reconcile must not conflict with this one.
				r.controller.Wrote(written)
			}
			return err
		})
		if err != nil {
			state.logger().Debugf("Reporting what Helm waits for: %v", err)
		}
	}
}

// withWait returns a copy of a deployment whose status says what Helm waits for.
func withWait(bd *fleet.BundleDeployment, state *deploymentState, message string) *fleet.BundleDeployment {
	next := *bd
	status.SetCondition(&next.Status.Conditions, fleet.Condition{
		Type: fleet.ConditionReconciling, Status: corev1.ConditionTrue,
		Reason: fleet.ReasonWaiting, Message: state.statusText(message),
	})
	return &next
}
