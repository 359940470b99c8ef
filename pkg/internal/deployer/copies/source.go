package copies

import (
	"slices"

	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// source says which source the copy is to have. It keeps the one that it has until all who run on that ask for the
// same other one, and that is staged. So an edit leaves no gap, and a clash never changes what somebody has been given.
func (d destination) source(inbox Inbox) desired.CopySource {
	present := d.presentSource()
	candidates := slices.DeleteFunc(slices.Clone(d.claimants), func(c claimant) bool { return c.deployment == nobody })
	if present.Name != "" && d.mustKeep(present) {
		return present
	}
	users := slices.DeleteFunc(slices.Clone(candidates), func(c claimant) bool { return !c.uses(present) })
	if len(users) > 0 {
		if slices.ContainsFunc(users, func(c claimant) bool { return c.wanted != users[0].wanted }) {
			return present
		}
		candidates = users
	}
	for _, c := range candidates {
		if c.wanted == present || canDeliver(inbox, c.claimedCopy) {
			return c.wanted
		}
	}
	if present.Name == "" && len(candidates) > 0 {
		return candidates[0].wanted
	}
	return present
}

// presentSource returns the source that the copy has, or had before someone deleted it, or the zero value.
func (d destination) presentSource() desired.CopySource {
	if d.live != nil && desired.SourceOfCopy(d.live).Name != "" {
		return desired.SourceOfCopy(d.live)
	}
	for _, c := range slices.Backward(d.claimants) {
		if c.uid != "" {
			return c.delivered
		}
	}
	return desired.CopySource{}
}

// mustKeep reports whether the live copy may be in use by objects that no deployment speaks for any more.
func (d destination) mustKeep(present desired.CopySource) bool {
	isGone := func(keeper string) bool {
		return !slices.ContainsFunc(d.claimants, func(c claimant) bool {
			return c.deployment == keeper && c.wanted.Namespace == present.Namespace
		})
	}
	return d.isUnaccounted() || slices.ContainsFunc(keepersOf(d.live), isGone)
}

// canDeliver reports whether the wanted source is staged.
// One that is withdrawn is good only where it has been delivered.
func canDeliver(inbox Inbox, c claimedCopy) bool {
	staged := stagedCopy(inbox, c.wanted)
	return staged != nil && (!desired.IsWithdrawnCopy(staged) || c.delivered == c.wanted)
}

// hasNameOf reports whether the copy would be a source itself, if this is the management cluster.
func (d destination) hasNameOf(source desired.CopySource) bool {
	return source.Namespace == d.namespace && source.Name == d.Name
}

// wasSource reports whether found may be a source that has stood in for its own copy, and would now be overwritten
// with another.
func (d destination) wasSource(found applyset.Object, next desired.CopySource) bool {
	return !d.hasNameOf(next) && slices.ContainsFunc(d.claimants, func(c claimant) bool {
		return c.uid == found.GetUID() && d.hasNameOf(c.delivered)
	})
}
