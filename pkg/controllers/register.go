package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rancher/lasso/pkg/controller"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/controllers/bundle"
	"github.com/drover-io/drover/pkg/internal/controllers/bundledeployment"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/controllers/clustergroup"
	"github.com/drover-io/drover/pkg/internal/controllers/fleetmetrics"
	"github.com/drover-io/drover/pkg/internal/controllers/gitrepo"
	"github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/controllers/helmop"
	"github.com/drover-io/drover/pkg/internal/controllers/notifier"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/controllers/rotation"
	"github.com/drover-io/drover/pkg/internal/controllers/webhook"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Options configure Register. Only Config and Factory are required.
type Options struct {
	// Config reaches the management cluster.
	Config *rest.Config
	// Factory comes from NewFactory, and has not been started.
	Factory controller.SharedControllerFactory
	// PrivateCaches says that the host reads no Secret or ConfigMap from the Factory's caches.
	// They then leave out the values of large ones, and Drover fetches those that it needs.
	PrivateCaches bool
	// APIs are those to serve. Empty means both.
	APIs []API
	// Name is the source of Events. It defaults to "drover".
	Name string
	// Namespace holds installation-wide objects. It defaults to cattle-fleet-system.
	Namespace string

	// Log defaults to logrus' standard logger. No level of it shows a Secret's value.
	Log *logrus.Entry
	// Recorder defaults to one that writes Events through Config.
	Recorder record.EventRecorder
	// Metrics, if set, gets Drover's Prometheus collectors.
	Metrics prometheus.Registerer
	// Replica, if set, limits pushing to this process's share of the clusters.
	Replica *Replica
	// Fence, if set, is asked before each write to the management cluster that does not go through the Factory,
	// and with a Replica before each write to any other cluster too.
	// It should report whether the host's Lease certainly lasts, which keeps a process that was frozen from writing.
	Fence func() bool
	// Tasks, if set, follows the work under way.
	Tasks *Tasks
	// HeartbeatLifetime is how long after its death commands still take this server to be running.
	// It defaults to 30 seconds. The heartbeat is a Lease in kube-public for each API.
	HeartbeatLifetime time.Duration

	// CredentialProviders is the path of a file that lists the programs which Clusters and chart logins may name.
	CredentialProviders string

	Fleet     FleetOptions
	HelmChart HelmChartOptions
}

// HelmChartOptions configure the controller of helm-controller's API.
type HelmChartOptions struct {
	// ControllerName is what a HelmChart's managed-by annotation must say, if it says anything. It defaults to helm-controller's.
	ControllerName string
	// Namespace, if set, is the only one whose HelmCharts are served.
	Namespace string
	// JobClusterRole, unless it is empty or cluster-admin, limits what Helm may do.
	JobClusterRole string
	// Standalone has Drover hold off while the helm-controller inside k3s or RKE2 runs.
	// A host that replaces it leaves this unset.
	Standalone bool
}

func (o Options) log() *logrus.Entry { return cmp.Or(o.Log, logrus.NewEntry(logrus.StandardLogger())) }

func (o Options) systemNamespace() string { return cmp.Or(o.Namespace, deployer.DefaultAgentNamespace) }

// Webhooks returns the handler for Git hosts' push events, which works until ctx ends.
// It needs no Factory and no leadership, so every replica can serve it.
func Webhooks(ctx context.Context, options Options) (http.Handler, error) {
	return webhook.New(ctx, options.Config, options.systemNamespace(), options.log())
}

