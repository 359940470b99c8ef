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

// checkContact starts or stops work, by whether the cluster answers and nobody else is at work on it.
func (d *Deployer) checkContact(ctx context.Context) error {
	probed, unreachable := d.Site.Reachable()
	if !probed {
		return nil
	}
	var held string
	var retry error
	if unreachable == nil {
		held, retry = d.lookAround(ctx)
		unreachable = retry
	}
	if ctx.Err() != nil {
		return nil
	}
	var resumed bool
	d.editContact(func(c *Contact) {
		c.Probed, c.Unreachable, c.Held = true, "", held
		if unreachable != nil {
			c.Unreachable = unreachable.Error()
		}
		d.working = d.working && unreachable == nil && held == ""
		resumed = !d.working && unreachable == nil && held == "" && !d.suspended
	})
	if !resumed {
		return retry
	}
	return d.resume(ctx)
}

// lookAround waits for the watches that all work rests on, and returns why the cluster is held.
func (d *Deployer) lookAround(ctx context.Context) (held string, err error) {
	leases := d.Site.FleetLeases()
	// Credentials that may not read Leases can still deploy.
	if err := leases.Wait(ctx); err != nil && !apierrors.IsForbidden(err) {
		return "", err
	}
	if err := d.Site.Releases.Watch(ctx, release.Secrets); err != nil {
		return "", err
	}
	return leases.Active(d.AgentNamespace()), d.copies.delivered.Wait(ctx)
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
	return nil
}
