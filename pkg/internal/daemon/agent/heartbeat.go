package agent

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/version"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

const (
	heartbeatRetry = 2 * time.Second
	maxMessage     = 2048
)

// heartbeat is a merge patch of fleet.AgentStatus: an empty text clears a field, and a missing one leaves it.
type heartbeat struct {
	LastSeen     metav1.Time `json:"lastSeen"`
	Namespace    string      `json:"namespace"`
	Version      string      `json:"version"`
	Format       int         `json:"format"`
	Registration string      `json:"registration"`
	ClusterUID   string      `json:"clusterUID,omitempty"`
	Unreachable  string      `json:"unreachable"`
	Held         string      `json:"held"`
	Refused      string      `json:"refused"`
	Leftovers    *string     `json:"leftovers,omitempty"`
}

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
	timer := time.NewTimer(deployer.HeartbeatEvery)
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
		err := s.sendHeartbeat(ctx, contact)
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
			timer.Reset(deployer.HeartbeatEvery)
		}
		if failing = err != nil; !failing {
			lastSuccess = time.Now()
		}
		s.disconnected.Store(time.Since(lastSuccess) > deployer.SilentAfter)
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

func (s *session) sendHeartbeat(ctx context.Context, contact deployer.Contact) error {
	if !contact.Probed {
		contact.Unreachable = "its agent is still starting: see the agent's log"
	}
	var patch struct {
		Status struct {
			Agent heartbeat `json:"agent"`
		} `json:"status"`
	}
	patch.Status.Agent = heartbeat{
		LastSeen: metav1.Now(), Namespace: s.Namespace, Version: version.String(), Format: fleet.AgentFormat,
		Registration: s.registration, ClusterUID: contact.ClusterUID, Refused: s.refused.first(),
		Unreachable: status.Clip(contact.Unreachable, maxMessage), Held: status.Clip(contact.Held, maxMessage),
	}
	if contact.Swept {
		patch.Status.Agent.Leftovers = new(status.Clip(contact.Leftovers, maxMessage))
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	cluster, err := s.up.patchStatus(ctx, s.name, body)
	if err != nil {
		s.refused.Report("update the status of", "Cluster", cache.ObjectName(s.name), err)
		return err
	}
	if downstream.Version(cluster) < s.version {
		// The watches would wait for versions that have yet to come.
		s.end(errors.New("the management cluster has gone back to an etcd snapshot: starting again"))
	}
	s.version = downstream.Version(cluster)
	return nil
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
