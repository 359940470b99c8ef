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
	unverified
	// failed: the latest attempt failed, with other inputs or options.
	failed
	// failedAgain: it failed with the desired inputs and options, for a cause that may pass.
	failedAgain
	// failedForGood: it failed with the desired inputs and options, and would fail again.
	failedForGood
	// interrupted: Drover was stopped during an install or an upgrade.
	interrupted
	// halfUndone: an atomic attempt failed with the desired inputs and options, and is not undone yet.
	halfUndone
	// halfRemoved: Drover was stopped during an uninstall.
	halfRemoved
	// busy: someone else's Helm is at work.
	busy
	// abandoned: someone else's Helm left it pending, and has timed out.
	abandoned
	// foreign: it is someone else's.
	foreign
)

// step is the one thing to do about a state.
type step int

const (
	nothing step = iota
	// deploy installs a release that never deployed, and upgrades any other.
	deploy
	// compare adopts the revision if it has the desired chart and values, and deploys otherwise.
	compare
	// reinstall uninstalls, then installs.
	reinstall
	// undo rolls a failed upgrade back, or uninstalls a failed install.
	undo
	// unlock marks the pending revision as failed, and decides again.
	unlock
	// report changes nothing, and says why.
	report
)

// stepFor is the state table.
func stepFor(s state, policy FailurePolicy, everDeployed bool) step {
	switch s {
	case inSync:
		return nothing
	case absent, outdated, interrupted:
		return deploy
	case unverified:
		return compare
	case halfRemoved:
		return reinstall
	case halfUndone:
		return undo
	case abandoned:
		return unlock
	case failed, failedAgain, failedForGood:
		switch {
		case policy == Abort, policy == AwaitChange && s == failedForGood:
			return report
		case policy == Reinstall && !everDeployed && s != failedAgain:
			// What may pass by itself is no reason to delete anything.
			return reinstall
		}
		return deploy
	}
	return report
}

// attempt identifies what is desired, in the terms that a stamp records.
type attempt struct {
	inputs, options string
	// lookups returns the digest of the objects that a chart looked up at the given paths.
	lookups func(paths []string) string
	timeout time.Duration
}

// stateOf names the state of a release that is not foreign, from its latest revision.
func stateOf(latest *revision, want attempt, now time.Time) state {
	if latest == nil || latest.status == helm.StatusUninstalled {
		return absent
	}
	stamp, underWay := latest.stamp, latest.status.IsPending() || latest.status == helm.StatusUninstalling
	same := stamp != nil && stamp.Inputs == want.inputs && stamp.Looked == want.lookups(stamp.Lookups)
	switch {
	case underWay && stamp == nil && now.Sub(latest.touched) < want.timeout:
		return busy
	case underWay && stamp == nil:
		return abandoned
	case latest.status == helm.StatusUninstalling && !latest.verified:
		// An uninstall is finished only if it is known to be Drover's.
		return abandoned
	case latest.status == helm.StatusUninstalling:
		return halfRemoved
	case latest.status == helm.StatusSuperseded:
		// The revision that took its place is lost.
		return outdated
	case latest.status == helm.StatusDeployed && stamp == nil:
		return unverified
	case latest.status == helm.StatusDeployed && !same:
		return outdated
	case latest.status == helm.StatusDeployed && stamp.Failure == "":
		return inSync
	case latest.status != helm.StatusDeployed && same && stamp.Undo && stamp.Options == want.options && latest.verified:
		return halfUndone
	case underWay, stamp != nil && stamp.Unlocked:
		return interrupted
	case !same || stamp.Options != want.options:
		return failed
	case stamp.Passing:
		return failedAgain
	}
	return failedForGood
}
