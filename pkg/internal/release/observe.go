package release

import "context"

// Observe returns what runs, and changes no object. It only takes over the record
// of the owner's release from another scope, so that a removal finds it.
func (h *Handle) Observe(ctx context.Context, ref Ref) (Result, error) {
	result, ours := Result{Ref: ref}, h.owner.Marks()
	h.subscription.declare(ref)
	err := h.subscription.withLock(ctx, ref, func(s *summary) (_ *summary, _ bool, err error) {
		// An adoption that was refused may be allowed by now, although the records have not changed.
		if s == nil || s.latest != nil && s.latest.marks.inOtherScope(ours) {
			if s, err = h.readAndClaim(ctx, &Desired{Ref: ref}); err != nil {
				return nil, false, err
			}
		}
		if s.latest != nil && (s.latest.marks == ours || s.latest.marks.Owner == "") {
			s.describe(&result)
		}
		return s, false, nil
	})
	return result, err
}

func (h *Handle) readAndClaim(ctx context.Context, d *Desired) (*summary, error) {
	op, err := h.engine.openRelease(ctx, h.owner, d)
	if err != nil {
		return nil, err
	}
	if latest := op.history.latest(); latest != nil && latest.marks().inOtherScope(h.owner.Marks()) {
		if _, refused := h.claimant().claim(d, latest.revision()); refused == nil {
			latest.setOwner(h.owner)
			if err := op.history.save(latest); err != nil {
				return nil, err
			}
			h.held = d.Ref
		}
	}
	return summarizeWithObjects(op.history, op.resolver)
}
