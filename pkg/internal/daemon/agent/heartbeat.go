package agent

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/version"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// heartbeatRetry is how often a failed heartbeat is offered again. The transport decides when one is sent.
const heartbeatRetry = 2 * time.Second

func (s *session) requestHeartbeat() { work.Wake(s.wake) }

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

const (
	maxMessage = 2048
	// heartbeatsPerReport is how many heartbeats pass before a report is sent only to renew Fleet's lastSeen.
	heartbeatsPerReport = 60
)

// statusPatch is a merge patch of a Cluster's status.
type statusPatch struct {
	Agent         *report           `json:"agent,omitempty"`
	OtherClusters map[string]string `json:"otherClusters,omitempty"`
}

func (p statusPatch) encode() []byte {
	body, _ := json.Marshal(map[string]statusPatch{"status": p}) // This type always encodes.
	return body
}

// report is a merge patch of fleet.AgentStatus: an empty text clears a field, and a missing one leaves it.
type report struct {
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

// isIn reports whether the report would change nothing in a status but its time.
func (r report) isIn(s fleet.AgentStatus) bool {
	return s.LastSeen != nil && r.Namespace == s.Namespace && r.Version == s.Version && r.Format == s.Format &&
		r.Registration == s.Registration && r.Unreachable == s.Unreachable && r.Held == s.Held &&
		r.Refused == s.Refused &&
		(r.ClusterUID == "" || r.ClusterUID == s.ClusterUID) && (r.Leftovers == nil || *r.Leftovers == s.Leftovers)
}

// reporter sends a session's heartbeats. Each renews the Lease, and writes to the Cluster only what has changed.
type reporter struct {
	*session
	// every is the interval to the next heartbeat.
	every time.Duration
	// written is the status after the last report, which the cache may not show yet.
	written fleet.AgentStatus
	// These are the resource versions after the last writes. Leases may be stored in an etcd of their own.
	leaseVersion, clusterVersion uint64
}

func (r *reporter) send(ctx context.Context, contact deployer.Contact) error {
	var cluster *fleet.Cluster
	if d := r.deployer.Load(); d != nil {
		cluster = d.Inbox.Cluster()
	}
	next := r.reportOf(contact)
	// A server that names no interval reads no Lease.
	if cluster == nil || cluster.Status.HeartbeatSeconds <= 0 {
		r.every = heartbeat.AgentEvery
		return r.patch(ctx, next)
	}
	r.every = time.Duration(cluster.Status.HeartbeatSeconds) * time.Second
	err := r.renew(ctx)
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered && !apierrors.IsTooManyRequests(err) {
		// The right to the Lease may be yet to come. The Cluster's answer says whether all access has ended.
		r.Log.Debugf("Renewing the Lease failed, so the heartbeat goes to the Cluster: %v", err)
		r.every = heartbeat.AgentEvery
		return r.patch(ctx, next)
	}
	if err != nil || next.isIn(r.written) && next.isIn(cluster.Status.Agent) &&
		time.Since(r.written.LastSeen.Time) < heartbeatsPerReport*r.every {
		return err
	}
	return r.patch(ctx, next)
}

func (r *reporter) reportOf(contact deployer.Contact) report {
	if !contact.Probed {
		contact.Unreachable = "its agent is still starting: see the agent's log"
	}
	next := report{
		LastSeen: metav1.Now(), Namespace: r.Namespace, Version: version.String(), Format: fleet.AgentFormat,
		Registration: r.registration, ClusterUID: contact.ClusterUID, Refused: r.refused.first(),
		Unreachable: status.Clip(contact.Unreachable, maxMessage), Held: status.Clip(contact.Held, maxMessage),
	}
	if contact.Swept {
		next.Leftovers = new(status.Clip(contact.Leftovers, maxMessage))
	}
	return next
}

func (r *reporter) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	namespace := naming.ClusterNamespace(r.name.Namespace, r.name.Name)
	lease, err := heartbeat.RenewAgentLease(ctx, r.up.k8s.CoordinationV1(), namespace, r.every)
	if err == nil {
		r.follow(&r.leaseVersion, lease)
	}
	return err
}

func (r *reporter) patch(ctx context.Context, next report) error {
	cluster, err := r.up.patchStatus(ctx, r.name, statusPatch{Agent: &next}.encode())
	if err != nil {
		r.refused.Report("update the status of", "Cluster", cache.ObjectName(r.name), err)
		return err
	}
	r.written = cluster.Status.Agent
	r.follow(&r.clusterVersion, cluster)
	return nil
}

// follow ends the session if a write has got an earlier resource version than the last.
// The watches would wait for versions that have yet to come.
func (r *reporter) follow(last *uint64, written metav1.Object) {
	if downstream.Version(written) < *last {
		r.end(errors.New("the management cluster has gone back to an etcd snapshot: starting again"))
	}
	*last = downstream.Version(written)
}
