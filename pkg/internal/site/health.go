package site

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
)

// A cluster is out of reach after two failed probes in a row, which takes 35 seconds at most.
const (
	probeEvery   = 10 * time.Second
	probeAgain   = 2 * time.Second
	probeTimeout = 10 * time.Second
)

type health struct {
	start sync.Once

	mu        sync.Mutex
	probed    bool
	err       error
	listeners map[*func()]bool
}

// Subscribe calls changed, which must not block, when the site's reachability or Fleet's Leases change. The first call starts the probes.
func (s *Site) Subscribe(changed func()) (stop func()) {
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
func (s *Site) Reachable() (probed bool, err error) {
	s.health.mu.Lock()
	defer s.health.mu.Unlock()
	return s.health.probed, s.health.err
}

func (s *Site) announce() {
	s.health.mu.Lock()
	listeners := slices.Collect(maps.Keys(s.health.listeners))
	s.health.mu.Unlock()
	for _, listener := range listeners {
		(*listener)()
	}
}

func (s *Site) probe() {
	h := &s.health
	for failures := 0; ; {
		ctx, cancel := context.WithTimeout(s.Context(), probeTimeout)
		err := steady(s.Probe(ctx))
		cancel()
		if s.Context().Err() != nil {
			return
		}
		pause := probeEvery
		if failures++; err == nil {
			failures = 0
		} else {
			pause = min(time.Duration(failures)*probeAgain/2, 2*probeAgain)
		}

		h.mu.Lock()
		// The first cause of an outage stands, so that its symptoms do not rewrite every status.
		changed := failures != 1 && (!h.probed || (err == nil) != (h.err == nil))
		if changed {
			h.probed, h.err = true, err
		}
		h.mu.Unlock()
		if changed {
			s.announce()
		}
		select {
		case <-s.Context().Done():
			return
		case <-time.After(wait.Jitter(pause, 0.2)):
		}
	}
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
