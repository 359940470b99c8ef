package preview

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Hold returns the freeze or the Schedule that keeps the Bundle from writing to a cluster now, or nil.
// The Bundle need not be stored yet. What cannot be read is left to the Cluster's status.
func (b *Bundle) Hold(cluster *fleet.Cluster) *fleet.Hold {
	var release hold.Release
	release.Bundle, _ = live.Get[fleet.Bundle](b.p.View, b.Namespace, b.Name)
	if name := b.Labels[fleet.LabelHelmOp]; name != "" {
		release.HelmOp, _ = live.Get[fleet.HelmOp](b.p.View, b.Namespace, name)
	} else if name := b.Labels[fleet.LabelRepo]; name != "" {
		release.GitRepo, _ = live.Get[fleet.GitRepo](b.p.View, b.Namespace, name)
	}
	freeze := cmp.Or(release.Freeze(), hold.Freeze("Bundle", b.Bundle))
	groups, groupsErr := live.List[fleet.ClusterGroup](b.p.View, cluster.Namespace)
	schedules, schedulesErr := live.List[fleet.Schedule](b.p.View, cluster.Namespace)
	if errors.Join(groupsErr, schedulesErr) != nil {
		return cmp.Or(freeze, hold.Reported(cluster, time.Now()))
	}
	return hold.Workspace{Groups: groups, Schedules: schedules}.Of(cluster, time.Now()).With(freeze)
}

// Gates describes the soaks and approvals that a change has to pass before it reaches the cluster of a decision.
func (b *Bundle) Gates(d Decision) (gates []string) {
	if b.Spec.RolloutStrategy == nil || b.RolledBack {
		return nil
	}
	for i, partition := range b.Spec.RolloutStrategy.Partitions {
		name := cmp.Or(partition.Name, fmt.Sprintf("Partition %d", i))
		if partition.Approval {
			gates = append(gates, fmt.Sprintf("the approval of partition %q", name))
		}
		// Decide has reported a selector that cannot be read.
		if own, _ := target.Matches(partition.ClusterMatcher, d.Cluster, d.Groups); own {
			break
		}
		if soak, _ := fleet.Duration(partition.Soak).Parse(); soak > 0 {
			gates = append(gates, fmt.Sprintf("a soak of %s in partition %q", partition.Soak, name))
		}
	}
	return gates
}
