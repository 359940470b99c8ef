package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// heartbeatRetry is how often a failed heartbeat is offered again. The transport decides when one is sent.
const heartbeatRetry = 2 * time.Second

func (s *session) requestHeartbeat() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *session) contact() deployer.Contact {
	if d := s.deployer.Load(); d != nil {
		return d.Contact()
	}
	return deployer.Contact{}
}

// sendHeartbeats reports to the management cluster until ctx ends. It ends the session when access is denied.
func (s *session) sendHeartbeats(ctx context.Context, current *credential) {
	reporter := &reporter{session: s, every: heartbeat.AgentEvery}
	timer := time.NewTimer(reporter.every)
	defer timer.Stop()
	for failing, stored, lastSuccess := false, false, time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
			if contact := s.contact(); !contact.Probed && !contact.Replaced {
				continue
			}
		case <-timer.C:
		}
		contact := s.contact()
		if contact.Replaced {
			s.end(errReplaced)
			return
		}
		if contact.ClusterUID != "" && !stored {
			err := s.store.restoreCredential(ctx, current)
			s.credentialLog.warn(s.Log, err)
			stored = err == nil
		}
		err := reporter.send(ctx, contact)
		switch {
		case ctx.Err() != nil:
			return
		case isAccessDenied(err):
			s.end(s.up.explain(err))
			return
		case err != nil:
			if errors.Is(err, context.DeadlineExceeded) {
				// The watches went the same way, and would wait on their dead connections for minutes.
				s.up.closeConnections()
			}
			s.outageLog.warn(s.Log, s.up.unreachable(err))
			timer.Reset(wait.Jitter(heartbeatRetry, 0.5))
		default:
			if failing {
				s.outageLog.warn(s.Log, nil)
				s.Log.Info("The management cluster answers again")
				s.reconcileAll()
			}
			timer.Reset(wait.Jitter(reporter.every, heartbeat.AgentJitter))
		}
		if failing = err != nil; !failing {
			lastSuccess = time.Now()
		}
		s.disconnected.Store(time.Since(lastSuccess) > heartbeat.SilentAfter(reporter.every))
	}
}

// reconcileAll has every deployment reconciled now, since a status that could not be written waits out a back-off.
func (s *session) reconcileAll() {
	if d := s.deployer.Load(); d != nil {
		for _, bd := range d.Inbox.Deployments() {
			d.DeploymentChanged(nil, bd)
		}
	}
}

// refusedStatuses remembers the deployments whose status the management cluster refuses.
// An agent may record no Event, so it reports them in its heartbeat.
type refusedStatuses struct {
	*clients.Refusals
	changed func()

	mu       sync.Mutex
	messages map[string]string
}

// record takes the outcome of a status write. A nil error also stands for a deployment that is gone.
func (r *refusedStatuses) record(bd *fleet.BundleDeployment, err error) {
	message := r.Report("update the status of", "BundleDeployment", cache.MetaObjectToName(bd), err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.messages[bd.Name] == message || message == "" && err != nil {
		return
	}
	if r.messages[bd.Name] = message; message == "" {
		delete(r.messages, bd.Name)
	}
	r.changed()
}

func (r *refusedStatuses) first() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.messages) == 0 {
		return ""
	}
	return r.messages[slices.Min(slices.Collect(maps.Keys(r.messages)))]
}
