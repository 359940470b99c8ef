// Package connection shares one cluster's connection, release engine, monitor and watches between all who work on it.
package connection

import (
	"context"
	"sync"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// How many releases are worked on at once.
const (
	perSite    = 8
	perProcess = 32
)

// Local is the key of the cluster that the process itself is configured for.
const Local = "local"

// Shared is one API server, reached with one set of credentials.
type Shared struct {
	*downstream.Connection
	Releases *release.Engine
	Monitor  *monitor.Monitor
	// FleetLeases are those of kube-system.
	Leases coordinationclient.LeaseInterface
	// Slots go into the options of each queue that runs Helm here.
	Slots []*work.Slots
	// ChoreSlots go into those of queues with quicker tasks.
	ChoreSlots []*work.Slots

	metrics *metrics.Metrics
	close   context.CancelFunc
	users   int
	// reopen returns a new site for the same address and credentials.
	reopen func() (*Shared, error)

	leases func() *FleetLeases
	copies func() (*Copies, error)
	health health

	clusterLeases clusterLeases
}

// Pool holds the sites that are in use.
type Pool struct {
	ctx     context.Context
	log     *logrus.Entry
	metrics *metrics.Metrics
	slots   *work.Slots

	mu    sync.Mutex
	sites map[string]*Shared
}

// NewPool returns a pool whose sites close when ctx ends, at the latest.
func NewPool(ctx context.Context, log *logrus.Entry, m *metrics.Metrics) *Pool {
	return &Pool{ctx: ctx, log: log, metrics: m, slots: work.NewSlots(perProcess), sites: map[string]*Shared{}}
}

// Acquire returns the site for key, which must stand for all of config. It makes no request.
// The site closes once everyone has called done. One that is Replaced is not handed out again.
func (p *Pool) Acquire(key string, config *rest.Config) (s *Shared, done func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s = p.sites[key]; s == nil || s.Replaced() {
		if s, err = p.open(config); err != nil {
			return nil, nil, err
		}
		s.reopen = func() (*Shared, error) {
			fresh, _, err := p.Acquire(key, config)
			return fresh, err
		}
		p.sites[key] = s
	}
	s.users++
	return s, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if s.users--; s.users == 0 {
			if s.close(); p.sites[key] == s {
				delete(p.sites, key)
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
		Leases:     coordination.Leases(metav1.NamespaceSystem),
		Connection: connection,
		Releases:   release.NewEngine(connection, p.metrics),
		Monitor:    monitor.New(connection),
		Slots:      []*work.Slots{work.NewSlots(perSite), p.slots},
		ChoreSlots: []*work.Slots{work.NewSlots(2 * perSite)},
		metrics:    p.metrics,
		close:      cancel,
		health:     health{listeners: map[*func()]bool{}},
	}
	s.leases = sync.OnceValue(func() *FleetLeases { return watchFleetLeases(connection, s.announce) })
	s.copies = sync.OnceValues(s.watchCopies)
	return s, nil
}

// Reopen closes a site that is Replaced and has one user, and returns its successor, which stays open as long as the pool.
func (s *Shared) Reopen() (*Shared, error) {
	s.close()
	return s.reopen()
}

// FleetLeases starts watching Fleet's Leases, if nobody has yet. Subscribers hear of their changes.
func (s *Shared) FleetLeases() *FleetLeases { return s.leases() }

// Copies starts watching delivered copies, if nobody has yet.
func (s *Shared) Copies() (*Copies, error) { return s.copies() }
