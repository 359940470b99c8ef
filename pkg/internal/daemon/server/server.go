// Package server starts Drover's controllers as Rancher starts its own: CRDs, factory, election, handlers.
package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/controllers"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/version"
	"github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/daemon/process"
	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
)

// workers is per kind. Handlers only hand work on, so few are needed.
const workers = 4

type Options struct {
	controllers.Options
	Listen      string
	Profiling   bool
	LeaderElect bool
	Election    process.Timings
	// LeaseNamespace holds one Lease per API, so that each API can also be served by a process of its own.
	LeaseNamespace string
	// SkipCRDs leaves installing the CRDs to someone else, and only waits for them.
	SkipCRDs bool
}

// leaseName lets servers that are given different HelmCharts lead at the same time.
func (o Options) leaseName(api controllers.API) string {
	name, chosen := "drover-"+string(api), o.HelmChart
	owner := cmp.Or(chosen.ControllerName, helmchart.DefaultName)
	if api != controllers.HelmChart || owner == helmchart.DefaultName && chosen.Namespace == "" {
		return name
	}
	return name + "-" + naming.Hash(owner, chosen.Namespace)[:8]
}

func Run(ctx context.Context, options Options) error {
	if err := options.Validate(); err != nil {
		return err
	}
	options.HelmChart.Standalone = true
	log := options.Log
	log.Infof("Starting Drover %s", version.String())
	listener, err := process.Listen(options.Listen, options.Profiling, log)
	if err != nil {
		return err
	}
	defer listener.Close()
	leading := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "drover_leader", Help: "Whether this replica runs the controllers.",
		ConstLabels: prometheus.Labels{"version": version.String()},
	})
	listener.Registry.MustRegister(leading)

	if err := provideCRDs(ctx, options); err != nil {
		return unlessStopped(ctx, err)
	}
	if slices.Contains(options.APIs, controllers.Fleet) {
		webhooks, err := controllers.Webhooks(ctx, options.Options)
		if err != nil {
			return err
		}
		listener.Mux.Handle(http.MethodPost+" /", webhooks)
	}

	var leases []types.NamespacedName
	if options.LeaderElect {
		for _, api := range slices.Compact(slices.Sorted(slices.Values(options.APIs))) {
			leases = append(leases, types.NamespacedName{Namespace: options.LeaseNamespace, Name: options.leaseName(api)})
		}
		// A replica that stands by is ready, or a rolling update would wait for it for ever.
		listener.SetReady("")
	}
	options.Metrics, options.HeartbeatLifetime = listener.Registry, options.Election.LeaseDuration
	promote, resign := func() {}, func() {}
	if options.LeaderElect && slices.Contains(options.APIs, controllers.Fleet) {
		if promote, resign, err = startFollowing(ctx, &options); err != nil {
			return err
		}
		defer resign()
	}
	election := &process.Election{
		Config: options.Config, Leases: leases, Timings: options.Election, Log: log, Mark: replicas.Format,
	}
	return election.Lead(ctx, func(stop, lease context.Context) error {
		promote()
		// The slices are free before the next leader looks for them.
		defer resign()
		leading.Set(1)
		defer leading.Set(0)
		listener.SetReady("filling the caches: if this lasts, see the log")
		leader := options.Options
		leader.Fence = election.Leads
		err := runControllers(stop, lease, leader, controllers.Register, func() {
			listener.SetReady("")
			log.Info("Running")
		})
		if err == nil {
			log.Info("Stopped")
		}
		return err
	})
}

// runControllers calls started once the caches are filled, and returns when stop or lease has ended.
func runControllers(
	stop, lease context.Context, options controllers.Options,
	register func(context.Context, controllers.Options) error, started func(),
) (err error) {
	ctx, cancel := context.WithCancel(lease)
	defer cancel()
	config := rest.CopyConfig(options.Config)
	// Protobuf is far cheaper to decode. A host's factory cannot ask for it, as it may hold kinds without a Go type.
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if options.Factory, err = controllers.NewFactory(fence.Fence(options.Fence).Guard(config)); err != nil {
		return err
	}
	options.Tasks, options.PrivateCaches = &controllers.Tasks{}, true
	if err := register(ctx, options); err != nil {
		return err
	}

	starting := context.AfterFunc(stop, cancel)
	if err := options.Factory.Start(ctx, workers); err != nil || !starting() {
		return unlessStopped(stop, fmt.Errorf("filling the caches: %w", err))
	}
	started()
	process.Shutdown(stop, lease, cancel, options.Tasks.Finish)
	return nil
}

// unlessStopped drops an error that only comes of being told to stop.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
