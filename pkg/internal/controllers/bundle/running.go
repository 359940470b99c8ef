package bundle

import (
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// wantedID is the revision that the cluster is to have, and is empty if there is none.
func (p *placement) wantedID() string {
	if p.want == nil || p.want.Err != nil {
		return ""
	}
	return p.want.Revision.ID
}

// runningOn says what a cluster has of the Bundle, whose deployment there is in the given state.
func runningOn(b *fleet.Bundle, p *placement, state fleet.BundleState) status.RunningOn {
	running := status.RunningOf(p.bd, p.wantedID(), b.Labels[fleet.LabelCommit])
	running.Behind = running.Behind || p.want != nil && p.want.Err != nil
	if state == fleet.WaitApplied && p.wantedID() != "" && !p.current() && status.Available(p.bd) {
		// The summary counts a change that is held back as Fleet does. Here it is told from one that is being applied.
		state = fleet.OutOfSync
	}
	name := strings.TrimPrefix(p.id(), b.Namespace+"/")
	return status.RunningOn{Running: running, State: state, Cluster: name}
}

// leavingClusters says what the clusters that are no longer targeted still have.
func leavingClusters(b *fleet.Bundle, placements []*placement) (leaving []status.RunningOn) {
	for _, p := range placements {
		if p.want == nil && p.bd != nil && !p.clusterGone() {
			on := runningOn(b, p, status.State(p.bd))
			on.Leaving, on.Behind = true, false
			leaving = append(leaving, on)
		}
	}
	return leaving
}
