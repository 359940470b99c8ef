package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// A session is the time during which the agent serves one Cluster with one set of deployer.Settings.
// An outage does not end it: the deployer goes on with its caches.
type session struct {
	*agent
	up           *upstream
	name         types.NamespacedName
	settings     deployer.Settings
	registration string
	// deployer is nil until the inbox is filled.
	deployer atomic.Pointer[deployer.Deployer]
	refused  *refusedStatuses
	// disconnected is set once heartbeats have failed for as long as it takes the server to call the agent silent.
	disconnected atomic.Bool
	// wake asks for a heartbeat before the next is due.
	wake chan struct{}
	end  context.CancelCauseFunc
}

// errReplaced ends a session because another cluster answers at the address of the agent's own.
var errReplaced = errors.New("the agent's own cluster has been replaced")

// serve runs a session, and another whenever an agent that runs outside its cluster finds that rebuilt.
func (a *agent) serve(ctx context.Context, current *credential, pending bool) error {
	for {
		if a.connection.Replaced() {
			a.disconnect()
			fresh, disconnect, err := a.pool.Acquire(connection.Local, a.Config)
			if err != nil {
				return err
			}
			a.connection, a.disconnect = fresh, disconnect
		}
		if err := a.runSession(ctx, current, pending); !errors.Is(err, errReplaced) {
			return err
		}
	}
}

// runSession runs one session, and says why it ended. With pending, the agent has values that have not worked yet.
func (a *agent) runSession(ctx context.Context, current *credential, pending bool) error {
	up, err := connect(current)
	if err != nil {
		return err
	}
	defer up.closeConnections()
	name, err := up.clusterOf(ctx, current)
	if err != nil {
		return up.explain(err)
	}
	c, err := up.cluster(ctx, name)
	if err != nil {
		return up.explain(err)
	}
	s := &session{
		agent: a, up: up, name: name, settings: deployer.SettingsOf(c),
		registration: string(current.data[keyRegistration]), wake: make(chan struct{}, 1),
	}
	s.refused = &refusedStatuses{
		Refusals: clients.NewRefusals(a.Log, a.metrics), changed: s.requestHeartbeat, messages: map[string]string{},
	}
	if err := s.check(c); err != nil {
		return err
	}
	a.joiner.rejected = false
	if !pending {
		if err := a.joiner.dropValues(ctx); err != nil {
			return err
		}
	}

	ctx, s.end = context.WithCancelCause(ctx)
	var background sync.WaitGroup
	background.Go(func() { s.sendHeartbeats(ctx, current) })
	if pending {
		background.Go(func() { s.keepRenewing(ctx, current) })
	}
	s.end(s.deploy(ctx))
	background.Wait()
	return context.Cause(ctx)
}

// keepRenewing tries the values until they work, and ends the session if they have brought another credential.
func (s *session) keepRenewing(ctx context.Context, current *credential) {
	for failed, delay := new(failures), retryBackoff.First; work.Sleep(ctx, delay); {
		next, err := s.joiner.renew(ctx, current)
		if err == nil && next == current {
			err = s.joiner.dropValues(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		s.joinLog.warn(s.Log, err)
		if next != current {
			s.end(errors.New("the agent's new values work now: starting again"))
		}
		if err == nil {
			return
		}
		delay = failed.delayAfter(err)
	}
}

// check says why the session cannot go on with the Cluster as it is now.
func (s *session) check(c *fleet.Cluster) error {
	switch {
	case c == nil || c.DeletionTimestamp != nil:
		return fmt.Errorf("the Cluster %s is deleted: everything stays as it is", s.name)
	case cluster.IsPushed(c):
		return fmt.Errorf("the server deploys to Cluster %s itself, so the agent does nothing: "+
			"remove its spec.kubeConfigSecret, or the agent", s.name)
	case c.Identity() == "":
		return fmt.Errorf("waiting for Drover's server to prepare Cluster %s", s.name)
	case deployer.SettingsOf(c) != s.settings:
		return fmt.Errorf("the Cluster %s has changed: starting again", s.name)
	}
	return nil
}

// deploy runs the deployer until the session ends.
func (s *session) deploy(ctx context.Context) error {
	in := newInbox(s.up, s.name, s.refused)
	if !in.fill(ctx) {
		return ctx.Err()
	}
	if err := s.check(in.Cluster()); err != nil {
		return err
	}
	d, err := deployer.Start(ctx, deployer.Options{
		Settings:   s.settings,
		Inbox:      in,
		Connection: s.connection,
		Charts:     s.charts,
		Log:        s.Log.WithField("cluster", s.name.String()),
		Metrics:    s.metrics,
		Running:    &s.running,
		OnContact:  s.requestHeartbeat,
		// One agent at a time leads in a namespace, wherever its pod runs.
		Installation: "agent-" + s.Namespace,
		Connected:    func() bool { return !s.disconnected.Load() },
	})
	if err != nil {
		return err
	}
	defer d.Stop()
	s.deployer.Store(d)
	s.requestHeartbeat()

	// Each observer first gets all that is cached, so no change falls between the deployer's start and here.
	onInput := func(old, now applyset.Object) { d.InputChanged(clients.Either(old, now)) }
	if err := errors.Join(
		clients.Observe(ctx, in.deployments, func(old, now *fleet.BundleDeployment) {
			if d.DeploymentChanged(old, now); now == nil {
				s.refused.record(old, nil)
			}
		}),
		clients.Observe(ctx, in.secrets, onInput),
		clients.Observe(ctx, in.configMaps, onInput),
		clients.Observe(ctx, in.own, func(old, now *fleet.Cluster) {
			if err := s.check(now); err != nil {
				s.end(err)
				return
			}
			if old == nil || old.Annotations[fleet.AnnotationConfirmCluster] != now.Annotations[fleet.AnnotationConfirmCluster] {
				d.CheckContact()
			}
		}),
	); err != nil {
		return err
	}
	s.stateLog.warn(s.Log, nil)
	s.listener.SetReady("")
	s.Log.Infof("Serving Cluster %s of %s", s.name, s.up.host)
	<-ctx.Done()
	return ctx.Err()
}
