// Package cluster gives each Cluster its namespace, its staged copies and, if it is pushed to, its deployer.
package cluster

import (
	"context"
	"errors"

	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 16

// indexByScope finds a Cluster by what stands for its identity downstream.
const indexByScope = "drover.io/by-scope"

// Options configure the controller.
type Options struct {
	Connections *connection.Pool
	Charts      *source.Charts
	// SkipLocal leaves creating the local Cluster to the host.
	SkipLocal bool
	// LocalAgentNamespace is the agentNamespace that the local Cluster is created with.
	LocalAgentNamespace string
}

type clusterController = controller.Controller[fleet.Cluster, fleet.ClusterStatus, heartbeat]

type reconciler struct {
	*clients.Management
	controller  *clusterController
	namespaces  *namespaces
	deployers   *deployers
	stager      *stager
	uninstalled uninstalled
}

// Register adds the Cluster and Schedule controllers.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	m.Clusters.Cache().AddIndexer(indexByScope, func(cluster *fleet.Cluster) ([]string, error) {
		if cluster.Identity() == "" {
			return nil, nil
		}
		return []string{deployer.ScopeOf(cluster.Identity())}, nil
	})
	r := &reconciler{
		Management:  m,
		namespaces:  newNamespaces(ctx, m, options),
		stager:      newStager(ctx, m),
		uninstalled: newUninstalled(),
	}
	r.controller = controller.New(ctx, controller.Config[fleet.Cluster, fleet.ClusterStatus, heartbeat]{
		Client: m.Clusters,
		Queue:  m.QueueOptions("clusters", workers),
		Status: controller.StatusConfig[fleet.Cluster, fleet.ClusterStatus]{
			Of:         func(cluster *fleet.Cluster) *fleet.ClusterStatus { return &cluster.Status },
			Conditions: func(s *fleet.ClusterStatus) []fleet.Condition { return s.Conditions },
			// The watch on deployments collects their changes already.
			Delay:    controller.NoDelay[fleet.Cluster],
			Recorder: m.Recorder,
			Written:  r.recordChanges,
		},
		SetFinalizers:  m.Clusters.SetFinalizers,
		FleetFinalizer: fleet.FleetFinalizerCluster,
		Reconcile:      r.reconcile,
		Finalize:       r.finalize,
		Gone:           r.gone,
	})
	r.deployers = &deployers{Management: m, options: options, ctx: ctx, onContact: r.controller.Add, running: map[string]*running{}}
	registerSchedules(ctx, m)
	return errors.Join(r.watch(ctx), addMetrics(m))
}

func keyOf(cluster *fleet.Cluster) cache.ObjectName { return cache.MetaObjectToName(cluster) }
