package cluster

import (
	"context"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
)

// followerSuffix ends the name under which a replica that does not lead holds Leases downstream. A leader of a version
// without slices then takes it for another installation, even on the same machine, and waits until it has stopped.
const followerSuffix = "-replica"

// isSliced reports whether a Cluster goes by its slice. The local one is always the leader's, whose HelmCharts are on
// the same cluster. That goes by its name, so that no edit moves it between replicas without a Lease.
func (d *deployers) isSliced(cluster *fleet.Cluster) bool {
	return d.options.Replica != nil && (cluster.Namespace != localNamespace || cluster.Name != localName)
}

// serves reports whether this replica is the one that pushes to a Cluster.
func (d *deployers) serves(cluster *fleet.Cluster) bool {
	if d.isSliced(cluster) {
		return d.options.Replica.Serves(cluster.Namespace, cluster.Name)
	}
	return !d.follows
}

// hold keeps a Cluster with this replica. It returns false if that has just lost it.
func (d *deployers) hold(cluster *fleet.Cluster) (replicas.Hold, bool) {
	if d.isSliced(cluster) {
		return d.options.Replica.Hold(cluster.Namespace, cluster.Name)
	}
	return replicas.Hold{Stop: context.Background(), Lease: context.Background(), Release: func() {}}, true
}

// contactElsewhere is what the leader knows of a Cluster that it does not push to itself.
func (d *deployers) contactElsewhere(cluster *fleet.Cluster) deployer.Contact {
	if d.options.Replica.Refused() {
		return unreachable("the server may not write the Leases drover-replica-* and drover-slice-*, " +
			"and pushes nothing without them: give it those rights, as its chart does")
	}
	return reportedContact(cluster.Status.Push)
}

// gateFor returns a deployer's gate, which also keeps new work from starting once its slice is to go.
func (d *deployers) gateFor(hold replicas.Hold) func(context.Context) {
	return func(ctx context.Context) {
		d.Gate(ctx)
		if hold.Stop.Err() != nil {
			<-ctx.Done()
		}
	}
}

// isSibling reports whether the holder of a Lease downstream is a replica of this server.
func (d *deployers) isSibling(holder string) bool {
	holder, own := strings.TrimSuffix(holder, followerSuffix), d.installationName.Load()
	return own != nil && holder == *own || d.options.Replica != nil && d.options.Replica.IsSibling(holder)
}

// takeSlices has the replica join the others, once the caches are filled.
func (d *deployers) takeSlices(ctx context.Context) {
	if d.options.Replica == nil {
		return
	}
	d.OnceSynced(ctx, func() {
		d.options.Replica.Serve(replicas.Pusher{Installation: d.installation, Changed: func() {
			for _, cluster := range d.Clusters.In("") {
				if IsPushed(cluster) {
					d.enqueue(keyOf(cluster))
				}
			}
		}})
	})
}
