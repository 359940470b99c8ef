package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Test runs the test hooks of a release that Ensure has left awaiting them. Call it once the objects are ready.
// It deploys nothing, and reports a failure as Ensure does from then on.
func (h *Handle) Test(ctx context.Context, d Desired) (Result, error) {
	d.testNow = true
	return h.Ensure(ctx, d)
}

// testRun says how far a revision's tests have come. It is in the record, as is each hook's own outcome, so that a
// restart neither forgets a result nor runs a test again.
type testRun struct {
	// Atomic is set if the tests are part of an atomic update. Tests that were asked for later undo nothing.
	Atomic bool `json:"atomic,omitempty"`
	// Options is the digest of those that the run began with, and is empty before that.
	Options string `json:"options,omitempty"`
	Failure string `json:"failure,omitempty"`
	// Done is set once the hooks' delete policies have been carried out too.
	Done bool `json:"done,omitempty"`
}

func (t testRun) passed() bool { return t.Done && t.Failure == "" }

// failedWith reports whether the run has failed, and no option has changed since.
func (t testRun) failedWith(want digests) bool {
	return t.Done && t.Failure != "" && t.Options == want.options
}

// isDueForTests reports whether the tests of a revision that is in sync run now. An atomic update has waited for its
// objects already, and is not over before its tests are.
func (d *Desired) isDueForTests(r *revision, want digests) bool {
	run := r.stamp.Tests
	return d.Test && r.hasTests && r.verified && !run.passed() && !run.failedWith(want) &&
		(d.testNow || d.Atomic && run.Atomic)
}

func isTest(hook *helm.Hook) bool { return slices.Contains(hook.Events, helm.HookTest) }

