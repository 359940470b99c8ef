package deployer

import (
	"cmp"
	"context"
	"errors"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// checkObjects reports the readiness and the drift of the revision that runs, and corrects the drift if it may.
func checkObjects(
	ctx context.Context, state *deploymentState, report *report, want release.Desired, running release.Result, mayCorrect bool,
) error {
	report.setRelease(running)
	if running.Revision == 0 {
		return nil
	}
	spec := &report.bd.Spec
	rules := monitor.Rules{Secrets: want.Secrets}
	if spec.Options.Ignore != nil {
		rules.IgnoreConditions = spec.Options.Ignore.Conditions
	}
	if spec.Options.Diff != nil {
		rules.ComparePatches = spec.Options.Diff.ComparePatches
	}
	state.monitor.Recall(report.bd.Status.NonReadyStatus)
	objects, err := state.monitor.Check(ctx, running, rules)

	correction := cmp.Or(spec.CorrectDrift, spec.Options.CorrectDrift, &fleet.CorrectDrift{})
	if err == nil && mayCorrect && correction.Enabled && len(objects.Drifted) > 0 {
		if delay := state.corrections.reserve(time.Now()); delay > 0 {
			state.enqueueAfter(delay)
		} else {
			corrected, correctErr := state.release.Correct(ctx, want, objects.Drifted, correction.Force)
			state.addNotices(corrected.Notices...)
			running.Written = corrected.Written
			if objects, err = state.monitor.Check(ctx, running, rules); correctErr != nil {
				report.setObjects(objects, nil)
				report.setCondition(fleet.ConditionMonitored, correctErr)
				// Only the text is kept, so that the correction is retried whatever kind of error this is.
				return errors.New(correctErr.Error())
			}
		}
	}
	report.setObjects(objects, err)
	if objects.Recheck > 0 {
		state.enqueueAfter(objects.Recheck)
	}
	return err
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
