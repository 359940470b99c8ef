// Package helmchart serves HelmCharts and HelmChartConfigs on the cluster that holds them.
//
// The handlers only say which HelmChart needs a look. One queue then does all the
// work for it, Helm's included, off the informers' workers.
package helmchart

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// DefaultName is helm-controller's own, so that the charts that it has claimed are served.
const DefaultName = connection.DefaultHelmController

const (
	parallelCharts = 8
	requestTimeout = time.Minute
)

var chartKind = helmv1.GroupVersion.WithKind("HelmChart")

// Options choose which HelmCharts are served, and with what rights. The zero value serves all, as Drover itself.
type Options struct {
	// Name is the value of the managed-by annotation that this controller answers to.
	Name string
	// Namespace, if set, is the only one whose HelmCharts are served.
	Namespace string
	// JobClusterRole, unless empty or cluster-admin, limits what Helm may do.
	JobClusterRole string
	// Standalone says that this process is not k3s or RKE2, so that their own helm-controller is one to hold off for.
	Standalone bool
}

type controller struct {
	*clients.Core
	options Options
	charts  *clients.Kind[*helmv1.HelmChart, *helmv1.HelmChartList]
	configs *clients.Kind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList]

	sets       *applyset.Client
	sources    *source.Charts
	connection *downstream.Connection
	engine     *release.Engine
	rivals     func() *connection.HelmControllers
	queue      *work.Queue[types.NamespacedName]

	cluster   plan.Cluster
	roleBound atomic.Bool

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
}

// Register requests the caches and adds the handlers. Nothing runs until core's factory starts.
func Register(ctx context.Context, core *clients.Core, local *connection.Shared, sources *source.Charts, options Options) error {
	options.Name = cmp.Or(options.Name, DefaultName)
	c := &controller{
		Core:     core,
		options:  options,
		charts:   clients.NewKind[*helmv1.HelmChart, *helmv1.HelmChartList](core.Factory, helmv1.GroupVersion, "helmcharts", true),
		configs:  clients.NewKind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList](core.Factory, helmv1.GroupVersion, "helmchartconfigs", true),
		sources:  sources,
		memories: map[types.NamespacedName]*memory{},
	}
	var err error
	if c.cluster, err = plan.ClusterOf(core.Config); err != nil {
		return err
	}
	if c.sets, err = applyset.New(core.Metrics, core.Secrets.Settable()); err != nil {
		return err
	}
	c.connection, c.engine = local.Connection, local.Releases
	c.rivals = sync.OnceValue(func() *connection.HelmControllers {
		return connection.WatchHelmControllers(ctx, c.connection, options.Name, options.Standalone, c.enqueueAll)
	})
	c.queue = work.New(ctx, core.QueueOptions("helmchart", parallelCharts), c.reconcile)

	c.watchCharts(ctx)
	return errors.Join(c.watchConfigs(ctx), c.watchSecrets(ctx), c.watchConfigMaps(ctx), c.watchNamespaces(ctx), c.addMetrics())
}

// memory is what the queue keeps on one HelmChart between runs. Only that chart's task touches it.
type memory struct {
	uid types.UID
	// handle is nil until the release is first needed.
	handle *release.Handle
	// written is the HelmChart as the last write returned it, which the cache may not show yet.
	written *helmv1.HelmChart
	// sent is the last status that was written, and stored what the API server made of it.
	sent, stored helmv1.HelmChartStatus
	settling
	// cleared marks that nothing of helm-controller's is left.
	cleared bool
	// served marks a chart whose release is this controller's to remove, and removed that this is done.
	served, removed bool
	// installed marks a chart whose release had a record in this process, deployed or not.
	installed bool
	// heldFor is the last reason for holding off that was written to the status, and heldAt says when.
	heldFor string
	heldAt  time.Time
}

func (c *controller) recall(key types.NamespacedName) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memories[key] == nil {
		c.memories[key] = &memory{}
	}
	return c.memories[key]
}

func (c *controller) forget(key types.NamespacedName) {
	c.mu.Lock()
	m := c.memories[key]
	delete(c.memories, key)
	c.mu.Unlock()
	if m != nil && m.handle != nil {
		m.handle.Close()
	}
}

// ownerOf names the owner without its UID, so that a restored or re-created HelmChart finds its release.
func ownerOf(key types.NamespacedName) release.Owner {
	return release.Owner{Scope: helmv1.GroupVersion.Group, Kind: chartKind.Kind, Namespace: key.Namespace, Name: key.Name}
}

func (c *controller) handle(key types.NamespacedName, m *memory) *release.Handle {
	if m.handle == nil {
		m.handle = c.engine.Open(ownerOf(key), func() { c.queue.Add(key) })
	}
	return m.handle
}