// testsOf returns a record's test hooks in Helm's order.
func testsOf(r *record) []*helm.Hook {
	tests := slices.DeleteFunc(slices.Clone(r.Hooks), func(hook *helm.Hook) bool { return !isTest(hook) })
	slices.SortStableFunc(tests, func(a, b *helm.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	return tests
}

// runTests does what "helm test" does, and goes on where an earlier call stopped, which Helm's action cannot.
// A test that fails is in the record, and is an error here only if the revision is undone for it.
func runTests(op *operation, want digests, tried attempt) (attempt, error) {
	d, r, start := op.desired, op.history.latest(), time.Now()
	tests, run := testsOf(r), &r.Stamp.Tests
	if run.Options == "" || run.Done {
		if err := beginTests(r, tests, want); err != nil {
			return tried, err
		}
	}
	for n := 0; n < len(tests) && run.Failure == ""; n++ {
		if err := runTest(op, r, tests[n]); err != nil {
			return tried, err
		}
	}
	if err := op.history.save(r); err != nil {
		return tried, err
	}
	if err := deleteTests(op, tests); err != nil {
		return tried, err
	}

	run.Done = true
	var failure error
	if run.Failure != "" {
		failure = fault.Permanent("%s", run.Failure)
	}
	op.engine.metrics.HelmOperation("test", start, failure)
	if failure != nil && d.Atomic && run.Atomic {
		return recordFailure(op, tried, r, failure)
	}
	err := op.history.save(r)
	if err == nil && failure == nil {
		op.journal.notice(ReasonTestsPassed, "The tests of release %s passed at revision %d", d.Ref, r.Version)
	}
	return tried, err
}

// beginTests starts a run. "helm test" drops the record's stamp, and its outcome counts as Drover's own would.
func beginTests(r *record, tests []*helm.Hook, want digests) error {
	byHand := r.Stamp.Adopted && !r.Stamp.Tests.Done
	r.Stamp.Tests = testRun{Atomic: r.Stamp.Tests.Atomic && !r.Stamp.Tests.Done, Options: want.options}
	for _, hook := range tests {
		last := hook.LastRun
		current := byHand && !last.StartedAt.Before(r.Info.LastDeployed)
		switch {
		case current && last.Phase == helm.HookPhaseRunning && time.Since(last.StartedAt.Time) < want.timeout:
			return fault.Waiting("waiting for helm test, which is running the hook %s %s", hook.Kind, hook.Name)
		case current && last.Phase == helm.HookPhaseFailed:
			r.Stamp.Tests.Failure = fmt.Sprintf("%s in helm test, at %s %s", testsFailed, hook.Kind, hook.Name)
		case !current || last.Phase != helm.HookPhaseSucceeded:
			hook.LastRun = helm.HookExecution{}
		}
	}
	return nil
}

const testsFailed = "the chart's tests failed"

// runTest runs one hook to its end, and notes its outcome in the record. An error means that it has none yet.
func runTest(op *operation, r *record, hook *helm.Hook) error {
	if hook.LastRun.Phase == helm.HookPhaseSucceeded {
		return nil
	}
	err := startAndAwait(op, r, hook)
	if err != nil && (!fault.IsPermanent(err) || op.ctx.Err() != nil) {
		return fmt.Errorf("running the chart's tests: %w", err)
	}
	hook.LastRun.Phase, hook.LastRun.CompletedAt = helm.HookPhaseSucceeded, helmtime.Now()
	if err != nil {
		hook.LastRun.Phase = helm.HookPhaseFailed
		r.Stamp.Tests.Failure = truncate(testsFailed+": "+op.desired.Secrets.OwnError(err).Error(), maxFailure)
	}
	return nil
}

func startAndAwait(op *operation, r *record, hook *helm.Hook) error {
	// What an earlier run left is deleted first, so an object that exists when it is to be created is this run's.
	runner := hookRunner{operation: op, resumed: true, testing: true}
	items, err := runner.parse(hook.Manifest)
	if err != nil {
		return err
	}
	if hook.LastRun.Phase != helm.HookPhaseRunning {
		replaces := len(hook.DeletePolicies) == 0 || slices.Contains(hook.DeletePolicies, helm.HookBeforeHookCreation)
		stale := slices.DeleteFunc(slices.Clone(items), func(i item) bool {
			return !replaces && RecreationOf(i.kind()) == RecreateNever
		})
		if err := runner.deleteAndAwait(stale); err != nil {
			return err
		}
		hook.LastRun = helm.HookExecution{StartedAt: helmtime.Now(), Phase: helm.HookPhaseRunning}
		if err := op.history.save(r); err != nil {
			return err
		}
	}
	err = op.objects.byKind(items, runner.create)
	for n := 0; n < len(items) && err == nil; n++ {
		err = runner.await(items[n])
	}
	return err
}

// deleteTests carries out the policies hook-succeeded and hook-failed.
func deleteTests(op *operation, tests []*helm.Hook) error {
	policies := map[helm.HookPhase]helm.HookDeletePolicy{
		helm.HookPhaseSucceeded: helm.HookSucceeded, helm.HookPhaseFailed: helm.HookFailed,
	}
	runner := hookRunner{operation: op, resumed: true}
	for _, hook := range slices.Backward(tests) {
		if !slices.Contains(hook.DeletePolicies, policies[hook.LastRun.Phase]) {
			continue
		}
		items, err := runner.parse(hook.Manifest)
		if err == nil {
			err = runner.deleteAndAwait(items)
		}
		// A hook that is not valid has failed already, and has made nothing.
		if err != nil && !fault.IsPermanent(err) {
			return fmt.Errorf("deleting the chart's tests: %w", err)
		}
	}
	return nil
}

// deleteAndAwait spares CRDs, as Helm does, since their objects would go with them.
func (h hookRunner) deleteAndAwait(hooks []item) error {
	return h.objects.forEach(hooks, func(hook item) error {
		if hook.kind() == kindCRD {
			return nil
		}
		if err := h.delete(hook); err != nil {
			return err
		}
		return h.awaitGone(hook)
	})
}

// ErrAwaitsTests says why a release whose objects are ready is not.
var ErrAwaitsTests = errors.New("waiting for the chart's tests")

// AwaitsTests reports whether d asks for tests that the running revision has not passed.
func (r Result) AwaitsTests(d Desired) bool {
	return d.Test && r.hasTests && (r.stamp == nil || !r.stamp.Tests.passed())
}

// testFailure returns the recorded failure of the running revision's tests, unless they are to run again.
func (r Result) testFailure(d *Desired, want digests) error {
	if !r.AwaitsTests(*d) || r.stamp == nil || !r.stamp.Tests.failedWith(want) {
		return nil
	}
	return fault.Permanent("%s", r.stamp.Tests.Failure)
}
