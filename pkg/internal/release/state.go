package release

import (
	"errors"
	"time"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// state is how a release stands against what is desired.
type state int

const (
	// absent: there is no record, or only the history of an uninstalled release.
	absent state = iota
	// inSync: the latest revision is deployed from the desired inputs.
	inSync
	// outdated: the latest revision is deployed from other inputs.
	outdated
	// deployedByOtherHelm: the latest revision is deployed, and has no stamp to say from what.
	deployedByOtherHelm
	// failedWithOtherInputs: the latest attempt failed, and the inputs or options have changed since.
	failedWithOtherInputs
	// failedTransiently: it failed with the desired inputs and options, for a cause that may go away.
	failedTransiently
	// failedPermanently: it failed with the desired inputs and options, and would fail again.
	failedPermanently
	// interrupted: Drover was stopped during an install or an upgrade.
	interrupted
	// undoPending: an atomic attempt failed with the desired inputs and options, and is not undone yet.
	undoPending
	// uninstallInterrupted: Drover was stopped during an uninstall.
	uninstallInterrupted
	// lockedByOtherHelm: someone else's Helm is at work.
	lockedByOtherHelm
	// staleLock: someone else's Helm left it pending, and has timed out.
	staleLock
	// notOwned: it is someone else's.
	notOwned
)

// action is the one thing to do about a state.
type action int

const (
	// actionTidy changes no object. It only brings the records' signature, marks and number up to date.
	actionTidy action = iota
	// actionDeploy installs a release that never deployed, and upgrades any other.
	actionDeploy
	// actionAdopt stamps the revision if it has the desired chart and values, and deploys otherwise.
	actionAdopt
	// actionReinstall uninstalls, then installs.
	actionReinstall
	// actionUndo rolls a failed upgrade back, or uninstalls a failed install.
	actionUndo
	// actionTest runs the test hooks of a revision that is in sync.
	actionTest
	// actionUnlock marks the pending revision as failed, and decides again.
	actionUnlock
	// actionReport changes nothing, and says why.
	actionReport
)

// decision is what to do about a release.
type decision struct {
	state    state
	action   action
	adoption Adoption
	// reason is the error to return for actionReport.
	reason error
	// trim asks for the history to be trimmed even then, because Drover was stopped after a failure before it could.
	trim bool
}

// decide names a release's state and chooses the action. It makes no request.
func (h *Handle) decide(d *Desired, want digests, s *summary) decision {
	next := decision{state: stateOf(s.latest, want, time.Now()), adoption: AdoptAlways}
	if next.state != absent {
		next.adoption, next.reason = h.claim(d, s.latest)
		if next.adoption == AdoptIfSame && next.state != deployedByOtherHelm && next.state != lockedByOtherHelm {
			next.reason = errNotOurs(d.Ref)
		}
	}
	if next.state == absent || s.latest.marks != h.owner.Marks() {
		holder, name := h.engine.index.ownerOf(d.otherDriver())
		next.reason = firstError(next.reason, checkNoOtherOwner(d.Ref, h.owner, holder, name))
	}
	if next.reason != nil {
		next.state = notOwned
	}
	// Only a signed record is believed that the release never deployed, since that permits an uninstall.
	next.action = actionFor(next.state, d.OnFailure, s.everDeployed || s.latest != nil && !s.latest.verified)
	// The failed revision and the running one always stay.
	next.trim = next.state == failedPermanently && d.MaxHistory > 0 && s.revisions > max(d.MaxHistory, 2)
	switch {
	case d.verifyOnly && next.action != actionTidy, d.testNow && next.state != inSync:
		next.action, next.reason = actionReport, nil
	case next.state == inSync && !d.verifyOnly && d.isDueForTests(s.latest, want):
		next.action = actionTest
	case next.action != actionReport || next.state == notOwned:
	case next.state == lockedByOtherHelm:
		next.reason = firstError(checkNotLocked(d.Ref, s.latest, want.timeout), errJustTimedOut)
	default:
		next.reason = recordedFailure(s.latest, d.OnFailure)
	}
	return next
}

// stateOf names the state of a release that the owner may have, from its latest revision.
func stateOf(latest *revision, want digests, now time.Time) state {
	if latest == nil || latest.status == helm.StatusUninstalled {
		return absent
	}
	stamp, deployed := latest.stamp, latest.status == helm.StatusDeployed
	same := stamp.isOf(want)
	switch {
	case latest.inProgress() && stamp == nil && now.Sub(latest.touched) < want.timeout:
		return lockedByOtherHelm
	case latest.inProgress() && stamp == nil:
		return staleLock
	case latest.status == helm.StatusUninstalling && !latest.verified:
		// An uninstall is finished only if it is known to be Drover's.
		return staleLock
	case latest.status == helm.StatusUninstalling:
		return uninstallInterrupted
	case latest.status == helm.StatusSuperseded:
		// The revision that took its place is lost.
		return outdated
	case deployed && stamp == nil:
		return deployedByOtherHelm
	case deployed && !same:
		return outdated
	case deployed && stamp.Failure == "":
		return inSync
	case !deployed && same && stamp.Undo && stamp.Options == want.options && latest.verified:
		return undoPending
	case latest.inProgress(), stamp != nil && stamp.Unlocked:
		return interrupted
	case !same || stamp.Options != want.options:
		return failedWithOtherInputs
	case stamp.Transient:
		return failedTransiently
	}
	return failedPermanently
}

// actionFor is the state table.
func actionFor(s state, policy FailurePolicy, everDeployed bool) action {
	switch s {
	case inSync:
		return actionTidy
	case absent, outdated, interrupted:
		return actionDeploy
	case deployedByOtherHelm:
		return actionAdopt
	case uninstallInterrupted:
		return actionReinstall
	case undoPending:
		return actionUndo
	case staleLock:
		return actionUnlock
	case failedWithOtherInputs, failedTransiently, failedPermanently:
		switch {
		case policy == Abort, policy == AwaitChange && s == failedPermanently:
			return actionReport
		case policy == Reinstall && !everDeployed && s != failedTransiently:
			// A transient failure is no reason to delete anything.
			return actionReinstall
		}
		return actionDeploy
	}
	return actionReport
}

const abortRemedy = "; failurePolicy is abort, " +
	"so nothing is done until the release is repaired with helm rollback or helm uninstall"

var errJustTimedOut = errors.New("the release has just timed out")

func recordedFailure(latest *revision, policy FailurePolicy) error {
	failure := "revision " + latest.status.String()
	if latest.stamp != nil && latest.stamp.Failure != "" {
		failure = latest.stamp.Failure
	}
	if policy == Abort {
		failure += abortRemedy
	}
	return fault.Permanent("%s", failure)
}

// checkNotLocked reports a revision that someone else's Helm works on, until that has timed out.
func checkNotLocked(ref Ref, latest *revision, timeout time.Duration) error {
	until := latest.touched.Add(timeout)
	if time.Now().After(until) {
		return nil
	}
	err := errNameTaken(ref, "is %s by another Helm, and is left alone until that ends or times out at %s",
		latest.status, until.UTC().Format(time.RFC3339))
	return fault.After(err, min(time.Until(until), time.Minute))
}
