package release

import "context"

// Ensure makes the release as desired, then removes what the owner had under another name.
// While the release is in sync it makes no request.
//
// An error that is permanent says that these inputs were tried and failed. If it
// also has a fault.Delay, call again after that: the cluster may have changed.
func (h *Handle) Ensure(ctx context.Context, d Desired) (Result, error) {
	result := Result{Ref: d.Ref}
	want, err := d.digests()
	if err := firstError(d.validate(), err); err != nil {
		return result, err
	}
	if d.Driver == ConfigMaps {
		// The name may be taken under the usual driver.
		if err := h.engine.Watch(ctx, Secrets); err != nil {
			return result, err
		}
	}
	if d.Atomic && d.Test && d.MaxHistory == 1 {
		// A failed test is undone by the revision before.
		d.MaxHistory = 2
	}
	d.Removal.User = d.User
	h.subscription.declare(d.Ref)
	h.uninstalled = Ref{}

	err = h.subscription.withLock(ctx, d.Ref, func(cached *summary) (*summary, bool, error) {
		after, wrote, err := h.reconcile(ctx, &d, want, cached, &result)
		if after.isMarked(h.owner.Marks()) {
			after.describe(&result)
			h.held = d.Ref
		}
		return after, wrote, err
	})
	if err == nil && !d.verifyOnly {
		err = result.testFailure(&d, want)
	}
	if err != nil || d.verifyOnly {
		return result, d.Secrets.OwnError(err)
	}
	err = h.removeOthers(ctx, d, &result)
	return result, err
}

// Verify signs the record of a release that is in sync, after checking it against d. It deploys nothing.
func (h *Handle) Verify(ctx context.Context, d Desired) (Result, error) {
	d.verifyOnly = true
	return h.Ensure(ctx, d)
}

// reconcile answers from the cached summary if it can. Otherwise it reads the records and acts on them, and adds to
// result what it has written. It returns the summary afterwards, which is nil if that is in doubt.
func (h *Handle) reconcile(
	ctx context.Context, d *Desired, want digests, cached *summary, result *Result,
) (_ *summary, wrote bool, _ error) {
	if cached != nil {
		switch next := h.decide(d, want, cached); {
		case next.action == actionReport && !next.trim:
			return cached, false, next.reason
		case next.action == actionTidy && isTidy(d, h.owner, cached, &h.verifyRetry):
			return cached, false, nil
		}
		if err := h.backoff.pending(want.key); err != nil {
			return cached, false, err
		}
	}

	op, err := h.engine.openRelease(ctx, h.owner, d)
	if err != nil {
		return nil, false, err
	}
	op.relatives = h.relatives(d)
	read := len(op.history.seen)
	// A change to the records ends the back-off, as when someone has removed what was in the way. An event does not
	// prove a change: it may arrive late from a reinstall, which deletes a record and makes it again.
	if err = h.backoff.pending(want.key); err == nil || h.backoff.records != op.history.fingerprint() {
		err = h.act(op, want)
	}
	result.Written, result.Notices = op.journal.written, op.journal.notices
	wrote = len(op.history.seen) > read
	if op.history.writeErr != nil || ctx.Err() != nil {
		return nil, wrote, firstError(err, op.history.writeErr, ctx.Err())
	}
	after, summaryErr := summarizeWithObjects(op.history, op.resolver)
	return after, wrote, firstError(err, summaryErr)
}

// act takes the action that the release's state calls for, and starts a back-off if that fails.
func (h *Handle) act(op *operation, want digests) (err error) {
	d, next := op.desired, h.decide(op.desired, want, summarize(op.history))
	var tried attempt
	switch next.action {
	case actionReport:
		if next.trim {
			err = op.history.trim(d.MaxHistory)
		}
		return firstError(err, next.reason)
	case actionUnlock:
		if err = op.history.unlock(op.history.latest()); err == nil {
			return h.act(op, want)
		}
	case actionTidy:
		err = tidy(op, &h.verifyRetry)
	case actionUndo:
		tried, err = undo(op, attempt{})
	case actionTest:
		tried, err = runTests(op, want, attempt{})
	case actionAdopt, actionReinstall, actionDeploy:
		if err := checkFewerPatches(op); err != nil {
			return err
		}
		// A release may also be absent because Drover has undone a failed install, which leaves a back-off.
		uninstalledByOthers := next.state == absent && h.backoff.key == ""
		tampered := h.held == d.Ref && (next.state == deployedByOtherHelm || uninstalledByOthers)
		if tried, err = applyChart(op, want, next); err == nil && tried.recorded && tampered {
			op.journal.notice(ReasonRestored,
				"Deployed release %s again, after another Helm changed or uninstalled it", d.Ref)
		}
		if err == nil && d.isDueForTests(op.history.latest().revision(), want) {
			tried, err = runTests(op, want, tried)
		}
	}
	if tried.recorded && op.ctx.Err() == nil {
		err = firstError(err, op.history.trim(d.MaxHistory))
	}
	return h.backoff.note(want.key, op.history.fingerprint(), d.OnFailure, tried, err)
}

// applyChart takes one of the actions that need the chart. An adoption or a reinstall goes on as a deploy.
func applyChart(op *operation, want digests, next decision) (attempt, error) {
	d := op.desired
	// The chart comes first: without one, nothing is uninstalled either.
	chart, crds, err := d.loadChart(op.ctx)
	if err != nil {
		return attempt{}, err
	}
	base := stamp{Inputs: want.inputs, Options: want.options, Removal: d.Removal, Patches: len(d.Patches)}
	if next.action == actionAdopt {
		if adopted, err := adoptIfSame(op, chart, base); err != nil || adopted {
			return attempt{}, err
		}
	}
	if next.adoption == AdoptIfSame {
		return attempt{}, errNotOurs(d.Ref)
	}
	if next.action == actionReinstall {
		if err := uninstallForReinstall(op); err != nil {
			return attempt{}, err
		}
	}
	if err := verifyRollbackTarget(op); err != nil {
		return attempt{}, err
	}
	return deploy(op, chart, crds, base)
}
