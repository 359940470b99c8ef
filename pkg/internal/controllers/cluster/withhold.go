package cluster

import (
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// unmarkedRecheck is how soon a hold that no spec shows is looked at again, since no event may say when it ends.
const unmarkedRecheck = 2 * time.Second

// withheldSources returns the sources whose staged copies have to stay as they are, and whether to ask again soon.
//
// It is the deployer that keeps new content from a held release, since only it knows who shares a copy. So content is
// withheld here only from a deployer that may not know of the hold: it has yet to report on it, or is too old to.
func withheldSources(m *clients.Management, cluster *fleet.Cluster, deployments []*fleet.BundleDeployment) (
	withheld map[desired.CopySource]bool, recheck bool,
) {
	if IsPushed(cluster) {
		// Its deployer reads the same caches.
		return nil, false
	}
	withheld = map[desired.CopySource]bool{}
	for _, bd := range deployments {
		uses := desired.CopyUses(bd)
		if len(uses) == 0 || m.Holds.Of(bd) == nil ||
			knowsOfHold(bd) && cluster.Status.Agent.Format >= fleet.AgentFormatHolds {
			continue
		}
		recheck = recheck || bd.Spec.Hold == nil
		for _, use := range uses {
			withheld[use.Source] = true
		}
	}
	return withheld, recheck
}

// knowsOfHold reports whether a deployer has seen the spec's hold. It reports nothing on a deployment that is deleted.
func knowsOfHold(bd *fleet.BundleDeployment) bool {
	return bd.Spec.Hold != nil && (bd.Status.ObservedGeneration == bd.Generation || bd.DeletionTimestamp != nil)
}

// withholdingChanged reports whether a change of a deployment may change the result of withheldSources.
func withholdingChanged(old, now *fleet.BundleDeployment) bool {
	return old != nil && now != nil && len(desired.CopyUses(now)) > 0 &&
		((old.Spec.Hold == nil) != (now.Spec.Hold == nil) || knowsOfHold(old) != knowsOfHold(now))
}
