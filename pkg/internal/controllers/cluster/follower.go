package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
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
