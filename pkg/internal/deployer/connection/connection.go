// Package connection shares what belongs to one API server between all who work on it: the transport, the release engine,
// the monitor, the health probe, and the watches on copies and Leases.
package connection

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// How many releases are worked on at once.
const (
	perConnection = 8
	perProcess    = 32
)

// Local is the key of the cluster that the process itself is configured for.
const Local = "local"

// Shared is one API server, reached with one set of credentials.
type Shared struct {
	*downstream.Connection
	Releases *release.Engine
	Monitor  *monitor.Monitor
	// Leases are those of kube-system.
	Leases coordinationclient.LeaseInterface
	// Slots go into the options of each queue that runs Helm here.
	Slots []*work.Slots
	// QuickSlots go into those of the other queues, so that no Helm operation holds up the rotation of a Secret.
	QuickSlots []*work.Slots
	// Copies and FleetLeases start their watches when they are first called.
	Copies      func() (*copies.Watch, error)
	FleetLeases func() *FleetLeases

	close context.CancelFunc
	// users is guarded by the pool's lock.
	users int

	startProbes, startLeaseWatch sync.Once
	health                       atomic.Pointer[health]
	// answeringSince is nil until a probe succeeds, and after each that fails.
	answeringSince atomic.Pointer[time.Time]
	// subscribers is a set of *func(), and leaseSubscribers holds one for each Lease's name.
	subscribers, leaseSubscribers sync.Map
}

// Pool holds the connections that are in use.
type Pool struct {
	// LocalFence guards the writes of the connection Local, and Fence those of all others. Set them before Acquire.
	LocalFence, Fence fence.Fence

	ctx     context.Context
	log     *logrus.Entry
	metrics *metrics.Metrics
	slots   *work.Slots

	mu    sync.Mutex
	byKey map[string]*Shared
}

// NewPool returns a pool whose connections close when ctx ends, at the latest.
func NewPool(ctx context.Context, log *logrus.Entry, m *metrics.Metrics) *Pool {
	return &Pool{ctx: ctx, log: log, metrics: m, slots: work.NewSlots(perProcess), byKey: map[string]*Shared{}}
}

// Acquire returns the connection for key, which must stand for all of config. It makes no request.
// The connection closes once everyone has called done. One that is Replaced is not handed out again.
func (p *Pool) Acquire(key string, config *rest.Config) (s *Shared, done func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s = p.byKey[key]; s == nil || s.Replaced() {
		if s, err = p.open(config); err != nil {
			return nil, nil, err
		}
		if key == Local {
			s.Guard(p.LocalFence)
		} else {
			s.Guard(p.Fence)
		}
		p.byKey[key] = s
	}
	s.users++
	return s, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.users--; s.users == 0 {
			if s.close(); p.byKey[key] == s {
				delete(p.byKey, key)
			}
		}
	}), nil
}

func (p *Pool) open(config *rest.Config) (*Shared, error) {
	ctx, cancel := context.WithCancel(p.ctx)
	connection, err := downstream.Connect(ctx, config, p.log.WithField("server", config.Host))
	if err != nil {
		cancel()
		return nil, err
	}
	coordination, err := coordinationclient.NewForConfigAndClient(connection.Own.Config, connection.Own.HTTP)
	if err != nil {
		cancel()
		return nil, err
	}
	s := &Shared{
		Connection: connection,
		Releases:   release.NewEngine(connection, p.metrics),
		Monitor:    monitor.New(connection),
		Leases:     coordination.Leases(metav1.NamespaceSystem),
		Slots:      []*work.Slots{work.NewSlots(perConnection), p.slots},
		QuickSlots: []*work.Slots{work.NewSlots(2 * perConnection)},
		close:      cancel,
	}
	s.health.Store(&health{})
	s.FleetLeases = sync.OnceValue(func() *FleetLeases { return watchFleetLeases(connection, s.notify) })
	s.Copies = sync.OnceValues(func() (*copies.Watch, error) {
		return copies.NewWatch(connection.Context(), connection.Own.Core.RESTClient(), p.metrics)
	})
	return s, nil
}
