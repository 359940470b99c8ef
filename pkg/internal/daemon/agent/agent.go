// Package agent joins a cluster to a management cluster, and then runs the deployer on it.
package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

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

// Failed attempts are repeated after firstPause, and then ever more slowly, down to lastPause.
const (
	firstPause = 200 * time.Millisecond
	lastPause  = 4 * time.Second
)

// Options configure Run.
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

	Listen                 string
	Profiling, LeaderElect bool
	Election               process.Timings
}

type agent struct {
	Options
	listener *process.Listener
	metrics  *metrics.Metrics
	site     *connection.Shared
	charts   *source.Charts
	running  work.Tracker
	store    store

	// rejected is set while the management cluster does not know the credential.
	rejected bool

	mu sync.Mutex
	// said holds the last complaint on each topic.
	said map[string]string
}

// Run works until ctx ends.
func Run(ctx context.Context, options Options) error {
	options.Log.Infof("Starting Drover's agent %s", version.String())
	listener, err := process.Listen(options.Listen, options.Profiling, options.Log)
	if err != nil {
		return err
	}
	defer listener.Close()
	a := &agent{Options: options, listener: listener, said: map[string]string{}}
	if a.metrics, err = metrics.New(listener.Registry); err != nil {
		return err
	}
	if a.store, err = newStore(options.Config, options.Namespace); err != nil {
		return err
	}
	if !a.persist(ctx, a.store.provideNamespace) {
		return nil
	}
	var leases []types.NamespacedName
	if options.LeaderElect {
		leases = append(leases, types.NamespacedName{Namespace: options.Namespace, Name: leaseName})
		// A replica that stands by is ready, or a rolling update would wait for it for ever.
		listener.SetReady("")
	}
	return process.Lead(ctx, options.Config, leases, options.Election, options.Log, a.lead)
}

func (a *agent) lead(stop, lease context.Context) (err error) {
	ctx, cancel := context.WithCancel(lease)
	defer cancel()
	if a.site, _, err = connection.NewPool(ctx, a.Log, a.metrics).Acquire(connection.Local, a.Config); err != nil {
		return err
	}
	a.charts = source.NewCharts(source.Options{Log: a.Log, OnFetch: a.metrics.SourceFetch})
	a.listener.SetReady("not connected to the management cluster yet")
	go a.persist(ctx, a.attempt)
	process.WindDown(stop, lease, cancel, func(ctx context.Context) {
		a.running.Close()
		a.running.Wait(ctx)
	})
	a.Log.Info("Stopped")
	return nil
}

// persist repeats try until it succeeds, and reports false if ctx ends first.
func (a *agent) persist(ctx context.Context, try func(context.Context) error) bool {
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		a.complain("state", err)
		a.listener.SetReady(err.Error())
		if !sleep(ctx, wait.Jitter(pause, 0.25)) {
			return false
		}
	}
}

// attempt finds or obtains a credential, and works with it for as long as it is accepted.
func (a *agent) attempt(ctx context.Context) error {
	held, err := a.store.credential(ctx)
	if err != nil && !errors.Is(err, errUnusable) {
		return err
	}
	held, joinErr := a.renew(ctx, held)
	if held == nil {
		return errors.Join(err, joinErr)
	}
	// What it has may work yet.
	a.complain("joining", joinErr)
	err = a.serve(ctx, held, joinErr != nil)
	a.rejected = apierrors.IsUnauthorized(err)
	return err
}

// complain logs an error unless it is the topic's last one again. A nil error ends the topic.
func (a *agent) complain(topic string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		delete(a.said, topic)
	} else if a.said[topic] != err.Error() {
		a.said[topic] = err.Error()
		a.Log.Warn(err)
	}
}

func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
