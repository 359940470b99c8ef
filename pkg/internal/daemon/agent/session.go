package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// A term is the time during which the agent serves one Cluster with one set of deployer.Settings.
// An outage does not end it: the deployer goes on with what it last heard.
type term struct {
	*agent
	up           *upstream
	name         types.NamespacedName
	settings     deployer.Settings
	registration string
	// deployer is nil until the inbox is filled.
	deployer atomic.Pointer[deployer.Deployer]
	refused  *refusedStatuses
	// cutOff is set once heartbeats have failed for as long as it takes the server to call the agent silent.
	cutOff atomic.Bool
	// version is the Cluster's resource version after the last heartbeat.
	version uint64
	// news asks for a heartbeat before the next is due.
	news chan struct{}
	end  context.CancelCauseFunc
}

// serveTerm runs one term, and says why it ended. With pending, the agent has values that have not worked yet.
func (a *agent) serveTerm(ctx context.Context, held *credential, pending bool) error {
	up, err := connect(held)
	if err != nil {
		return err
	}
	defer up.hangUp()
	name, err := up.clusterOf(ctx, held)
	if err != nil {
		return up.explain(err)
	}
	c, err := up.cluster(ctx, name)
	if err != nil {
		return up.explain(err)
	}
	t := &term{agent: a, up: up, name: name, settings: deployer.SettingsOf(c), registration: string(held.data[keyRegistration]), news: make(chan struct{}, 1)}
	t.refused = &refusedStatuses{Refusals: clients.NewRefusals(a.Log, a.metrics), changed: t.announce, messages: map[string]string{}}
	if err := t.check(c); err != nil {
		return err
	}
	a.rejected = false
	if !pending {
		if err := a.dropValues(ctx); err != nil {
			return err
		}
	}

	ctx, t.end = context.WithCancelCause(ctx)
	var beside sync.WaitGroup
	beside.Go(func() { t.beat(ctx, held) })
	if pending {
		beside.Go(func() { t.keepRenewing(ctx, held) })
	}
	t.end(t.deploy(ctx))
	beside.Wait()
	return context.Cause(ctx)
}

// dropValues forgets values that are spent, which must not bring back a Cluster that is deleted later.
func (a *agent) dropValues(ctx context.Context) error {
	a.Values = nil
	return errors.Join(a.store.drop(ctx, secretRequest), a.store.spendBootstrap(ctx))
}

// keepRenewing tries the values until they work, and ends the term if they have brought another credential.
func (t *term) keepRenewing(ctx context.Context, held *credential) {
	for pause := firstPause; sleep(ctx, wait.Jitter(pause, 0.25)); pause = min(2*pause, lastPause) {
		next, err := t.renew(ctx, held)
		if err == nil && next == held {
			err = t.dropValues(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		t.complain("joining", err)
		if next != held {
			t.end(errors.New("the agent's new values work now: starting afresh"))
		}
		if err == nil {
			return
		}
	}
}

// check says why the term cannot go on with the Cluster as it is now.
func (t *term) check(c *fleet.Cluster) error {
	switch {
	case c == nil || c.DeletionTimestamp != nil:
		return fmt.Errorf("the Cluster %s is deleted: everything stays as it is", t.name)
	case cluster.IsPushed(c):
		return fmt.Errorf("the server deploys to Cluster %s itself, so the agent does nothing: remove its spec.kubeConfigSecret, or the agent", t.name)
	case c.Identity() == "":
		return fmt.Errorf("waiting for Drover's server to prepare Cluster %s", t.name)
	case deployer.SettingsOf(c) != t.settings:
		return fmt.Errorf("the Cluster %s has changed: starting afresh", t.name)
	}
	return nil
}

// deploy runs the deployer until the term ends.
func (t *term) deploy(ctx context.Context) error {
	in := newInbox(t.up, t.name, t.refused)
	if !in.fill(ctx) {
		return ctx.Err()
	}
	c := in.Cluster()
	if err := t.check(c); err != nil {
		return err
	}
	d, err := deployer.Start(ctx, deployer.Options{
		Settings:   t.settings,
		Inbox:      in,
		Connection: t.site,
		Charts:     t.charts,
		Log:        t.Log.WithField("cluster", t.name.String()),
		Metrics:    t.metrics,
		Running:    &t.running,
		Suspended:  c.Status.Scheduled,
		OnContact:  t.announce,
		// One agent at a time leads in a namespace, wherever its pod runs.
		Installation: "agent-" + t.Namespace,
		Connected:    func() bool { return !t.cutOff.Load() },
	})
	if err != nil {
		return err
	}
	defer d.Stop()
	t.deployer.Store(d)
	t.announce()

	// Each observer first hears of all that is cached, so no change falls between the deployer's start and here.
	onInput := func(old, now applyset.Object) { d.InputChanged(clients.Either(old, now)) }
	if err := errors.Join(
		clients.Observe(ctx, in.deployments, func(old, now *fleet.BundleDeployment) {
			if d.DeploymentChanged(old, now); now == nil {
				t.refused.note(old, nil)
			}
		}),
		clients.Observe(ctx, in.secrets, onInput),
		clients.Observe(ctx, in.configMaps, onInput),
		clients.Observe(ctx, in.own, func(old, now *fleet.Cluster) {
			if err := t.check(now); err != nil {
				t.end(err)
				return
			}
			d.Suspend(now.Status.Scheduled)
			if old == nil || old.Annotations[fleet.AnnotationConfirmCluster] != now.Annotations[fleet.AnnotationConfirmCluster] {
				d.CheckContact()
			}
		}),
	); err != nil {
		return err
	}
	t.complain("state", nil)
	t.listener.SetReady("")
	t.Log.Infof("Serving Cluster %s of %s", t.name, t.up.host)
	<-ctx.Done()
	return ctx.Err()
}
