package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// RegisterFollower adds all that a replica does while another leads: it runs the deployers of its slices, and reports
// on their clusters as an agent would. Its caches hold everything, since a deployer also asks about other Clusters.
// options.Replica has to be set.
func RegisterFollower(ctx context.Context, m *clients.Management, options Options) error {
	d := newDeployers(ctx, m, options)
	queue := work.New(ctx, m.QueueOptions("clusters", workers), d.follow)
	d.follows, d.enqueue = true, queue.Add
	return errors.Join(d.watch(ctx), m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
		queue.Add(keyOf(clients.Either(old, now)))
	}))
}

// follow is a follower's reconcile of one Cluster.
func (d *deployers) follow(ctx context.Context, key cache.ObjectName) error {
	cluster := d.Clusters.Cached(key.Namespace, key.Name)
	if cluster == nil || !IsPushed(cluster) || cluster.Identity() == "" {
		d.stop(naming.ClusterNamespace(key.Namespace, key.Name))
		return nil
	}
	if !d.serves(cluster) {
		return nil
	}
	installation, err := d.installation(ctx)
	if err != nil {
		return err
	}
	contact := d.run(cluster, installation+followerSuffix)
	report := reportOf(contact, cluster.Status.Push)
	if !contact.Probed || cluster.Status.Push != nil && *cluster.Status.Push == report {
		return nil
	}
	// Strings always encode.
	value, _ := json.Marshal(report)
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status/push","value":%s}]`,
		cluster.UID, value)
	_, err = d.Clusters.Patch(key.Namespace, key.Name, types.JSONPatchType, patch, "status")
	return err
}

// reportOf keeps the stored leftovers until they have been looked for again, so that a takeover writes nothing.
func reportOf(contact deployer.Contact, stored *fleet.PushStatus) fleet.PushStatus {
	report := *cmp.Or(stored, &fleet.PushStatus{})
	report.ClusterUID = contact.ClusterUID
	report.Unreachable = status.Clip(contact.Unreachable, status.MaxMessage)
	report.Held = status.Clip(contact.Held, status.MaxMessage)
	if contact.Swept {
		report.Leftovers, report.Swept = status.Clip(contact.Leftovers, status.MaxMessage), true
	}
	return report
}

// reportedContact is what another replica has found. Without a report, the cluster has not been probed.
func reportedContact(report *fleet.PushStatus) deployer.Contact {
	if report == nil {
		return deployer.Contact{}
	}
	return deployer.Contact{
		Probed: true, ClusterUID: report.ClusterUID, Unreachable: report.Unreachable, Held: report.Held,
		Leftovers: report.Leftovers, Swept: report.Swept,
	}
}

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
