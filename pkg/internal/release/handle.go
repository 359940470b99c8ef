package release

import "slices"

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

func (h *Handle) claimant() claimant {
	return claimant{Owner: h.owner, held: h.held, mayTake: h.MayTake, index: h.engine.index}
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
