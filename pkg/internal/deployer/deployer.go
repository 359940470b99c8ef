// Package deployer keeps one cluster's releases and copies as its BundleDeployments declare them.
//
// It sees only its cluster namespace, through an Inbox, and its downstream
// cluster, so the same code runs in the server and in an agent.
package deployer

import (
	"cmp"
	"context"
	"sync"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

// DefaultAgentNamespace holds deployments' ServiceAccounts, unless the Cluster names another namespace.
const DefaultAgentNamespace = "cattle-fleet-system"

// Inbox is the cluster namespace on the management cluster. Its reads come from
// caches that have synced, return nil for what is absent, and return shared objects.
type Inbox interface {
	Deployment(name string) *fleet.BundleDeployment
	Deployments() []*fleet.BundleDeployment
	Secret(name string) *corev1.Secret
	ConfigMap(name string) *corev1.ConfigMap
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

// Options configure a Deployer.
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
	// Local marks the management cluster itself, which neither a kubeconfig nor a copy of it can be mistaken for.
	Local bool
	// Connected, if set, reports whether the management cluster still answers.
	Connected func() bool
	// Gate, if set, blocks while nothing may be done.
	Gate func(context.Context)
	// Suspended starts the deployer as Suspend(true) leaves it.
	Suspended bool
	// OnContact, which must not block, is called when Contact has changed.
	OnContact func()
}

// Deployer works on one cluster.
type Deployer struct {
	Options
	// lifetime ends with cancel.
	lifetime    context.Context
	cancel      context.CancelFunc
	unsubscribe []func()

	releases *work.Queue[string]
	// chores are quick, so they have slots of their own, and no Helm operation holds up a rotation.
	chores *work.Queue[chore]

	copies   *copies
	accounts accounts
	owners   otherOwners

	// Only checkContact touches these: its inquiry about this identity's Lease, and the statuses that it has reset.
	rival inquiry
	reset map[types.UID]*fleet.BundleDeployment

	mu          sync.Mutex
	deployments map[string]*deployment
	// dependents are the deployments that wait for others.
	dependents map[string]bool
	contact    Contact
	// surveyed is set once the cluster's state has been taken in, and working while deployments may be acted on.
	surveyed, working, suspended bool
}

// chore is a task other than a deployment's. The zero namespace stands for the whole cluster.
type chore struct {
	do        choreKind
	namespace string
}

type choreKind int

const (
	checkContact choreKind = iota
	checkOwners
	sweep
	syncCopies
)

// Start returns a Deployer that works until Stop is called or ctx ends. It does not block.
func Start(ctx context.Context, options Options) (*Deployer, error) {
	delivered, err := options.Connection.Copies()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	d := &Deployer{
		Options: options, lifetime: ctx, cancel: cancel, suspended: options.Suspended,
		deployments: map[string]*deployment{},
		dependents:  map[string]bool{},
		owners:      otherOwners{watched: map[string]*watchedOwner{}},
		reset:       map[types.UID]*fleet.BundleDeployment{},
	}
	d.copies = newCopies(d, delivered)
	d.releases = work.New(ctx, work.Options{Slots: d.Connection.Slots, Log: d.Log, Depth: d.Metrics.QueueDepth("releases"), Running: d.Running, Gate: d.Gate}, d.reconcile)
	d.chores = work.New(ctx, work.Options{Slots: d.Connection.ChoreSlots, Log: d.Log, Depth: d.Metrics.QueueDepth("copies"), Running: d.Running, Gate: d.Gate}, d.doChore)
	d.unsubscribe = []func(){
		d.Connection.Subscribe(d.CheckContact),
		d.Connection.WatchLease(leaseName(ScopeOf(d.Identity)), d.CheckContact),
		delivered.Subscribe(d.Identity, d.syncCopiesIn),
	}
	d.CheckContact()
	return d, nil
}

// Stop cancels what is under way, and returns when it has ended. It removes nothing.
func (d *Deployer) Stop() {
	d.cancel()
	d.releases.Wait()
	d.chores.Wait()
	for _, unsubscribe := range d.unsubscribe {
		unsubscribe()
	}
	d.accounts.close()
	d.mu.Lock()
	deployments := d.deployments
	d.deployments, d.working = map[string]*deployment{}, false
	d.mu.Unlock()
	for _, state := range deployments {
		state.close()
	}
}

func (d *Deployer) doChore(ctx context.Context, c chore) error {
	switch {
	case c.do == checkContact:
		return d.checkContact(ctx)
	case !d.isWorking():
		// Everything is queued again when work resumes.
		return nil
	case c.do == checkOwners:
		return d.checkOwners(ctx)
	case c.do == sweep:
		return d.sweep(ctx)
	}
	return d.copies.refresh(ctx, c.namespace)
}

func (d *Deployer) syncCopiesIn(namespace string) {
	d.chores.Add(chore{do: syncCopies, namespace: namespace})
}

func (d *Deployer) isWorking() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.working
}
