package deployer

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// ReasonClusterReplaced is the reason of the Events that say that a Cluster now stands for another cluster.
const ReasonClusterReplaced = "ClusterReplaced"

// movedFrom returns the UID of the cluster that the Cluster remembers, if another has answered in its place.
func (c *clusterCheck) movedFrom() string {
	cluster, found := c.Inbox.Cluster(), c.Connection.ClusterUID()
	if cluster == nil || found == "" || found == cluster.Status.ClusterUID || found == c.contact.get().ClusterUID {
		return ""
	}
	return cluster.Status.ClusterUID
}

// checkMove says why the Cluster may not move to the cluster that has answered, and is empty if it may.
// A cluster without Drover's releases has been rebuilt. One with them is more likely someone else's.
func (c *clusterCheck) checkMove(ctx context.Context, from string) (held string, err error) {
	found, cluster := c.Connection.ClusterUID(), c.Inbox.Cluster()
	if from == "" || c.Local || cluster != nil && cluster.Annotations[fleet.AnnotationConfirmCluster] == found {
		return "", nil
	}
	releases, err := c.Connection.Releases.Releases(ctx, release.Secrets)
	if err != nil {
		return "", err
	}
	checked := map[string]bool{}
	for _, r := range releases {
		if checked[r.Marks.Scope] {
			continue
		}
		checked[r.Marks.Scope] = true
		lease, err := readLease(ctx, c.Connection.Leases, r.Marks.Scope)
		if err != nil {
			return "", err
		}
		// Clusters that shared the old cluster move one after the other, and one may deploy before it has noticed.
		owner := c.Inbox.ClusterWith(r.Marks.Scope)
		if lease != nil && lease.Annotations[annotationMovedFrom] == from ||
			lease == nil && owner != nil && owner.Status.ClusterUID == from {
			continue
		}
		return fmt.Sprintf("another cluster answers in this one's place (the UID of kube-system is %s, and was %s), "+
			"and it has Drover's releases, so nothing is done there. Check the kubeconfig and its address. "+
			"If the change is meant, run: kubectl annotate --overwrite -n %s clusters.fleet.cattle.io %s %s=%s",
			found, from, c.Cluster.Namespace, c.Cluster.Name, fleet.AnnotationConfirmCluster, found), nil
	}
	return "", nil
}

// resetStatuses takes back what the deployments report of the cluster that is gone, so that
// nothing is shown as Ready, or satisfies a dependency, before it has been deployed again.
func (c *clusterCheck) resetStatuses(ctx context.Context) error {
	const message = "the cluster has been rebuilt or replaced, so the release and its copies are deployed again"
	for _, bd := range c.Inbox.Deployments() {
		if bd.Status.AppliedDeploymentID == "" || c.reset[bd.UID] != nil {
			continue
		}
		next := bd.DeepCopy()
		s := &next.Status
		s.Ready, s.Resources, s.ResourceCounts = false, nil, fleet.ResourceCounts{}
		if !bd.Spec.Paused {
			s.AppliedDeploymentID, s.Copies = "", nil
			s.Notices = append(s.Notices, newNotice(ReasonClusterReplaced, message))
		}
		s.Display.State = string(status.State(next))
		status.SetCondition(&s.Conditions, fleet.Condition{
			Type: fleet.ConditionReady, Status: corev1.ConditionFalse, Message: s.Display.State,
			ObservedGeneration: bd.Generation,
		})
		written, err := c.Inbox.UpdateStatus(ctx, next)
		if err == nil {
			c.reset[bd.UID] = written
		} else if !apierrors.IsNotFound(err) {
			return fmt.Errorf("writing the status of deployment %s: %w", bd.Name, err)
		}
	}
	// Work must not resume before the inbox shows the new statuses.
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 10*time.Second, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(c.Inbox.Deployments(), func(bd *fleet.BundleDeployment) bool {
			return c.reset[bd.UID] != nil && applyset.Newer(c.reset[bd.UID], bd)
		}), nil
	})
}
