package release

import (
	"context"
	"slices"
)

// Handle is one owner's access to its release, and its memory between calls. It is not for concurrent use.
type Handle struct {
	// MayTake, if set, is asked before a release is taken from an owner of another scope. An error refuses that,
	// takeOwnership or not. With inherit, the release is adopted although its owner has another name.
	MayTake func(theirs Marks, ownerName string) (inherit bool, err error)

	engine       *Engine
	owner        Owner
	subscription *subscription
	backoff      backoff
	verifyRetry  verifyRetry

	// held is the release that was last seen to be the owner's.
	held Ref
	// uninstalled is the release that the handle has last uninstalled by its records.
	uninstalled Ref
	// left holds the undeclared releases that were reported as having no valid signature.
	left []Ref
}

// Open returns a handle for an owner. changed, which must not block or call the engine,
// is called when someone else changes the records of a release that the handle has asked about.
func (e *Engine) Open(owner Owner, changed func()) *Handle {
	return &Handle{
		engine: e, owner: owner,
		subscription: e.index.subscribe(owner.Marks(), changed),
		verifyRetry:  verifyRetry{wake: changed},
	}
}

// Close ends the notifications. It removes nothing.
func (h *Handle) Close() {
	h.verifyRetry.stop()
	h.subscription.close()
}

// relatives lists the other releases that are known to be the owner's, or of the owners that it succeeds.
// One that it has only asked about may be anyone's.
func (h *Handle) relatives(d *Desired) []Ref {
	refs := append(h.engine.index.ownedBy(h.owner.Marks()), h.held)
	for _, old := range d.Succeeds {
		refs = append(refs, h.engine.index.ownedBy(old.Marks())...)
	}
	return slices.DeleteFunc(slices.Compact(refs), func(ref Ref) bool { return ref == d.Ref || ref == Ref{} })
}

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
		if _, refused := h.claim(d, latest.revision()); refused == nil {
			latest.setOwner(h.owner)
			if err := op.history.save(latest); err != nil {
				return nil, err
			}
			h.held = d.Ref
		}
	}
	return summarizeWithObjects(op.history, op.resolver)
}
