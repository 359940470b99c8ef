package connection

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// A cluster is out of reach after three failed probes in a row, or sooner if the second gets no answer. That takes 35 seconds at most.
// The pause after a failure doubles from probeAgain to probeEvery.
const (
	probeEvery   = 10 * time.Second
	probeAgain   = time.Second
	probeTimeout = 10 * time.Second
)

type health struct {
	start sync.Once

	mu        sync.Mutex
	probed    bool
	err       error
	state     downstream.ClusterState
	replaced  bool
	listeners map[*func()]bool
}

// Subscribe calls changed, which must not block, when Reachable, Replaced or Fleet's Leases change. The first call starts the probes.
func (s *Shared) Subscribe(changed func()) (stop func()) {
	h := &s.health
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners[&changed] = true
	h.start.Do(func() { go s.probe() })
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.listeners, &changed)
	}
}

// Reachable returns why the API server does not answer, or nil. probed is false until the first probe has ended.
func (s *Shared) Reachable() (probed bool, err error) {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.probed, s.health.err
}

// ClusterUID returns the UID of the cluster's namespace kube-system. It is empty until a probe has read that.
func (s *Shared) ClusterUID() string {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return string(s.health.state.UID)
}

// Replaced reports whether another cluster, or an earlier state of this one, has answered since the site was opened.
// Its watches and caches are then those of a cluster that is gone, and its users need a new site.
func (s *Shared) Replaced() bool {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.replaced
}

func (s *Shared) announce() {
	s.health.mu.Lock()
	listeners := slices.Collect(maps.Keys(s.health.listeners))
	s.health.mu.Unlock()
	for _, listener := range listeners {
		(*listener)()
	}
}

func (s *Shared) probe() {
	for failures := 0; ; {
		ctx, cancel := context.WithTimeout(s.Context(), probeTimeout)
		state, err := s.Probe(ctx)
		cancel()
		if s.Context().Err() != nil {
			return
		}
		// A broken connection is a reason to ask early: the cluster may be down, or another may answer now.
		pause, early := probeEvery, s.Interrupted()
		if failures++; err == nil {
			failures = 0
		} else {
			pause, early = min(probeAgain<<min(failures-1, 4), probeEvery), nil
		}
		// Asking early must not make a short break count as an outage.
		if failures == 0 || failures > 2 || failures == 2 && errors.Is(err, context.DeadlineExceeded) {
			s.FailRequests(connectionFailure(err))
			if s.health.record(state, steady(err)) {
				s.announce()
			}
		}
		if !sleep(s.Context(), probeAgain, nil) || !sleep(s.Context(), wait.Jitter(pause, 0.2)-probeAgain, early) {
			return
		}
	}
}

// record takes in a probe's outcome, and reports whether that is news.
func (h *health) record(state downstream.ClusterState, err error) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The first cause of an outage stands, so that its symptoms do not rewrite every status.
	if changed = !h.probed || (err == nil) != (h.err == nil); changed {
		h.probed, h.err = true, err
	}
	switch {
	case err != nil || h.replaced || state.UID == "":
	case state.Follows(h.state):
		h.state, changed = state, changed || state.UID != h.state.UID
	default:
		h.replaced, changed = true, true
	}
	return changed
}

// sleep ends early if wake yields, and reports false if ctx ends.
func sleep(ctx context.Context, pause time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-wake:
	case <-time.After(pause):
	}
	return true
}

// connectionFailure returns what requests fail with while connections are refused or reset, and nil for any other outcome.
// It does not wrap the cause, which client-go would answer with retries of its own.
func connectionFailure(err error) error {
	if !errors.As(err, new(*url.Error)) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return errors.New("the cluster is unreachable")
}

// steady drops the request and the local port from an error.
func steady(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer within " + probeTimeout.String())
	}
	if request := new(url.Error); errors.As(err, &request) {
		err = request.Err
	}
	if network := new(net.OpError); errors.As(err, &network) {
		return &net.OpError{Op: network.Op, Net: network.Net, Addr: network.Addr, Err: network.Err}
	}
	return err
}
