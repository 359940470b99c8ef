package release

import (
	"time"

	helm "helm.sh/helm/v3/pkg/release"
)

// state is a release as it stands against what is desired.
type state int

const (
	// absent: there is no record, or only the history of an uninstalled release.
	absent state = iota
	// inSync: the latest revision is deployed from the desired inputs.
	inSync
	// outdated: the latest revision is deployed from other inputs.
	outdated
	// unverified: the latest revision is deployed, and someone else's Helm wrote it.
	deployedByOtherHelm
	// failed: the latest attempt failed, with other inputs or options.
	failedWithOtherInputs
	// failedAgain: it failed with the desired inputs and options, for a cause that may pass.
	failedTransiently
	// failedForGood: it failed with the desired inputs and options, and would fail again.
	failedPermanently
	// interrupted: Drover was stopped during an install or an upgrade.
	interrupted
	// halfUndone: an atomic attempt failed with the desired inputs and options, and is not undone yet.
	undoPending
	// halfRemoved: Drover was stopped during an uninstall.
	uninstallInterrupted
	// busy: someone else's Helm is at work.
	lockedByOtherHelm
	// abandoned: someone else's Helm left it pending, and has timed out.
	staleLock
	// foreign: it is someone else's.
	notOwned
)

// step is the one thing to do about a state.
type step int

const (
	actionTidy step = iota
	// actionDeploy installs a release that never deployed, and upgrades any other.
	actionDeploy
	// actionAdopt adopts the revision if it has the desired chart and values, and deploys otherwise.
	actionAdopt
	// actionReinstall uninstalls, then installs.
	actionReinstall
	// actionUndo rolls a failed upgrade back, or uninstalls a failed install.
	actionUndo
	// actionUnlock marks the pending revision as failed, and decides again.
	actionUnlock
	// actionReport changes nothing, and says why.
	actionReport
)

// actionFor is the state table.
func actionFor(s state, policy FailurePolicy, everDeployed bool) step {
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
			// What may pass by itself is no reason to delete anything.
			return actionReinstall
		}
		return actionDeploy
	}
	return actionReport
}

// digests identifies what is desired, in the terms that a stamp records.
type digests struct {
	inputs, options string
	// lookups returns the digest of the objects that a chart looked up at the given paths.
	lookups func(paths []string) string
	timeout time.Duration
}

// stateOf names the state of a release that is not foreign, from its latest revision.
func stateOf(latest *revision, want digests, now time.Time) state {
	if latest == nil || latest.status == helm.StatusUninstalled {
		return absent
	}
	stamp, underWay := latest.stamp, latest.status.IsPending() || latest.status == helm.StatusUninstalling
	same := stamp != nil && stamp.Inputs == want.inputs && stamp.LookupDigest == want.lookups(stamp.Lookups)
	switch {
	case underWay && stamp == nil && now.Sub(latest.touched) < want.timeout:
		return lockedByOtherHelm
	case underWay && stamp == nil:
		return staleLock
	case latest.status == helm.StatusUninstalling && !latest.verified:
		// An uninstall is finished only if it is known to be Drover's.
		return staleLock
	case latest.status == helm.StatusUninstalling:
		return uninstallInterrupted
	case latest.status == helm.StatusSuperseded:
		// The revision that took its place is lost.
		return outdated
	case latest.status == helm.StatusDeployed && stamp == nil:
		return deployedByOtherHelm
	case latest.status == helm.StatusDeployed && !same:
		return outdated
	case latest.status == helm.StatusDeployed && stamp.Failure == "":
		return inSync
	case latest.status != helm.StatusDeployed && same && stamp.Undo && stamp.Options == want.options && latest.verified:
		return undoPending
	case underWay, stamp != nil && stamp.Unlocked:
		return interrupted
	case !same || stamp.Options != want.options:
		return failedWithOtherInputs
	case stamp.Transient:
		return failedTransiently
	}
	return failedPermanently
}
