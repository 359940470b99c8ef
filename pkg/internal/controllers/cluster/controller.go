// Package cluster gives each Cluster its namespace, its staged copies and, if it is pushed to, its deployer.
package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 16

// indexByScope finds a Cluster by what stands for its identity downstream.
const indexByScope = "drover.io/by-scope"

// Options configure the controller.
type Options struct {
	Sites  *connection.Pool
	Charts *source.Charts
	// SkipLocal leaves creating the local Cluster to the host.
	SkipLocal bool
	// LocalAgentNamespace is the agentNamespace that the local Cluster is created with.
	LocalAgentNamespace string
}

type handler struct {
	*clients.Management
	Options
	ctx                context.Context
	clusters           *work.Queue[types.NamespacedName]
	staging, housework *work.Queue[string]
	// live is set by the first handler that runs. Until then no cache may be relied on.
	live             atomic.Bool
	installationName atomic.Pointer[string]

	mu sync.Mutex
	// pushed holds the running deployers, by cluster namespace.
	pushed map[string]*pushed
	// heard holds each agent's last heartbeat.
	heard map[types.NamespacedName]heartbeat
	// uninstalled holds, by cluster namespace, the Bundles that are to leave status.knownBundles.
	uninstalled map[string][]string
}

// Register adds the Cluster and Schedule controllers.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	h := &handler{Management: m, Options: options, ctx: ctx, pushed: map[string]*pushed{}, heard: map[types.NamespacedName]heartbeat{}}
	h.uninstalled = map[string][]string{}
	m.Clusters.Cache().AddIndexer(indexByScope, func(cluster *fleet.Cluster) ([]string, error) {
		if cluster.Identity() == "" {
			return nil, nil
		}
		return []string{deployer.ScopeOf(cluster.Identity())}, nil
	})
	h.clusters = work.New(ctx, m.QueueOptions("clusters", workers), h.reconcile)
	h.staging = work.New(ctx, m.QueueOptions("staging", workers), h.stage)
	h.housework = work.New(ctx, m.QueueOptions("cluster-namespaces", 2), h.tidy)

	m.Clusters.OnChange(ctx, "drover-cluster", func(key string, cluster *fleet.Cluster) (*fleet.Cluster, error) {
		h.start()
		name := nameOf(key)
		h.clusters.Add(name)
		if cluster == nil {
			h.housework.Add(naming.ClusterNamespace(name.Namespace, name.Name))
		}
		return cluster, nil
	})
	m.Namespaces.OnChange(ctx, "drover-cluster-namespace", func(name string, namespace *corev1.Namespace) (*corev1.Namespace, error) {
		h.start()
		if cluster := m.ClusterOf(name); cluster != nil {
			h.clusters.Add(nameOf(cluster.Namespace + "/" + cluster.Name))
		} else if namespace != nil && namespace.Annotations[annotationOwnUID] != "" {
			h.housework.Add(name)
		}
		return namespace, nil
	})
	m.Schedules.OnChange(ctx, "drover-schedule", h.onSchedule)
	return errors.Join(h.watch(ctx), h.addMetrics())
}

func (h *handler) start() {
	if !h.live.Swap(true) && !h.SkipLocal {
		h.housework.Add(localNamespace)
	}
}

func (h *handler) addMetrics() error {
	reachable := h.Metrics.Gauge("drover_cluster_reachable", "Whether a cluster's API server answers, or its agent reports.", []string{"namespace", "cluster"},
		func(report func(float64, ...string)) {
			for _, cluster := range h.Clusters.In("") {
				value := 0.0
				if status.IsTrue(cluster.Status.Conditions, fleet.ConditionReachable) {
					value = 1
				}
				report(value, cluster.Namespace, cluster.Name)
			}
		})
	deployments := h.Metrics.Gauge("drover_deployments", "BundleDeployments by state.", []string{"state"}, func(report func(float64, ...string)) {
		counts := map[fleet.BundleState]float64{}
		for _, bd := range h.Deployments.In("") {
			counts[status.Of(bd, h.ClusterOf(bd.Namespace)).State]++
		}
		for _, state := range []fleet.BundleState{fleet.Ready, fleet.NotReady, fleet.Pending, fleet.OutOfSync, fleet.Modified, fleet.WaitApplied, fleet.ErrApplied} {
			report(counts[state], string(state))
		}
	})
	return errors.Join(reachable, deployments)
}

func (h *handler) deployerOf(clusterNamespace string) *deployer.Deployer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if running := h.pushed[clusterNamespace]; running != nil {
		return running.deployer
	}
	return nil
}
