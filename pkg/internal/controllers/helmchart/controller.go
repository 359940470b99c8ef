// Package helmchart serves HelmCharts and HelmChartConfigs on the cluster that holds them.
//
// The watches only queue a HelmChart's name. Its reconcile then does all the work, Helm's included.
package helmchart

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
	"github.com/drover-io/drover/pkg/internal/source"
)

// DefaultName is helm-controller's own, so that the charts that it has claimed are served.
const DefaultName = connection.DefaultHelmController

const (
	parallelCharts = 8
	requestTimeout = time.Minute
)

var chartKind = helmv1.GroupVersion.WithKind("HelmChart")

// Options choose which HelmCharts are served, and with what rights. See controllers.HelmChartOptions.
type Options struct {
	ControllerName, Namespace, JobClusterRole string
	Standalone                                bool
}

type chartController = controller.Controller[helmv1.HelmChart, helmv1.HelmChartStatus, state]

type reconciler struct {
	*clients.Core
	objects
	controller      *chartController
	status          statusReporter
	values          valuesSecrets
	user            *helmUser
	sources         *source.Charts
	local           *connection.Shared
	helmControllers func() *connection.HelmControllers
}

// state is what is kept on one HelmChart between runs.
type state struct {
	uid types.UID
	// handle is nil until the release is first needed.
	handle *release.Handle
	// monitor is nil unless tests or rules of readiness need it.
	monitor  *monitor.Watcher
	debounce debounce
	// sent is the last status that was written, and stored is what the API server made of it.
	sent, stored helmv1.HelmChartStatus
	// takenOver is set once nothing of helm-controller's is left.
	takenOver bool
	// served is set while the release is this controller's to remove, and removed once that is done.
	served, removed bool
	// installed is set once this process has seen a record of the release, deployed or not.
	installed bool
	// heldFor is the last reason for holding off that was written to the status, and heldAt says when.
	heldFor string
	heldAt  time.Time
}

// newState hands the release on to a HelmChart that replaces another of its name.
func newState(chart *helmv1.HelmChart, replaced *state) *state {
	s := &state{uid: chart.UID}
	if replaced != nil {
		s.handle, s.served, replaced.handle = replaced.handle, replaced.served, nil
	}
	return s
}

func (s *state) close() {
	if s.handle != nil {
		s.handle.Close()
	}
	s.stopMonitor()
}

// Register requests the caches and adds the handlers. Nothing runs until core's factory starts.
func Register(ctx context.Context, core *clients.Core, local *connection.Shared, sources *source.Charts, options Options) error {
	options.ControllerName = cmp.Or(options.ControllerName, DefaultName)
	cluster, err := helmchart.ClusterOf(core.Config)
	if err != nil {
		return err
	}
	factory, group := core.Factory, helmv1.GroupVersion
	objects := objects{
		options: options, reader: core.Reader(), cluster: cluster,
		charts:  clients.NewKind[*helmv1.HelmChart, *helmv1.HelmChartList](factory, group, "helmcharts", true),
		configs: clients.NewKind[*helmv1.HelmChartConfig, *helmv1.HelmChartConfigList](factory, group, "helmchartconfigs", true),
	}
	// This fails only if the cache runs already, and that then has all of managedFields.
	_ = objects.charts.Informer().SetTransform(keepOwnFields)
	sets, err := applyset.New(core.Metrics, core.Secrets.Settable())
	if err != nil {
		return err
	}
	r := &reconciler{
		Core:    core,
		objects: objects,
		values:  valuesSecrets{sets: sets, scope: options.ControllerName},
		user:    &helmUser{k8s: core.K8s, role: options.JobClusterRole},
		sources: sources,
		local:   local,
		helmControllers: sync.OnceValue(func() *connection.HelmControllers {
			changed := func() { objects.charts.EnqueueAll(options.Namespace) }
			return connection.WatchHelmControllers(ctx, local.Connection, options.ControllerName, options.Standalone, changed)
		}),
	}
	r.controller = controller.New(ctx, controller.Config[helmv1.HelmChart, helmv1.HelmChartStatus, state]{
		Client: &r.status,
		Queue:  core.QueueOptions("helmchart", parallelCharts),
		Status: controller.StatusConfig[helmv1.HelmChart, helmv1.HelmChartStatus]{
			Of: func(chart *helmv1.HelmChart) *helmv1.HelmChartStatus { return &chart.Status },
		},
		NewState:   newState,
		CloseState: (*state).close,
		Skip:       r.skip,
		Reconcile:  r.reconcile,
		Finalize:   r.finalize,
		Gone:       r.gone,
	})
	r.status = statusReporter{Core: core, chartClient: objects.charts, controller: r.controller}
	return errors.Join(watch(ctx, core, objects, r.controller), addMetrics(core.Metrics, objects))
}

func keyOf(chart *helmv1.HelmChart) cache.ObjectName { return cache.MetaObjectToName(chart) }

// ownerOf names the owner without its UID, so that a restored or re-created HelmChart finds its release.
func ownerOf(key cache.ObjectName) release.Owner {
	return release.Owner{Scope: helmv1.GroupVersion.Group, Kind: chartKind.Kind, Namespace: key.Namespace, Name: key.Name}
}

func (r *reconciler) handle(key cache.ObjectName, s *state) *release.Handle {
	if s.handle == nil {
		s.handle = r.local.Releases.Open(ownerOf(key), func() { r.controller.Add(key) })
	}
	return s.handle
}

// requeue runs the key again after the delay that a permanent or waiting error names, without the queue's back-off.
func (r *reconciler) requeue(key cache.ObjectName, err error) error {
	if delay := fault.Delay(err); delay > 0 && (fault.IsPermanent(err) || fault.IsWaiting(err)) {
		r.controller.AddAfter(key, delay)
		return nil
	}
	return err
}
