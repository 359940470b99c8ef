package release

import (
	"context"
	"errors"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/chartutil"
	helm "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Ensure makes the release as desired, then removes what the owner had under another name.
// While the release is in sync it makes no request.
//
// An error that is permanent says that these inputs were tried and failed. If it
// also has a fault.Delay, call again after that: the cluster may have changed.
func (h *Handle) Ensure(ctx context.Context, d Desired) (Result, error) {
	result := Result{Ref: d.Ref}
	inputs, err := d.trackedDigest()
	if err := firstError(validRef(d.Ref), err); err != nil {
		return result, err
	}
	if d.Driver == ConfigMaps {
		// The name may be taken under the usual driver.
		if err := h.engine.Watch(ctx, Secrets); err != nil {
			return result, err
		}
	}
	d.Removal.User = d.User
	h.subscription.declare(d.Ref)
	h.uninstalled = Ref{}
	want := digests{inputs: inputs, options: d.Options.digest(), lookups: d.lookupDigest, timeout: d.timeout()}

	err = h.subscription.withLock(ctx, d.Ref, func(cached *summary) (*summary, bool, error) {
		var wrote bool
		s, op, err := h.ensure(ctx, &d, want, cached, &wrote)
		if s.isMarked(h.owner.Marks()) {
			result, h.held = s.result(d.Ref), d.Ref
		}
		if op != nil {
			result.Written, result.Notices = op.written, op.notices
		}
		return s, wrote, err
	})
	if err != nil {
		return result, d.Secrets.OwnError(err)
	}
	if d.verifyOnly {
		return result, nil
	}
	err = h.removeOthers(ctx, d, &result)
	return result, err
}

func validRef(ref Ref) error {
	if chartutil.ValidateReleaseName(ref.Name) != nil {
		return fault.Permanent("%q cannot name a release: use at most 53 lower-case letters, digits, dashes and dots", ref.Name)
	}
	if problems := validation.IsDNS1123Label(ref.Namespace); len(problems) > 0 {
		return fault.Permanent("%q cannot name a namespace: %s", ref.Namespace, strings.Join(problems, "; "))
	}
	return nil
}

// decision is what to do about a release.
type decision struct {
	state    state
	action   step
	adoption Adoption
	// reason goes with the step report.
	reason error
}

func (h *Handle) decide(d *Desired, want digests, s *summary) decision {
	next := decision{state: stateOf(s.latest, want, time.Now()), adoption: AdoptAlways}
	if next.state != absent {
		next.adoption, next.reason = h.claimant().claim(d, s.latest)
		if next.adoption == AdoptIfSame && next.state != deployedByOtherHelm && next.state != lockedByOtherHelm {
			next.reason = errNotOurs(d.Ref)
		}
	}
	if next.state == absent || s.latest.marks != h.owner.Marks() {
		next.reason = firstError(next.reason, h.claimant().checkOtherDriver(d.Ref))
	}
	if next.reason != nil {
		next.state = notOwned
	}
	// Only a signed record is believed that the release never deployed, since that permits an uninstall.
	next.action = actionFor(next.state, d.OnFailure, s.everDeployed || s.latest != nil && !s.latest.verified)
	switch {
	case d.verifyOnly && next.action != actionTidy:
		next.action, next.reason = actionReport, nil
	case next.action != actionReport || next.state == notOwned:
	case next.state == lockedByOtherHelm:
		next.reason = firstError(busyError(d.Ref, s.latest, want.timeout), errors.New("the release has just timed out"))
	default:
		failure := "revision " + s.latest.status.String()
		if s.latest.stamp != nil && s.latest.stamp.Failure != "" {
			failure = s.latest.stamp.Failure
		}
		if d.OnFailure == Abort {
			failure += abortRemedy
		}
		next.reason = fault.Permanent("%s", failure)
	}
	return next
}

const abortRemedy = "; failurePolicy is abort, so nothing is done until the release is repaired with helm rollback or helm uninstall"

// busyError reports a revision that someone else's Helm works on, and is nil once that has timed out.
func busyError(ref Ref, latest *revision, timeout time.Duration) error {
	until := latest.touched.Add(timeout)
	if time.Now().After(until) {
		return nil
	}
	return fault.After(fault.Waiting("release %s is %s by another Helm, and is left alone until that ends or times out at %s",
		ref, latest.status, until.UTC().Format(time.RFC3339)), min(time.Until(until), time.Minute))
}

// settled reports whether a release that is in sync also has the right marks and history.
func (h *Handle) settled(d *Desired, s *summary) bool {
	return s.latest.marks == h.owner.Marks() && s.latest.stamp.Removal == d.Removal &&
		(s.latest.verified || h.verifyRetry.pending()) &&
		s.deployed == 1 && (d.MaxHistory <= 0 || s.revisions <= d.MaxHistory)
}

// untrimmed reports a failure that Drover was stopped before it had tidied up after. The failed revision and the running one always stay.
func untrimmed(d *Desired, next decision, s *summary) bool {
	return next.state == failedPermanently && d.MaxHistory > 0 && s.revisions > max(d.MaxHistory, 2)
}

// ensure returns what is known of the release afterwards, and the operation if there was one.
func (h *Handle) ensure(ctx context.Context, d *Desired, want digests, known *summary, wrote *bool) (*summary, *operation, error) {
	key := d.String() + want.inputs + want.options + want.lookups([]string{anyPath})
	if known != nil {
		switch next := h.decide(d, want, known); {
		case next.action == actionReport && !untrimmed(d, next, known):
			return known, nil, next.reason
		case next.action == actionTidy && h.settled(d, known):
			return known, nil, nil
		}
	}
	if err := h.backoff.pending(key); err != nil && known != nil {
		return known, nil, err
	}

	op, err := h.engine.openRelease(ctx, h.owner, d)
	if err != nil {
		return nil, nil, err
	}
	op.stamp = stamp{Inputs: want.inputs, Options: want.options, Removal: d.Removal}
	op.relatives = h.relatives(d)

	read := len(op.history.seen)
	// A change to the records lifts the pause, as when someone has removed what was in the way. An event
	// does not show one: it may be the late echo of a reinstall, which deletes a record and makes it again.
	if err = h.backoff.pending(key); err == nil || h.backoff.records != op.history.fingerprint() {
		var acted bool
		if acted, err = h.act(op, want); acted {
			err = h.backoff.note(key, op, err)
			h.backoff.records = op.history.fingerprint()
		}
	}
	*wrote = len(op.history.seen) > read
	if op.history.writeFailed || ctx.Err() != nil {
		return nil, op, firstError(err, op.driver.err, ctx.Err())
	}
	known, summaryErr := summarizeWithObjects(op.history, op)
	return known, op, firstError(err, summaryErr)
}

// act takes the step that the release's state calls for. It reports false if that was only to report.
func (h *Handle) act(op *operation, want digests) (acted bool, err error) {
	d, latest := op.desired, op.history.latest()
	s := summarize(op.history)
	next := h.decide(d, want, s)
	switch next.action {
	case actionReport:
		if untrimmed(d, next, s) {
			return false, firstError(op.history.trim(d.MaxHistory), next.reason)
		}
		return false, next.reason
	case actionUnlock:
		if err := op.unlock(latest); err != nil {
			return true, err
		}
		return h.act(op, want)
	case actionTidy:
		if !latest.verified {
			if err := h.verifyRunning(op, latest); err != nil {
				return true, err
			}
		}
		if s.latest.marks != h.owner.Marks() || latest.Stamp.Removal != d.Removal || latest.verified != s.latest.verified {
			latest.Stamp.Removal = d.Removal
			latest.setOwner(h.owner)
			if err := op.history.save(latest); err != nil {
				return true, err
			}
		}
		if err := op.supersede(); err != nil {
			return true, err
		}
		return true, op.history.trim(d.MaxHistory)
	case actionUndo:
		return true, op.tidyAfter(op.undo())
	}

	// The chart comes first: without one, nothing is uninstalled either.
	chart, crds, err := d.loadChart(op.ctx)
	if err != nil {
		return true, err
	}
	if next.action == actionAdopt {
		if adopted, err := op.adoptIfSame(chart); err != nil || adopted {
			return true, err
		}
	}
	switch {
	case next.adoption == AdoptIfSame:
		return true, errNotOurs(d.Ref)
	case next.action == actionReinstall:
		if err := op.makeWay(); err != nil {
			return true, err
		}
		latest = op.history.latest()
	}
	if err := op.verifyRollbackTarget(); err != nil {
		return true, err
	}
	tampered := h.held == d.Ref && (next.state == deployedByOtherHelm || next.state == absent && h.backoff.key == "")
	// An attempt with the same inputs takes the place of the last one, so that retries do not pile up.
	redo := latest != nil && latest.Stamp != nil && latest.Stamp.Inputs == want.inputs &&
		(latest.stored == helm.StatusFailed || latest.stored.IsPending())
	op.resuming = redo && latest.stored.IsPending() && latest.verified
	err = op.deploy(chart, crds, redo)
	if err == nil && tampered {
		op.notice(ReasonRestored, "Deployed release %s again, after another Helm changed or uninstalled it", d.Ref)
	}
	return true, op.tidyAfter(err)
}

// tidyAfter trims the history after an attempt, and returns how the attempt ended.
func (op *operation) tidyAfter(err error) error {
	if op.begun == nil || op.ctx.Err() != nil {
		return err
	}
	return firstError(err, op.history.trim(op.desired.MaxHistory))
}
