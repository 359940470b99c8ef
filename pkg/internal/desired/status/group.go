package status

import (
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// SameForGroup reports whether two versions of a Cluster add the same to the status of a ClusterGroup.
func SameForGroup(a, b *fleet.Cluster) bool {
	return a.Status.ResourceCounts == b.Status.ResourceCounts &&
		equality.Semantic.DeepEqual(a.Status.Summary, b.Status.Summary) &&
		equality.Semantic.DeepEqual(a.Status.Waits, b.Status.Waits) &&
		equality.Semantic.DeepEqual(
			Find(a.Status.Conditions, fleet.ConditionReady), Find(b.Status.Conditions, fleet.ConditionReady))
}
