package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// Remove removes the owner's releases. The release at d.Ref also goes if no Drover owns it and d.Adopt
// says AdoptAlways. Of d, only those two, Deployed, Complete, ForceNamespace, Removal, Secrets and Waiting count.
func (h *Handle) Remove(ctx context.Context, d Desired) error {
	if err := h.engine.Watch(ctx, d.Driver); err != nil {
		return err
	}
	refs := h.subscription.others(d.Ref)
	if d.validate() == nil {
		h.subscription.declare(d.Ref)
		refs = append(refs, d.Ref)
	}
	for _, d.Ref = range refs {
		if err := h.removeOwn(ctx, d); errors.As(err, new(UnverifiedError)) {
			h.engine.connection.Log.Warn(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// removeOthers removes what the owner had under another name or namespace, now that d is deployed.
func (h *Handle) removeOthers(ctx context.Context, d Desired, result *Result) error {
	reported := h.left
	h.left = nil
	for _, ref := range h.subscription.others(d.Ref) {
		old := Desired{Ref: ref, Deployed: d.Deployed, Removal: d.Removal, Secrets: d.Secrets, Waiting: d.Waiting}
		old.Removal.DeleteCRDs, old.Complete = false, func() (Desired, error) { return d, nil }
		err := h.removeOwn(ctx, old, d.Ref)
		if left, unverified := errors.AsType[UnverifiedError](err); unverified {
			h.left, result.Left = append(h.left, ref), append(result.Left, left)
			if !slices.Contains(reported, ref) {
				result.Notices = append(result.Notices, Notice{Reason: ReasonUnverified, Message: left.Error()})
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// removeOwn removes a release if it is the owner's. What the successors run on is handed over to them.
func (h *Handle) removeOwn(ctx context.Context, d Desired, successors ...Ref) error {
	d.Options = d.Removal.options()
	declared := h.subscription.declared[d.Ref] || d.Ref == d.Deployed
	err := h.remove(ctx, &d, declared, func(op *operation, latest *record) (bool, error) {
		op.relatives = successors
		if len(successors) > 0 && latest.Stamp != nil && latest.Stamp.Removal.Keep {
			// The edit that moved the release may also have turned the option off.
			d.Removal.Keep = true
		}
		if latest.marks().Owner == "" {
			return d.Adopt != nil && d.Adopt(latest.unmanaged()) == AdoptAlways, nil
		}
		return latest.marks() == h.owner.Marks(), nil
	})
	if err == nil {
		h.subscription.unfollow(d.Ref)
	}
	return err
}

// Sweep removes a release whose owner is gone, in the way that its record says. It does nothing if the
// release has changed hands. Without a valid signature it does nothing either, and returns an UnverifiedError.
func (e *Engine) Sweep(ctx context.Context, orphan Found) error {
	h := e.Open(Owner{}, func() {})
	defer h.Close()
	d := &Desired{Ref: orphan.Ref}
	return h.remove(ctx, d, false, func(op *operation, latest *record) (bool, error) {
		if latest.marks() != orphan.Marks {
			return false, nil
		}
		d.Removal, d.Options = latest.Stamp.Removal, latest.Stamp.Removal.options()
		return true, op.objects.actAs(d.User)
	})
}

// removalCheck says by its latest record whether a release is to be removed, and may adjust the operation to the
// record. For a release that is not declared, it is asked only about a verified record.
type removalCheck func(op *operation, latest *record) (bool, error)

// remove removes a release under its lock, if check says so.
func (h *Handle) remove(ctx context.Context, d *Desired, declared bool, check removalCheck) error {
	index, errUnverified := h.engine.index, fault.Permanent("%w", UnverifiedError{d.Ref})
	return h.subscription.withLock(ctx, d.Ref, func(*summary) (_ *summary, wrote bool, _ error) {
		var unverified bool
		if index.withEntry(d.Ref, false, func(e *entry) { unverified = e.unverified }); unverified && !declared {
			return nil, false, errUnverified
		}
		op, err := h.engine.newOperation(ctx, h.owner, d)
		if err != nil {
			return nil, false, err
		}
		// Drover reads as itself: an account that may not even read here has installed nothing here.
		op.history, err = h.engine.records.read(ctx, d.Ref)
		if !declared && isUnproven(op.history, err) {
			index.withEntry(d.Ref, false, func(e *entry) { e.unverified = true })
			return nil, false, errUnverified
		}
		if err != nil {
			return nil, false, err
		}
		if due, err := prepareRemoval(op, declared, check); err != nil || !due {
			return nil, false, err
		}

		op.history.core = op.objects.caller.Core
		if d.Removal.Keep {
			return nil, true, deleteRecordsOnly(op)
		}
		// Without the revision that ran, the records do not name all of the release's objects.
		complete := op.history.running() != nil || !op.history.everDeployed()
		if err = uninstall(op, uninstallOptions{}); err == nil && complete {
			h.uninstalled = d.Ref
		}
		return nil, true, err
	})
}

// isUnproven reports whether a release's records name an owner without a valid signature. Anyone can make such a
// record, or one that cannot be read, and that must neither delete anything nor hold up the owner whom it names.
func isUnproven(h *history, readErr error) bool {
	if readErr != nil {
		return errors.As(readErr, new(unreadableError))
	}
	if latest := h.latest(); latest != nil {
		return !latest.verified && latest.marks().Owner != ""
	}
	return h.misnamed
}

// prepareRemoval reports whether the release is to be removed now, and makes its delete hooks safe to run.
func prepareRemoval(op *operation, declared bool, check removalCheck) (due bool, err error) {
	latest := op.history.latest()
	if latest == nil || !declared && !latest.verified {
		return false, nil
	}
	if due, err := check(op, latest); err != nil || !due {
		return false, err
	}
	if revision := latest.revision(); latest.Stamp == nil && revision.inProgress() {
		if err := checkNotLocked(op.desired.Ref, revision, DefaultTimeout); err != nil {
			return false, err
		}
	}
	if op.desired.Removal.Keep {
		return true, nil
	}
	return true, verifyDeleteHooks(op, latest)
}

// verifyDeleteHooks readies the unsigned record of a declared release for an uninstall. Its
// manifest needs no check, since only objects that have the release's marks are deleted.
func verifyDeleteHooks(op *operation, latest *record) error {
	// Where a signature was broken, a hook may also have been taken out.
	hasHooks := slices.ContainsFunc(latest.Hooks, isDeleteHook)
	if latest.verified || latest.stored == helm.StatusUninstalled || !hasHooks && !latest.wasSigned {
		return nil
	}
	if err := verifyAsDeclared(op, latest); err != nil && hasHooks {
		return fmt.Errorf("release %s has delete hooks in a record that Drover did not sign, "+
			"and checking them against the chart failed (%s): restore the chart and its values, "+
			"or review the hooks with helm get hooks and run helm uninstall", op.desired.Ref, err.Error())
	}
	return nil
}

// verifyAsDeclared verifies a record during a removal, whose Desired lacks the chart and the values.
func verifyAsDeclared(op *operation, r *record) error {
	if op.desired.Complete == nil {
		return errors.New("no chart is declared")
	}
	declared, err := op.desired.Complete()
	if err != nil {
		return err
	}
	declared.Ref, declared.User, declared.Removal = op.desired.Ref, op.desired.User, op.desired.Removal
	complete, err := op.engine.newOperation(op.ctx, op.owner, &declared)
	if err != nil {
		return err
	}
	complete.history = op.history
	_, err = verify(complete, r)
	for _, notice := range complete.journal.notices {
		op.engine.connection.Log.Warn(notice.Message)
	}
	return declared.Secrets.OwnError(err)
}
