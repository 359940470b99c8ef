package target

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// NewRollbackResolver returns a Resolver for an earlier spec that also deploys wherever the present one does, so that
// a rollback removes nothing. A cluster that only the present spec targets gets the earlier options through its
// present targets, and those that are new keep their own.
func NewRollbackResolver(earlier, present *fleet.BundleSpec) *Resolver {
	mixed := *earlier
	mixed.Targets, mixed.TargetRestrictions = slices.Clone(present.Targets), present.TargetRestrictions
	mixed.TargetCustomizationMode = present.TargetCustomizationMode
	for i, t := range present.Targets {
		if before := earlierTarget(t, earlier.Targets, present.Targets); before != nil {
			mixed.Targets[i].BundleDeploymentOptions = before.BundleDeploymentOptions
		}
	}
	r := NewResolver(earlier)
	r.otherwise = NewResolver(&mixed)
	return r
}

// earlierTarget finds what a target was. Names that are not given follow the position, so the matcher counts first.
func earlierTarget(t fleet.BundleTarget, earlier, present []fleet.BundleTarget) *fleet.BundleTarget {
	matchesLike := func(t fleet.BundleTarget) func(fleet.BundleTarget) bool {
		return func(other fleet.BundleTarget) bool {
			return equality.Semantic.DeepEqual(t.ClusterMatcher, other.ClusterMatcher)
		}
	}
	for _, is := range []func(fleet.BundleTarget) bool{
		func(old fleet.BundleTarget) bool { return old.Name == t.Name && matchesLike(t)(old) },
		matchesLike(t),
		func(old fleet.BundleTarget) bool {
			return old.Name == t.Name && !slices.ContainsFunc(present, matchesLike(old))
		},
	} {
		if i := slices.IndexFunc(earlier, is); i >= 0 {
			return &earlier[i]
		}
	}
	return nil
}
