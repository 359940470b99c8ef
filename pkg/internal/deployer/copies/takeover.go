package copies

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// ForeignCopy describes a copy that was delivered under another identity, and is in the way of one of ours.
type ForeignCopy struct {
	Identity string
	// MadeForUs says that it was delivered for a deployment whose name this Cluster has.
	MadeForUs bool
	// SameSource says that its source has the namespace and name of ours.
	SameSource bool
	// TakeOwnership says that a deployment which lists it has that option.
	TakeOwnership bool
}

// mayAdopt decides about an object that has a copy's name, is not in the set, and is not the source.
func mayAdopt(options *Options, found, wanted applyset.Object, holders []claimant, last outcome) bool {
	takeOwnership := slices.ContainsFunc(holders, func(c claimant) bool { return c.takeOwnership })
	if applyset.IsClone(found) {
		// Its labels and annotations are another object's, and say nothing about itself.
		return takeOwnership
	}
	madeForUs := slices.ContainsFunc(append(keepersOf(found), found.GetLabels()[fleet.LabelFleetCopy]), options.HasDeployment)
	if other, inSet := applyset.SetOf(found); inSet && inAnySet(found) && identityOf(other) != options.Identity {
		// Taking a copy from a running deployer, or taking it back, would make the two overwrite each other for ever.
		if other.Purpose != purpose || options.Watch.isServed(identityOf(other)) || last.everHeld {
			return false
		}
		return options.MayTake(ForeignCopy{
			Identity: identityOf(other), MadeForUs: madeForUs,
			SameSource: sourceOf(found) == sourceOf(wanted), TakeOwnership: takeOwnership,
		})
	}
	if secret, ok := found.(*corev1.Secret); ok && secret.Type == desired.SecretTypeHelmRelease {
		return false
	}
	// A copy whose labels someone has stripped is still known by its UID.
	return takeOwnership || madeForUs || slices.ContainsFunc(holders, func(c claimant) bool { return c.uid == found.GetUID() })
}
