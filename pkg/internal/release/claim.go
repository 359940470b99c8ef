package release

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// claimant decides whether an owner may act on a release. It makes no request.
type claimant struct {
	Owner
	// held is the release that was last seen to be the owner's.
	held    Ref
	mayTake func(theirs Marks, ownerName string) (inherit bool, err error)
	index   *index
}

// claim goes by the release's latest revision. With AdoptNever it also says why the owner may not have the release.
func (c claimant) claim(d *Desired, latest *revision) (Adoption, error) {
	ours, theirs := c.Marks(), latest.marks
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
	case theirs.Scope == ours.Scope || !theirs.OfKind(c.Kind) || c.index.isOpen(theirs):
		return AdoptNever, errAlreadyOwned(d.Ref, holder)
	case c.held == d.Ref:
		// Taking it back would only make two installations take turns.
		return AdoptNever, errNameTaken(d.Ref,
			"was taken over by another Drover installation or Cluster, for %s: remove it from one of the two", holder)
	}
	var inherit bool
	if c.mayTake != nil {
		var err error
		if inherit, err = c.mayTake(theirs, latest.ownerName); err != nil {
			return AdoptNever, blockedError{err, d.Ref}
		}
	}
	if theirs.Owner == ours.Owner || d.TakeOwnership || inherit {
		return AdoptAlways, nil
	}
	return AdoptNever, errNameTaken(d.Ref, "belongs to %s of another Drover installation or an earlier Cluster: "+
		"choose another release name, or set takeOwnership to adopt it", holder)
}

// checkOtherDriver refuses a release whose name someone else has under the other driver.
func (c claimant) checkOtherDriver(ref Ref) error {
	marks, name := c.index.ownerOf(ref.otherDriver())
	return checkNoOtherOwner(ref, c.Owner, marks, name)
}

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
