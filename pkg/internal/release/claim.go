package release

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// claim decides whether the owner may act on a release, by its latest revision, and makes no request.
// With AdoptNever it also says why the owner may not have the release.
func (h *Handle) claim(d *Desired, latest *revision) (Adoption, error) {
	ours, theirs := h.owner.Marks(), latest.marks
	holder := cmp.Or(latest.ownerName, unnamedOwner)
	switch {
	case theirs == ours:
		return AdoptAlways, nil
	case theirs.Owner == "":
		adoption := AdoptNever
		if d.Adopt != nil {
			adoption = d.Adopt(latest.unmanaged)
		}
		if d.TakeOwnership {
			adoption = AdoptAlways
		}
		if adoption == AdoptNever {
			return adoption, errNotOurs(d.Ref)
		}
		return adoption, nil
	case slices.ContainsFunc(d.Succeeds, func(old Owner) bool { return old.Marks() == theirs }):
		return AdoptAlways, nil
	case theirs.Scope == ours.Scope || !theirs.OfKind(h.owner.Kind) || h.engine.index.isOpen(theirs):
		return AdoptNever, errAlreadyOwned(d.Ref, holder)
	case h.held == d.Ref:
		// Taking it back would only make two installations take turns.
		return AdoptNever, errNameTaken(d.Ref,
			"was taken over by another Drover installation or Cluster, for %s: remove it from one of the two", holder)
	}
	var inherit bool
	if h.MayTake != nil {
		var err error
		if inherit, err = h.MayTake(theirs, latest.ownerName); err != nil {
			return AdoptNever, blockedError{err, d.Ref}
		}
	}
	if theirs.Owner == ours.Owner || d.TakeOwnership || inherit {
		return AdoptAlways, nil
	}
	return AdoptNever, errNameTaken(d.Ref, "belongs to %s of another Drover installation or an earlier Cluster: "+
		"choose another release name, or set takeOwnership to adopt it", holder)
}

// checkNoOtherOwner refuses a release whose name someone else holds under the other driver.
func checkNoOtherOwner(ref Ref, owner Owner, holder Marks, holderName string) error {
	if holder.Owner == "" || holder == owner.Marks() {
		return nil
	}
	return errAlreadyOwned(ref, cmp.Or(holderName, unnamedOwner))
}

// unnamedOwner stands for an owner whose name another Helm has dropped from the record.
const unnamedOwner = "another object"

// errNameTaken says that a release is someone else's. The format continues after the release's name.
func errNameTaken(ref Ref, format string, args ...any) error {
	return blockedError{error: fault.Waiting("release %s %s", ref, fmt.Sprintf(format, args...)), by: ref}
}

func errAlreadyOwned(ref Ref, holder string) error {
	return errNameTaken(ref, "already belongs to %s: give one of them another release name or namespace", holder)
}

func errNotOurs(ref Ref) error {
	return errNameTaken(ref, "exists and was not installed for this object: "+
		"uninstall it, choose another release name, or set takeOwnership to adopt it")
}
