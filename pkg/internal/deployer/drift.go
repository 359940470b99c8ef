package deployer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// checkObjects reports the readiness and the drift of the revision that runs. It corrects the drift if it may,
// and restarts the workloads that are due.
func (r *reconciler) checkObjects(ctx context.Context, state *deploymentState, report *report, run *running) error {
	defer r.reportProgress(ctx, state, report, run)
	report.setRelease(run.Result)
	if run.Revision == 0 {
		return nil
	}
	spec := &report.bd.Spec
	rules := monitorRules(report.bd, run.want)
	// The monitor is given what was just written, so that it never reports the readiness from before.
	check := func(written []*unstructured.Unstructured) {
		run.Written = written
		run.objects, run.checkErr = state.monitor.Check(ctx, run.Result, rules)
	}
	state.monitor.Recall(report.bd.Status.NonReadyStatus)
	check(run.Written)

	var correctErr error
	correction := cmp.Or(spec.CorrectDrift, spec.Options.CorrectDrift, &fleet.CorrectDrift{})
	// A rollback that passes a hold is deployed, and nothing else is done.
	mayCorrect := run.attempted && run.err == nil && correction.Enabled && spec.Hold == nil
	if run.checkErr == nil && mayCorrect && len(run.objects.Drifted) > 0 {
		if delay := state.corrections.reserve(time.Now()); delay > 0 {
			state.enqueueAfter(delay)
		} else {
			var corrected release.Result
			corrected, correctErr = state.release.Correct(ctx, run.want, run.objects.Drifted, correction.Force)
			state.addNotices(slices.Concat(corrected.Notices, run.plan.Notices(corrected.Written))...)
			check(corrected.Written)
		}
	}
	if run.checkErr == nil && spec.Hold != nil {
		for _, workload := range run.plan.Due(run.objects.Workloads) {
			waiting := fleet.WaitingWrite{Write: fleet.WriteRestart, Object: workload, Hold: *spec.Hold}
			report.waiting = append(report.waiting, waiting)
		}
	} else if run.checkErr == nil {
		run.restarts = r.restartWorkloads(ctx, report.bd, state, run)
		if len(run.restarts.Written) > 0 {
			check(run.restarts.Written)
		}
	}

	report.setObjects(run.objects, run.checkErr)
	if report.status.Ready && run.AwaitsTests(run.want) {
		report.setAwaitsTests()
	}
	if run.objects.Recheck > 0 {
		state.enqueueAfter(run.objects.Recheck)
	}
	restartErr := errors.Join(run.plan.Invalid, run.restarts.Err())
	if err := errors.Join(correctErr, restartErr); err != nil {
		report.setCondition(fleet.ConditionMonitored, err)
		report.status.Ready = report.status.Ready && restartErr == nil
	}
	if err := errors.Join(correctErr, run.restarts.Err()); err != nil {
		// Only the text is kept, so that the write is retried whatever kind of error this is.
		return errors.New(err.Error())
	}
	return run.checkErr
}

func monitorRules(bd *fleet.BundleDeployment, want release.Desired) monitor.Rules {
	options, rules := &bd.Spec.Options, monitor.Rules{Readiness: want.Readiness, Secrets: want.Secrets}
	if options.Ignore != nil {
		rules.IgnoreConditions = options.Ignore.Conditions
	}
	if options.Diff != nil {
		rules.ComparePatches = options.Diff.ComparePatches
	}
	return rules
}

const (
	immediateCorrections = 5
	// resetCorrectionsAfter is how long a release has to go without a correction to get immediate ones again.
	resetCorrectionsAfter = 2 * time.Minute
)

var correctionBackoff = fault.Backoff{First: time.Second, Max: time.Minute}

// correctionLimiter slows down the corrections of drift that keeps coming back. Such drift is another controller's work,
// and the two would otherwise race.
type correctionLimiter struct {
	count int
	last  time.Time
}

// reserve counts a correction and returns zero, or returns how long the next one has to wait.
func (l *correctionLimiter) reserve(now time.Time) time.Duration {
	since := now.Sub(l.last)
	if since > resetCorrectionsAfter {
		l.count = 0
	}
	if l.count >= immediateCorrections {
		if delay := correctionBackoff.Delay(l.count - immediateCorrections); since < delay {
			return delay - since
		}
	}
	l.count, l.last = l.count+1, now
	return 0
}
