package deployer

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-io/drover/pkg/internal/release"
)

// sweepGrace gives a deployment that is about to be created again the time to appear.
const sweepGrace = 3 * time.Second

// An agent reports its Contact every HeartbeatEvery. After SilentAfter without a report, its cluster is unreachable.
const (
	HeartbeatEvery = 15 * time.Second
	SilentAfter    = 50 * time.Second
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
	// Replaced says that the site is, and that the deployer has to be started again on a new one.
	Replaced bool
}

// Contact returns the present state.
func (d *Deployer) Contact() Contact {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.contact
}

func (d *Deployer) editContact(edit func(*Contact)) {
	d.mu.Lock()
	before := d.contact
	edit(&d.contact)
	changed := d.contact != before
	d.mu.Unlock()
	if changed {
		d.OnContact()
	}
}

// CheckContact has the deployer find out again whether it may work. Call it when the Cluster's annotation
// fleet.AnnotationConfirmCluster has changed.
func (d *Deployer) CheckContact() { d.chores.Add(chore{do: checkContact}) }

// checkContact starts or stops work, by whether the right cluster answers and nobody else is at work on it.
func (d *Deployer) checkContact(ctx context.Context) error {
	probed, unreachable := d.Connection.Reachable()
	if d.Connection.Replaced() {
		d.editContact(func(c *Contact) { c.Replaced, d.working = true, false })
		return nil
	}
	if !probed {
		return nil
	}
	var found finding
	var retry error
	if unreachable == nil {
		found, retry = d.lookAround(ctx)
		unreachable = retry
	}
	if ctx.Err() != nil {
		return nil
	}
	var resumed bool
	d.editContact(func(c *Contact) {
		free := unreachable == nil && found.held == "" && !found.undecided
		d.working = d.working && free
		resumed = !d.working && free && !d.suspended
		if found.undecided {
			return
		}
		c.Probed, c.Unreachable, c.Held = true, "", found.held
		switch {
		case unreachable != nil:
			c.Unreachable = unreachable.Error()
		case found.wrongCluster:
			// What the deployments report is of a cluster that is out of sight.
			c.Unreachable = found.held
		case free:
			c.ClusterUID = d.Connection.ClusterUID()
		}
	})
	if !resumed {
		return retry
	}
	return d.resume(ctx)
}

// finding is what stands in the way of work on a cluster that answers.
type finding struct {
	held string
	// wrongCluster says that the cluster is not the one that the Cluster remembers.
	wrongCluster bool
	// undecided says that the holder of this identity's Lease has been asked whether it still runs.
	undecided bool
}

// lookAround waits for the watches that all work rests on, and takes the Cluster's Lease if nothing holds the cluster.
func (d *Deployer) lookAround(ctx context.Context) (finding, error) {
	leases := d.Connection.FleetLeases()
	// Credentials that may not read Leases can still deploy.
	if err := leases.Wait(ctx); err != nil && !apierrors.IsForbidden(err) {
		return finding{}, err
	}
	if err := d.Connection.Releases.Watch(ctx, release.Secrets); err != nil {
		return finding{}, err
	}
	if err := d.copies.delivered.Wait(ctx); err != nil {
		return finding{}, err
	}
	movedFrom := d.movedFrom()
	if held, err := d.checkMove(ctx, movedFrom); held != "" || err != nil {
		return finding{held: held, wrongCluster: true}, err
	}
	if held := leases.Active(d.AgentNamespace()); held != "" {
		return finding{held: held}, nil
	}
	rival, err := d.holdLease(ctx, movedFrom)
	switch {
	case err != nil:
		return finding{}, err
	case rival != stopped:
		d.chores.AddAfter(chore{do: checkContact}, readLeaseEvery)
		if rival == undecided {
			return finding{undecided: true}, nil
		}
		return finding{held: fmt.Sprintf("another Drover installation that is still running serves this same Cluster, as when a management cluster "+
			"is restored beside its original: it renews Lease kube-system/%s. Nothing is done here until it has stopped", leaseName(ScopeOf(d.Identity)))}, nil
	case movedFrom != "":
		return finding{}, d.resetStatuses(ctx)
	}
	return finding{}, nil
}

func (d *Deployer) resume(ctx context.Context) error {
	if !d.surveyed {
		if err := d.copies.survey(ctx); err != nil {
			return fmt.Errorf("taking stock of the cluster: %w", err)
		}
		d.surveyed = true
	}
	d.mu.Lock()
	d.working = !d.suspended
	d.mu.Unlock()
	d.chores.Add(chore{do: checkOwners})
	d.requeue()
	return nil
}

// requeue has every deployment and every copy looked at again.
func (d *Deployer) requeue() {
	d.mu.Lock()
	var names []string
	for name := range d.deployments {
		names = append(names, name)
	}
	d.mu.Unlock()

	for _, bd := range d.Inbox.Deployments() {
		names = append(names, bd.Name)
	}
	for _, name := range names {
		d.releases.Add(name)
	}
	for _, namespace := range d.copies.namespaces() {
		d.syncCopiesIn(namespace)
	}
	d.chores.AddAfter(chore{do: sweep}, sweepGrace)
}
