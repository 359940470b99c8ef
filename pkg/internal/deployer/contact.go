package deployer

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Contact is what a deployer knows of its cluster as a whole.
type Contact struct {
	// Probed is false until the cluster has answered, or failed to, for the first time.
	Probed bool
	// Unreachable and Held say why nothing is done, if that is so.
	Unreachable, Held string
	// Leftovers lists what another installation, or an earlier Cluster, has left there.
	Leftovers string
	// Swept is false until Leftovers is known.
	Swept bool
	// ClusterUID says which cluster the deployer has accepted as its own, once it has.
	ClusterUID string
	// Replaced says that the connection is to a cluster that is gone, and that the deployer needs a new one.
	Replaced bool
}

// contactState holds the Contact, and whether deployments may be acted on.
type contactState struct {
	changed func()
	// working is written only by checkContact.
	working atomic.Bool

	mu      sync.Mutex
	contact Contact
}

func (s *contactState) get() Contact {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.contact
}

// update runs edit under the lock, and reports a change of the Contact.
func (s *contactState) update(edit func(*Contact)) {
	s.mu.Lock()
	before := s.contact
	edit(&s.contact)
	changed := s.contact != before
	s.mu.Unlock()
	if changed {
		s.changed()
	}
}

func (d *Deployer) Contact() Contact { return d.contact.get() }

// CheckContact has the deployer find out again whether it may work. Call it when the Cluster's annotation
// fleet.AnnotationConfirmCluster has changed.
func (d *Deployer) CheckContact() { d.tasks.Add(checkContactTask) }

// checkContact starts or stops work, by whether the right cluster answers and nobody else is at work on it.
func (d *Deployer) checkContact(ctx context.Context) error {
	probed, unreachable := d.Connection.Reachable()
	if d.Connection.Replaced() {
		d.contact.working.Store(false)
		d.contact.update(func(c *Contact) { c.Replaced = true })
		return nil
	}
	if !probed {
		return nil
	}
	var found obstacle
	var retry error
	if unreachable == nil {
		found, retry = d.check.run(ctx)
		unreachable = retry
	}
	if ctx.Err() != nil {
		return nil
	}
	free := unreachable == nil && found.held == "" && !found.undecided
	if !free {
		d.contact.working.Store(false)
	}
	if found.undecided {
		return nil
	}
	d.contact.update(func(c *Contact) {
		c.Probed, c.Unreachable, c.Held = true, "", found.held
		switch {
		case unreachable != nil:
			c.Unreachable = unreachable.Error()
		case found.wrongCluster:
			// What the deployments report is of a cluster that cannot be reached.
			c.Unreachable = found.held
		case free:
			c.ClusterUID = d.Connection.ClusterUID()
		}
	})
	if !free || d.contact.working.Load() {
		return retry
	}

	if !d.copiesLoaded {
		if err := d.copies.Load(ctx); err != nil {
			return fmt.Errorf("reading the cluster's copies: %w", err)
		}
		d.copiesLoaded = true
	}
	d.contact.working.Store(true)
	d.tasks.Add(checkOwnersTask)
	d.requeue()
	return nil
}

// clusterCheck finds out whether the deployer may work on a cluster that answers. Only one check runs at a time.
type clusterCheck struct {
	*Options
	tasks   *work.Queue[task]
	contact *contactState
	copies  *copies.Watch
	// otherHolder follows another installation that holds this identity's Lease.
	otherHolder livenessCheck
	// reset holds the deployments whose status has been reset for a new cluster, as they were written.
	reset map[types.UID]*fleet.BundleDeployment
}

// obstacle is what stands in the way of work on a cluster that answers. The zero value is none.
type obstacle struct {
	held string
	// wrongCluster says that the cluster is not the one that the Cluster remembers.
	wrongCluster bool
	// undecided says that the holder of this identity's Lease has been asked whether it still runs.
	undecided bool
}

// run waits for the watches that all work depends on, and takes the Cluster's Lease if nothing stands in the way.
func (c *clusterCheck) run(ctx context.Context) (obstacle, error) {
	fleetLeases := c.Connection.FleetLeases()
	if err := fleetLeases.Wait(ctx); err != nil {
		return obstacle{}, err
	}
	if err := c.Connection.Releases.Watch(ctx, release.Secrets); err != nil {
		return obstacle{}, err
	}
	if err := c.copies.Wait(ctx); err != nil {
		return obstacle{}, err
	}
	movedFrom := c.movedFrom()
	if held, err := c.checkMove(ctx, movedFrom); held != "" || err != nil {
		return obstacle{held: held, wrongCluster: true}, err
	}
	if held := fleetLeases.Active(c.AgentNamespace()); held != "" {
		return obstacle{held: held}, nil
	}
	other, err := c.holdLease(ctx, movedFrom)
	switch {
	case err != nil:
		return obstacle{}, err
	case other != stopped:
		c.tasks.AddAfter(checkContactTask, readLeaseEvery)
		if other == undecided {
			return obstacle{undecided: true}, nil
		}
		return obstacle{held: fmt.Sprintf("another Drover installation that is still running serves this same Cluster, "+
			"as when a management cluster is restored beside its original: it renews Lease kube-system/%s. "+
			"Nothing is done here until it has stopped", leaseName(ScopeOf(c.Identity)))}, nil
	case movedFrom != "":
		return obstacle{}, c.resetStatuses(ctx)
	}
	return obstacle{}, nil
}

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
		if !bd.IsSuspended() {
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
