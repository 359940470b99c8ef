package connection

import (
	"context"
	"errors"
	"net"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// A cluster is unreachable after three failed probes in a row, or sooner if the second gets no answer.
// That takes 35 seconds at most.
const (
	probeEvery   = 10 * time.Second
	probeAgain   = time.Second
	probeTimeout = 10 * time.Second
)

var probeBackoff = fault.Backoff{First: probeAgain, Max: probeEvery}

// health is what the probes have found so far. Only the probing goroutine replaces it.
type health struct {
	probed   bool
	err      error
	state    downstream.ClusterState
	replaced bool
}

// Subscribe calls changed, which must not block, when Reachable, Replaced or Fleet's Leases change.
// The first call starts the probes.
func (s *Shared) Subscribe(changed func()) (stop func()) {
	s.subscribers.Store(&changed, true)
	s.startProbes.Do(func() { go s.probe() })
	return func() { s.subscribers.Delete(&changed) }
}

// Reachable returns why the API server does not answer, or nil. probed is false until the first probe has ended.
func (s *Shared) Reachable() (probed bool, err error) {
	h := s.health.Load()
	return h.probed, h.err
}

// AnsweringSince returns since when every probe has succeeded, and is zero if the last one has not.
// Unlike Reachable, it notices a break that only one probe met.
func (s *Shared) AnsweringSince() time.Time { return ptr.Deref(s.answeringSince.Load(), time.Time{}) }

// ClusterUID returns the UID of the cluster's namespace kube-system. It is empty until a probe has read that.
func (s *Shared) ClusterUID() string { return string(s.health.Load().state.UID) }

// Replaced reports whether another cluster, or an earlier state of this one, has answered since the connection was opened.
// Its watches and caches are then those of a cluster that is gone, and its users need a new connection.
func (s *Shared) Replaced() bool { return s.health.Load().replaced }

func (s *Shared) notify() {
	for changed := range s.subscribers.Range {
		(*changed.(*func()))()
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
			s.answeringSince.CompareAndSwap(nil, new(time.Now()))
		} else {
			s.answeringSince.Store(nil)
			pause, early = probeBackoff.Delay(failures-1), nil
		}
		// Asking early must not make a short break count as an outage.
		if failures == 0 || failures > 2 || failures == 2 && errors.Is(err, context.DeadlineExceeded) {
			s.FailRequests(connectionFailure(err))
			next, changed := s.health.Load().after(state, stableError(err))
			if s.health.Store(&next); changed {
				s.notify()
			}
		}
		if !work.Sleep(s.Context(), probeAgain) {
			return
		}
		select {
		case <-s.Context().Done():
			return
		case <-early:
		case <-time.After(wait.Jitter(pause, 0.2) - probeAgain):
		}
	}
}

// after returns the health that follows a probe, and whether subscribers need to hear of it.
func (h health) after(state downstream.ClusterState, err error) (next health, changed bool) {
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
	return h, changed
}

// connectionFailure returns what requests fail with while connections are refused or reset, and nil for any other outcome.
// It does not wrap the cause, which client-go would answer with retries of its own.
func connectionFailure(err error) error {
	if !errors.As(err, new(*url.Error)) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return errors.New("the cluster is unreachable")
}

// stableError drops the request and the local port from an error, since they differ between probes.
func stableError(err error) error {
	if provider, ok := errors.AsType[*credential.Error](err); ok {
		return provider
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer within " + probeTimeout.String())
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return &net.OpError{Op: network.Op, Net: network.Net, Addr: network.Addr, Err: network.Err}
	}
	return err
}