// FleetOptions configure the controllers of Fleet's API.
type FleetOptions struct {
	// SkipLocalCluster leaves fleet-local, its Cluster and its ClusterGroup to the host.
	SkipLocalCluster bool
	// LocalAgentNamespace is the agentNamespace that the local Cluster is created with.
	LocalAgentNamespace string
	// SkipGitRepos leaves GitRepos unserved.
	SkipGitRepos bool
	// FleetMetrics also gives Options.Metrics the gauges that Fleet has, under Fleet's names.
	FleetMetrics bool
	// MaxRemovals is the removal limit, as a count or a percentage, for objects that set none.
	MaxRemovals string
	// InsecureSkipHostKeyChecks accepts any SSH host key of a Git server.
	InsecureSkipHostKeyChecks bool
	// APIServerURL is where agents reach the management cluster. It defaults to Config's address.
	APIServerURL string
	// APIServerCA holds the PEM certificates that agents trust there. Nil means Config's; empty, but not nil, the system's.
	APIServerCA []byte
}

// Validate reports a mistake in the options that need no cluster to be checked.
func (o Options) Validate() error {
	if _, err := rollout.ParseRemovalLimit(o.Fleet.MaxRemovals); err != nil {
		return fmt.Errorf("the default for max-removals: %w", err)
	}
	if err := registration.CheckAddress(o.Fleet.APIServerURL, o.Fleet.APIServerCA); err != nil {
		return fmt.Errorf("the address for agents: %w", err)
	}
	if _, err := o.providers(); err != nil {
		return err
	}
	return checkAPIs(o.APIs)
}

func (o Options) providers() (*credential.Providers, error) {
	return credential.Load(o.CredentialProviders, "ask the operator to add it to the server's --credential-providers")
}

// shared is what the controllers of both APIs work with.
type shared struct {
	core        *clients.Core
	connections *connection.Pool
	local       *connection.Shared
	charts      *source.Charts
	providers   *credential.Providers
}

// Register adds Drover's handlers to the factory. It neither blocks, elects, starts the
// factory nor exits, and nothing happens until the host starts that. ctx may be a lasso
// transaction; when it ends, the handlers are detached and all work stops.
func Register(ctx context.Context, options Options) error {
	if options.Config == nil || options.Factory == nil {
		return errors.New("the options need a Config and a Factory")
	}
	if err := options.Validate(); err != nil {
		return err
	}
	if err := checkFactory(options.Factory, options.APIs); err != nil {
		return err
	}
	s, err := newShared(ctx, options)
	if err != nil {
		return err
	}
	registerHeartbeat(ctx, s.core, options)
	if serves(options.APIs, Fleet) {
		if err := registerFleet(ctx, s, options); err != nil {
			return err
		}
	}
	if !serves(options.APIs, HelmChart) {
		return nil
	}
	return helmchart.Register(ctx, s.core, s.local, s.charts, helmchart.Options(options.HelmChart))
}

func newShared(ctx context.Context, options Options) (s shared, err error) {
	core := &clients.Core{
		Config:   fence.Fence(options.Fence).Guard(clients.Unthrottled(options.Config)),
		Factory:  options.Factory,
		Log:      options.log(),
		Recorder: options.Recorder,
		Running:  &cmp.Or(options.Tasks, &Tasks{}).tracker,
	}
	if core.K8s, err = kubernetes.NewForConfig(core.Config); err != nil {
		return s, err
	}
	if core.Metrics, err = metrics.New(options.Metrics); err != nil {
		return s, fmt.Errorf("registering metrics: %w", err)
	}
	if core.Recorder == nil {
		core.Recorder = newRecorder(ctx, core.K8s, cmp.Or(options.Name, "drover"))
	}
	if s.providers, err = options.providers(); err != nil {
		return s, err
	}
	core.AddCaches()
	if options.PrivateCaches {
		if err := core.DropUnreadData(ctx); err != nil {
			return s, fmt.Errorf("setting up the caches: %w", err)
		}
	}
	s.core = core
	s.charts = source.NewCharts(source.Options{Log: core.Log, OnFetch: core.Metrics.SourceFetch, Providers: s.providers})
	s.connections = connection.NewPool(ctx, core.Log, core.Metrics)
	if s.connections.LocalFence = options.Fence; options.Replica != nil {
		s.connections.Fence = func() bool { return options.Replica.MayPush() && (options.Fence == nil || options.Fence()) }
	}
	s.local, _, err = s.connections.Acquire(connection.Local, core.Config)
	return s, err
}

