package release

import (
	"context"
	"errors"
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
	if validRef(d.Ref) == nil {
		h.subscription.declare(d.Ref)
		refs = append(refs, d.Ref)
	}
	for _, ref := range refs {
		d.Ref = ref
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

// removeOwn removes a release if it is the owner's. What the successors run on is handed to them.
func (h *Handle) removeOwn(ctx context.Context, d Desired, successors ...Ref) error {
	d.Options = Options{User: d.Removal.User, Timeout: d.Removal.Timeout}
	declared := h.subscription.declared[d.Ref] || d.Ref == d.Deployed
	err := h.remove(ctx, &d, declared, func(op *operation) (bool, error) {
		op.relatives = successors
		latest := op.history.latest()
		if len(successors) > 0 && latest.Stamp != nil && latest.Stamp.Removal.Keep {
			// The edit that moved the release may also have turned the option off.
			d.Removal.Keep = true
		}
		marks := latest.marks()
		return marks == h.owner.Marks() || marks.Owner == "" && d.Adopt != nil && d.Adopt(latest.unmanaged()) == AdoptAlways, nil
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
	return h.remove(ctx, &Desired{Ref: orphan.Ref}, false, func(op *operation) (bool, error) {
		latest := op.history.latest()
		if latest.marks() != orphan.Marks {
			return false, nil
		}
		return true, op.removeAs(latest.Stamp.Removal)
	})
}

// removeAs makes the operation that of the owner who stamped the release.
func (op *operation) removeAs(removal Removal) error {
	op.desired.Removal, op.desired.User, op.desired.Timeout = removal, removal.User, removal.Timeout
	caller, err := op.engine.connection.As(op.ctx, removal.User)
	if err != nil {
		return err
	}
	op.caller, op.objects = caller, newObjectClient(op.ctx, caller, op.desired.Secrets)
	return nil
}

func (h *Handle) remove(ctx context.Context, d *Desired, declared bool, ours func(*operation) (bool, error)) error {
	return h.subscription.withLock(ctx, d.Ref, func(*summary) (_ *summary, wrote bool, err error) {
		var left bool
		h.engine.index.withEntry(d.Ref, false, func(e *entry) { left = e.unverified && !declared })
		if !left {
			left, err = h.removeInTurn(ctx, d, declared, &wrote, ours)
		}
		if left {
			h.engine.index.withEntry(d.Ref, false, func(e *entry) { e.unverified = true })
			err = fault.Permanent("%w", UnverifiedError{d.Ref})
		}
		return nil, wrote, err
	})
}

func (h *Handle) removeInTurn(ctx context.Context, d *Desired, declared bool, wrote *bool, ours func(*operation) (bool, error)) (left bool, err error) {
	op, err := h.engine.newOperation(ctx, h.owner, d)
	if err != nil {
		return false, err
	}
	// Drover looks for itself: an account that may not even read here has installed nothing here.
	if op.history, err = h.engine.records.read(ctx, d.Ref); err != nil {
		// Anyone can make a record that cannot be read, and that must not hold up the owner whom it names.
		return !declared && errors.As(err, new(unreadableError)), err
	}
	latest := op.history.latest()
	switch {
	case latest == nil:
		return !declared && op.history.misnamed, nil
	case !declared && !latest.verified:
		return latest.marks().Owner != "", nil
	}
	if doomed, err := ours(op); err != nil || !doomed {
		return false, err
	}
	if latest.Stamp == nil && (latest.stored.IsPending() || latest.stored == helm.StatusUninstalling) {
		if err := busyError(d.Ref, latest.revision(), DefaultTimeout); err != nil {
			return false, err
		}
	}
	if !d.Removal.Keep {
		if err := op.verifyDeleteHooks(latest); err != nil {
			return false, err
		}
	}
	op.history.core, *wrote = op.caller.Core, true
	if d.Removal.Keep {
		return false, op.abandon()
	}
	// Without the revision that ran, the records do not name all of the release's objects.
	whole := op.history.running() != nil || !op.history.everDeployed()
	if err = op.uninstall(nil); err == nil && whole {
		h.uninstalled = d.Ref
	}
	return false, err
}
