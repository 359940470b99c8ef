package release

import (
	"errors"
	"strings"
	"testing"
	"time"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func TestStateOf(t *testing.T) {
	now := time.Now()
	want := digests{inputs: "new", options: "new", timeout: time.Minute, lookups: func(paths []string) string { return strings.Join(paths, "") }}
	ours := func(s stamp) *stamp {
		if s.Inputs == "" {
			s.Inputs = "new"
		}
		if s.Options == "" {
			s.Options = "new"
		}
		return &s
	}
	for name, c := range map[string]struct {
		status helm.Status
		stamp  *stamp
		age    time.Duration
		want   state
	}{
		"history kept":                    {helm.StatusUninstalled, nil, 0, absent},
		"deployed":                        {helm.StatusDeployed, ours(stamp{}), 0, inSync},
		"deployed with other options":     {helm.StatusDeployed, ours(stamp{Options: "old"}), 0, inSync},
		"deployed from other inputs":      {helm.StatusDeployed, ours(stamp{Inputs: "old"}), 0, outdated},
		"looked up what has changed":      {helm.StatusDeployed, ours(stamp{Lookups: []string{"a"}, LookupDigest: "b"}), 0, outdated},
		"looked up what has not":          {helm.StatusDeployed, ours(stamp{Lookups: []string{"a"}, LookupDigest: "a"}), 0, inSync},
		"deployed by another Helm":        {helm.StatusDeployed, nil, 0, deployedByOtherHelm},
		"successor lost":                  {helm.StatusSuperseded, ours(stamp{}), 0, outdated},
		"failed":                          {helm.StatusFailed, ours(stamp{Failure: "x"}), 0, failedPermanently},
		"failed in passing":               {helm.StatusFailed, ours(stamp{Failure: "x", Transient: true}), 0, failedTransiently},
		"failed with other inputs":        {helm.StatusFailed, ours(stamp{Failure: "x", Inputs: "old"}), 0, failedWithOtherInputs},
		"failed with other options":       {helm.StatusFailed, ours(stamp{Failure: "x", Options: "old"}), 0, failedWithOtherInputs},
		"failed under another Helm":       {helm.StatusFailed, nil, 0, failedWithOtherInputs},
		"unknown":                         {helm.StatusUnknown, nil, 0, failedWithOtherInputs},
		"given up":                        {helm.StatusFailed, ours(stamp{Unlocked: true}), 0, interrupted},
		"our install":                     {helm.StatusPendingInstall, ours(stamp{}), 0, interrupted},
		"our upgrade, of other inputs":    {helm.StatusPendingUpgrade, ours(stamp{Inputs: "old"}), 0, interrupted},
		"our uninstall":                   {helm.StatusUninstalling, ours(stamp{}), 0, uninstallInterrupted},
		"before our rollback":             {helm.StatusFailed, ours(stamp{Failure: "x", Undo: true}), 0, undoPending},
		"our rollback":                    {helm.StatusPendingRollback, ours(stamp{Failure: "x", Undo: true}), 0, undoPending},
		"our rollback, of other inputs":   {helm.StatusPendingRollback, ours(stamp{Failure: "x", Undo: true, Inputs: "old"}), 0, interrupted},
		"rolled back":                     {helm.StatusDeployed, ours(stamp{Failure: "x", Undo: true}), 0, failedPermanently},
		"rolled back after an outage":     {helm.StatusDeployed, ours(stamp{Failure: "x", Undo: true, Transient: true}), 0, failedTransiently},
		"rolled back, and edited":         {helm.StatusDeployed, ours(stamp{Failure: "x", Undo: true, Inputs: "old"}), 0, outdated},
		"another Helm's upgrade":          {helm.StatusPendingUpgrade, nil, 59 * time.Second, lockedByOtherHelm},
		"another Helm's uninstall":        {helm.StatusUninstalling, nil, 0, lockedByOtherHelm},
		"another Helm's upgrade long ago": {helm.StatusPendingUpgrade, nil, time.Minute, staleLock},
	} {
		if got := stateOf(&revision{status: c.status, stamp: c.stamp, verified: true, touched: now.Add(-c.age)}, want, now); got != c.want {
			t.Errorf("%s: got state %d, want %d", name, got, c.want)
		}
	}
	for status, s := range map[helm.Status]state{helm.StatusUninstalling: staleLock, helm.StatusPendingRollback: interrupted} {
		if got := stateOf(&revision{status: status, stamp: ours(stamp{Failure: "x", Undo: true})}, want, now); got != s {
			t.Errorf("%s without a signature: got state %d, want %d", status, got, s)
		}
	}
	if got := stateOf(nil, want, now); got != absent {
		t.Errorf("no record: got state %d", got)
	}
}

func TestStateTable(t *testing.T) {
	// The columns are AwaitChange, Retry, Reinstall once deployed, Reinstall before that, and Abort.
	always := func(s action) [5]action { return [5]action{s, s, s, s, s} }
	table := map[state][5]action{
		absent:                always(actionDeploy),
		inSync:                always(actionTidy),
		outdated:              always(actionDeploy),
		deployedByOtherHelm:   always(actionAdopt),
		failedWithOtherInputs: {actionDeploy, actionDeploy, actionDeploy, actionReinstall, actionReport},
		failedTransiently:     {actionDeploy, actionDeploy, actionDeploy, actionDeploy, actionReport},
		failedPermanently:     {actionReport, actionDeploy, actionDeploy, actionReinstall, actionReport},
		interrupted:           always(actionDeploy),
		undoPending:           always(actionUndo),
		uninstallInterrupted:  always(actionReinstall),
		lockedByOtherHelm:     always(actionReport),
		staleLock:             always(actionUnlock),
		notOwned:              always(actionReport),
	}
	for s := absent; s <= notOwned; s++ {
		got := [5]action{actionFor(s, AwaitChange, true), actionFor(s, Retry, true), actionFor(s, Reinstall, true), actionFor(s, Reinstall, false), actionFor(s, Abort, true)}
		if want, listed := table[s]; !listed || got != want {
			t.Errorf("state %d: got steps %v, want %v", s, got, want)
		}
		for _, policy := range []FailurePolicy{AwaitChange, Retry, Abort} {
			if actionFor(s, policy, false) != actionFor(s, policy, true) {
				t.Errorf("state %d: policy %d depends on whether the release ever deployed", s, policy)
			}
		}
	}
}

func historyOf(first int, statuses ...helm.Status) *history {
	h := &history{}
	for n, status := range statuses {
		release := &helm.Release{Name: "web", Version: first + n, Info: &helm.Info{Status: status}}
		h.records = append(h.records, &record{payload: payload{Release: release}, key: recordKey("web", first+n), stored: status})
	}
	return h
}

func TestOnlyAReleaseThatNeverDeployedMayBeReinstalled(t *testing.T) {
	fresh := historyOf(7, helm.StatusFailed)
	fresh.latest().Stamp = &stamp{Fresh: true}
	for name, c := range map[string]struct {
		history *history
		want    bool
	}{
		"no record":                  {historyOf(1), false},
		"failed installs":            {historyOf(1, helm.StatusFailed, helm.StatusFailed), false},
		"trimmed, with our word":     {fresh, false},
		"uninstalled":                {historyOf(1, helm.StatusSuperseded, helm.StatusUninstalled), false},
		"failed upgrade":             {historyOf(1, helm.StatusDeployed, helm.StatusFailed), true},
		"upgrade cut off at its end": {historyOf(1, helm.StatusSuperseded, helm.StatusPendingUpgrade), true},
		"trimmed by some other Helm": {historyOf(7, helm.StatusFailed), true},
	} {
		if got := c.history.everDeployed(); got != c.want {
			t.Errorf("%s: everDeployed is %t", name, got)
		}
	}
}

func TestRetryKeepsItsNumberWhenHistoryHasAGap(t *testing.T) {
	h := historyOf(1, helm.StatusDeployed, helm.StatusFailed, helm.StatusFailed)
	h.records = []*record{h.records[0], h.records[2]}
	shown, err := (&helmDriver{history: h, redo: h.latest()}).Query(nil)
	if err != nil || len(shown) != 2 || shown[1].Version != 2 || shown[1].Info.Status != helm.StatusFailed || h.latest().Version != 3 {
		t.Errorf("Helm is shown %+v, %v", shown, err)
	}
}

func TestBackoff(t *testing.T) {
	passing, lasting := errors.New("x"), fault.Permanent("x")
	for name, c := range map[string]struct {
		tried       attempt
		policy      FailurePolicy
		err         error
		first, last time.Duration
	}{
		"may pass":             {attempt{recorded: true}, AwaitChange, passing, fastRetry.First, fastRetry.Max},
		"cost no revision":     {attempt{}, AwaitChange, lasting, fastRetry.First, fastRetry.Max},
		"lasts":                {attempt{recorded: true}, AwaitChange, lasting, 0, 0},
		"lasts, under retry":   {attempt{recorded: true}, Retry, lasting, slowRetry.First, slowRetry.Max},
		"may pass, but undone": {attempt{undone: true}, AwaitChange, passing, slowRetry.First, slowRetry.Max},
	} {
		var b backoff
		first := fault.Delay(b.note("key", "", c.policy, c.tried, c.err))
		var last time.Duration
		for range 100 {
			last = fault.Delay(b.note("key", "", c.policy, c.tried, c.err))
		}
		if first != c.first || last != c.last {
			t.Errorf("%s: the delays go from %s to %s", name, first, last)
		}
		if b.pending("key") == nil || b.pending("other") != nil {
			t.Errorf("%s: the pause must hold the same inputs, and no others", name)
		}
	}
}