func newRecorder(ctx context.Context, k8s kubernetes.Interface, name string) record.EventRecorder {
	// The default of 25 Events per object, then one in five minutes, would hide the next failure of a busy one.
	limits := record.CorrelatorOptions{BurstSize: 100, QPS: 0.2}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(limits))
	broadcaster.StartRecordingToSink(&corev1client.EventSinkImpl{Interface: k8s.CoreV1().Events("")})
	return broadcaster.NewRecorder(clients.NewScheme(), corev1.EventSource{Component: name})
}

// setGate holds work back until the caches are filled, while Fleet runs, and while the caches are stale.
// It comes before the controllers, whose queues take the gate as they are made.
func setGate(ctx context.Context, m *clients.Management, local *connection.Shared) *fleetWaiter {
	fleetWait, cacheWait := newFleetWaiter(ctx, m, local), &cacheWaiter{Management: m, local: local}
	synced := make(chan struct{})
	m.OnceSynced(ctx, func() { close(synced) })
	m.Gate = func(ctx context.Context) {
		select {
		case <-synced:
		case <-ctx.Done():
			return
		}
		fleetWait.wait(ctx)
		cacheWait.wait(ctx)
	}
	return fleetWait
}

func registerFleet(ctx context.Context, s shared, options Options) error {
	m, err := clients.NewManagement(s.core, options.systemNamespace())
	if err != nil {
		return err
	}
	setGate(ctx, m, s.local).showConditions(ctx)
	if !options.Fleet.SkipGitRepos {
		git := gitrepo.Options{Charts: s.charts, InsecureSkipHostKeyChecks: options.Fleet.InsecureSkipHostKeyChecks}
		if err := gitrepo.Register(ctx, m, git); err != nil {
			return err
		}
	}
	rotations, err := rotation.Register(ctx, m)
	if err != nil {
		return err
	}
	return errors.Join(
		cluster.Register(ctx, m, cluster.Options{
			Connections: s.connections, Management: s.local, Charts: s.charts, Rotations: rotations,
			Providers: s.providers,
			SkipLocal: options.Fleet.SkipLocalCluster, LocalAgentNamespace: options.Fleet.LocalAgentNamespace,
			Replica: options.Replica.memberOrNil(),
		}),
		clustergroup.Register(ctx, m),
		helmop.Register(ctx, m, s.charts),
		bundle.Register(ctx, m, bundle.Options{Charts: s.charts, MaxRemovals: options.Fleet.MaxRemovals}),
		bundledeployment.Register(ctx, m),
		fleetmetrics.Register(m, fleetmetrics.Options{
			FleetNames: options.Fleet.FleetMetrics, SkipGitRepos: options.Fleet.SkipGitRepos,
		}),
		notifier.Register(ctx, m, rotations.Rotations),
		registration.Register(ctx, m, registration.Options{
			APIServerURL: options.Fleet.APIServerURL, APIServerCA: options.Fleet.APIServerCA,
		}),
	)
}

func registerHeartbeat(ctx context.Context, core *clients.Core, options Options) {
	var scopes []heartbeat.Scope
	if serves(options.APIs, Fleet) {
		scopes = append(scopes, heartbeat.Scope{Group: groups[Fleet]})
	}
	if serves(options.APIs, HelmChart) {
		scopes = append(scopes, heartbeat.Scope{
			Group: groups[HelmChart], Namespace: options.HelmChart.Namespace,
			Controller: cmp.Or(options.HelmChart.ControllerName, helmchart.DefaultName),
		})
	}
	sender := heartbeat.NewSender(ctx, core.K8s, core.Log, options.HeartbeatLifetime, scopes...)
	if options.Tasks != nil {
		options.Tasks.heartbeat.Store(sender)
	}
	core.OnceSynced(ctx, sender.Start)
}
