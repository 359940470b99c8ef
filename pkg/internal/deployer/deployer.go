// Package deployer keeps one cluster's releases and copies as its BundleDeployments declare them.
//
// It sees only its cluster namespace, through an Inbox, and its downstream cluster, so the same code runs in the server
// and in an agent. Start with reconcile.go, which takes one deployment to its release by way of ReleaseFor.
// Three tasks concern the cluster as a whole: checking that work on it is allowed (contact.go), watching the Clusters
// that something is to be adopted from (owners.go), and removing what has no deployment (sweep.go).
package deployer

import (
	"cmp"
	"context"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

// DefaultAgentNamespace holds deployments' ServiceAccounts, unless the Cluster names another namespace.
const DefaultAgentNamespace = "cattle-fleet-system"

// Inbox is the cluster namespace on the management cluster. Its reads come from
// caches that have synced, return nil for what is absent, and return shared objects.
type Inbox interface {
	copies.Inbox
	Content(ctx context.Context, name string) (*fleet.Content, error)
	UpdateStatus(ctx context.Context, bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error)
	// Cluster returns the deployer's own Cluster.
	Cluster() *fleet.Cluster
	// ClusterWith returns the Cluster whose identity has this scope. An agent sees only its own.
	ClusterWith(scope string) *fleet.Cluster
	// AskFor is ClusterWith for a decision that must not go by an agent's view. It returns
	// the Cluster's namespace and name, or "". Until it is answered, it has to be called again.
	AskFor(ctx context.Context, scope string) (cluster string, answered bool, err error)
	// PatchClusterStatus applies a merge patch to the status of the deployer's own Cluster.
	PatchClusterStatus(ctx context.Context, patch []byte) error
	// Confirm asks the API server itself. It fails unless the Cluster still has this identity,
	// and returns it and its deployments. Nothing without an owner is removed before it has answered.
	Confirm(ctx context.Context, identity string) (*fleet.Cluster, []fleet.BundleDeployment, error)
}

// Settings are what a deployer takes from its Cluster. When they change, it is replaced.
type Settings struct {
	Cluster  types.NamespacedName
	Identity string
	// AgentScope is the Cluster's agentNamespace, which is usually empty.
	AgentScope string
}

// SettingsOf returns a Cluster's settings. Without an Identity, no deployer may run.
func SettingsOf(cluster *fleet.Cluster) Settings {
	return Settings{
		Cluster:    types.NamespacedName{Namespace: cluster.Namespace, Name: cluster.Name},
		Identity:   cluster.Identity(),
		AgentScope: cluster.Spec.AgentNamespace,
	}
}

// AgentNamespace returns the downstream namespace that holds deployments' ServiceAccounts.
func (s Settings) AgentNamespace() string { return cmp.Or(s.AgentScope, DefaultAgentNamespace) }

type Options struct {
	Settings
	Inbox      Inbox
	Connection *connection.Shared
	Charts     *source.Charts
	Log        *logrus.Entry
	Metrics    *metrics.Metrics
	Running    *work.Tracker
	// Installation names this server or agent as the holder of the Cluster's Lease downstream.
	Installation string
	// IsSibling, if set, reports whether another holder is a replica of the same server.
	IsSibling func(holder string) bool
	// Local marks the management cluster itself, which neither a kubeconfig nor a copy of it can be mistaken for.
	Local bool
	// Connected, if set, reports whether the management cluster still answers.
	Connected func() bool
	// Gate, if set, blocks while nothing may be done.
	Gate func(context.Context)
	// HoldOf, if set, returns a hold that a deployment's spec may not show yet.
	HoldOf func(*fleet.BundleDeployment) *fleet.Hold
	// OnContact, which must not block, is called when Contact has changed.
	OnContact func()
}

// Deployer works on one cluster.
type Deployer struct {
	Options
	cancel context.CancelFunc

	tasks       *work.Queue[task]
	contact     *contactState
	check       *clusterCheck
	owners      *otherOwners
	copies      *copies.Manager
	deployments *reconciler
	// copiesLoaded is set once the claims on copies have been rebuilt. Only checkContact touches it.
	copiesLoaded bool
}

// task is work on the cluster as a whole.
type task string

const (
	checkContactTask task = "check contact"
	checkOwnersTask  task = "check other owners"
	sweepTask        task = "sweep"
)

// Start returns a Deployer that works until Stop is called or ctx ends. It does not block.
func Start(ctx context.Context, options Options) (*Deployer, error) {
	watch, err := options.Connection.Copies()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	d := &Deployer{Options: options, cancel: cancel}
	o := &d.Options
	quick := o.queueOptions("copies", o.Connection.QuickSlots)
	d.tasks = work.New(ctx, quick, d.runTask)
	d.contact = &contactState{changed: o.OnContact}
	d.check = &clusterCheck{
		Options: o, tasks: d.tasks, contact: d.contact, copies: watch, reset: map[types.UID]*fleet.BundleDeployment{},
	}
	d.owners = &otherOwners{Options: o, ctx: ctx, tasks: d.tasks, requeue: d.requeue, watched: map[string]*watchedOwner{}}
	d.copies = copies.Start(ctx, copies.Options{
		Cluster: o.Cluster, Identity: o.Identity, Inbox: o.Inbox, Watch: watch, Queue: quick,
		Working:       d.contact.working.Load,
		Changed:       func(name string) { d.deployments.enqueue(name) },
		HasDeployment: o.hasDeployment,
		MayTake:       d.owners.mayTakeCopy,
		HoldOf:        o.holdOnCopies,
	})
	d.deployments = &reconciler{Options: o, tasks: d.tasks, contact: d.contact, owners: d.owners, copies: d.copies}
	d.deployments.start(ctx)
	context.AfterFunc(ctx, o.Connection.Subscribe(d.CheckContact))
	context.AfterFunc(ctx, o.Connection.WatchLease(leaseName(ScopeOf(o.Identity)), d.CheckContact))
	d.CheckContact()
	return d, nil
}

func (o *Options) queueOptions(name string, slots []*work.Slots) work.Options {
	return work.Options{Slots: slots, Log: o.Log, Depth: o.Metrics.QueueDepth(name), Running: o.Running, Gate: o.Gate}
}

// AwaitIdle returns once no deployment is being worked on.
func (d *Deployer) AwaitIdle() { d.deployments.controller.Wait() }

// Stop cancels what is under way, and returns when it has ended. It removes nothing.
func (d *Deployer) Stop() {
	d.cancel()
	d.deployments.controller.Wait()
	d.tasks.Wait()
	d.copies.Close()
	d.deployments.controller.Close()
}

func (d *Deployer) runTask(ctx context.Context, t task) error {
	switch {
	case t == checkContactTask:
		return d.checkContact(ctx)
	case !d.contact.working.Load():
		// Everything is queued again when work resumes.
		return nil
	case t == checkOwnersTask:
		return d.owners.check(ctx)
	}
	d.tasks.AddAfter(sweepTask, wait.Jitter(sweepEvery, 0.5))
	return d.sweep(ctx)
}

// requeue queues every deployment, every namespace with copies, and a sweep.
func (d *Deployer) requeue() {
	for _, bd := range d.Inbox.Deployments() {
		d.deployments.enqueue(bd.Name)
	}
	d.copies.SyncAll()
	d.tasks.AddAfter(sweepTask, sweepGrace)
}
