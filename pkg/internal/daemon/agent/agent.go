// Package agent joins a cluster to a management cluster, and then runs the deployer on it.
package agent

import (
	"context"
	"errors"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	provider "github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/version"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
	"github.com/drover-io/drover/pkg/internal/daemon/process"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

// leaseName must not start with "fleet-", which would be taken for a Fleet agent at work.
const leaseName = "drover-agent"

type Options struct {
	// Config reaches the agent's own cluster.
	Config *rest.Config
	Log    *logrus.Entry
	// Namespace holds the agent's credential and its Lease.
	Namespace string
	// Values, if set, are used instead of the bootstrap Secret.
	Values *registration.Values
	// Labels are for a Cluster that joining creates. They win over those in the values.
	Labels map[string]string
	// Providers are those that a chart's login may name. The server's are never asked.
	Providers *provider.Providers

	Listen                 string
	Profiling, LeaderElect bool
	Election               process.Timings
}

type agent struct {
	Options
	election *process.Election
	listener *process.Listener
	metrics  *metrics.Metrics
	pool     *connection.Pool
	// connection is to the agent's own cluster, and disconnect closes it.
	connection *connection.Shared
	disconnect func()
	charts     *source.Charts
	running    work.Tracker
	store      store
	joiner     *joiner
	// Each of these is used by one goroutine at a time, and outlasts the sessions.
	stateLog, joinLog, credentialLog, outageLog problemLog
}

func Run(ctx context.Context, options Options) error {
	options.Log.Infof("Starting Drover's agent %s", version.String())
	listener, err := process.Listen(options.Listen, options.Profiling, options.Log)
	if err != nil {
		return err
	}
	defer listener.Close()
	a := &agent{Options: options, listener: listener}
	if a.metrics, err = metrics.New(listener.Registry); err != nil {
		return err
	}
	if a.store, err = newStore(options.Config, options.Namespace); err != nil {
		return err
	}
	a.joiner = &joiner{store: a.store, log: a.Log, values: a.Values, labels: a.Labels, warned: sets.New[string]()}
	if !a.retry(ctx, a.store.provideNamespace) {
		return nil
	}
	var leases []types.NamespacedName
	if options.LeaderElect {
		leases = append(leases, types.NamespacedName{Namespace: options.Namespace, Name: leaseName})
		// A replica that stands by is ready, or a rolling update would wait for it for ever.
		listener.SetReady("")
	}
	a.election = &process.Election{Config: options.Config, Leases: leases, Timings: options.Election, Log: options.Log}
	return a.election.Lead(ctx, a.lead)
}

func (a *agent) lead(stop, lease context.Context) (err error) {
	ctx, cancel := context.WithCancel(lease)
	defer cancel()
	a.pool = connection.NewPool(ctx, a.Log, a.metrics)
	a.pool.LocalFence = a.election.Leads
	if a.connection, a.disconnect, err = a.pool.Acquire(connection.Local, a.Config); err != nil {
		return err
	}
	a.charts = source.NewCharts(source.Options{Log: a.Log, OnFetch: a.metrics.SourceFetch, Providers: a.Providers})
	a.listener.SetReady("not connected to the management cluster yet")
	go a.retry(ctx, a.attempt)
	process.Shutdown(stop, lease, cancel, func(ctx context.Context) {
		a.running.Close()
		a.running.Wait(ctx)
	})
	a.Log.Info("Stopped")
	return nil
}

// retry repeats try until it succeeds, and reports false if ctx ends first.
func (a *agent) retry(ctx context.Context, try func(context.Context) error) bool {
	for failed := new(failures); ; {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		a.stateLog.warn(a.Log, err)
		a.listener.SetReady(err.Error())
		if !work.Sleep(ctx, failed.delayAfter(err)) {
			return false
		}
	}
}

// attempt finds or obtains a credential, and works with it for as long as it is accepted.
func (a *agent) attempt(ctx context.Context) error {
	current, err := a.store.credential(ctx)
	if err != nil && !errors.Is(err, errUnusable) {
		return err
	}
	current, joinErr := a.joiner.renew(ctx, current)
	if current == nil {
		return errors.Join(err, joinErr)
	}
	// The credential that the agent has may still work.
	a.joinLog.warn(a.Log, joinErr)
	err = a.serve(ctx, current, joinErr != nil)
	a.joiner.rejected = apierrors.IsUnauthorized(err)
	return err
}

// problemLog is the last problem of one sort that was logged.
type problemLog string

// warn logs err unless it repeats the last one. A nil error says that the problem is over.
func (last *problemLog) warn(log *logrus.Entry, err error) {
	if err == nil {
		*last = ""
	} else if text := problemLog(err.Error()); text != *last {
		*last = text
		log.Warn(err)
	}
}
