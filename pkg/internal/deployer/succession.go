package deployer

import (
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/release"
)

// When a folder of a Git repository is moved, split or merged, its deployment is marked as retiring.
// The deployments that succeed it may then take over its objects and its release.

// predecessorsOf returns the owners of a Git repository's vanished or shrunken folders, whose objects may have moved to bd.
func (o *Options) predecessorsOf(bd *fleet.BundleDeployment) (owners []release.Owner) {
	if bd.Labels[fleet.LabelRepo] == "" {
		return nil
	}
	for _, other := range o.Inbox.Deployments() {
		if mayTakeFrom(other, bd) {
			owners = append(owners, o.ownerOf(other))
		}
	}
	return owners
}

// mayTakeFrom reports whether bd may take over donor's objects and release.
func mayTakeFrom(donor, bd *fleet.BundleDeployment) bool {
	if !isRetiring(donor) || !sameRepository(donor, bd) || donor.Spec.Hold != nil && !bd.IsRollingBack() {
		return false
	}
	if donor.Annotations[fleet.AnnotationRetiring] == "true" {
		return true
	}
	// A donor that stays never gives up the release that it is about to upgrade.
	return handsOverTo(donor, bd) && releaseRef(donor.Name, donor.Spec.StagedOptions) != releaseRef(bd.Name, bd.Spec.Options)
}

func sameRepository(a, b *fleet.BundleDeployment) bool {
	repo := a.Labels[fleet.LabelRepo]
	return repo != "" && repo == b.Labels[fleet.LabelRepo] && bundleOf(a).Namespace == bundleOf(b).Namespace
}

func isRetiring(bd *fleet.BundleDeployment) bool {
	return bd.Annotations[fleet.AnnotationRetiring] != ""
}

// handsOverTo reports whether donor is frozen until bd is deployed.
func handsOverTo(donor, bd *fleet.BundleDeployment) bool {
	return isRetiring(donor) && bundleOf(donor).Namespace == bundleOf(bd).Namespace &&
		strings.Contains(","+donor.Annotations[fleet.AnnotationSuccessors], ","+bundleOf(bd).Name+":")
}

// offerChanged reports whether others may now take from a deployment what they could not before.
func offerChanged(old, now *fleet.BundleDeployment) bool {
	if now == nil || !isRetiring(now) {
		return false
	}
	return old == nil || old.Generation != now.Generation ||
		old.Annotations[fleet.AnnotationRetiring] != now.Annotations[fleet.AnnotationRetiring] ||
		old.Annotations[fleet.AnnotationSuccessors] != now.Annotations[fleet.AnnotationSuccessors]
}
