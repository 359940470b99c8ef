package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

// heartbeats follows the agents' Leases. One that is renewed in time causes no other work.
type heartbeats struct {
	*clients.Management
	management *connection.Shared

	mu sync.Mutex
	// leases is keyed by cluster namespace.
	leases map[string]beat
	// agents is how many Clusters were not pushed to at the time counted.
	agents  int
	counted time.Time
}

const (
	indexPulled = "drover.io/pulled"
	// countEvery keeps counting the agents from costing each reconcile time for the whole fleet.
	countEvery = 5 * time.Second
)

func newHeartbeats(ctx context.Context, m *clients.Management, management *connection.Shared) (*heartbeats, error) {
	m.Clusters.Cache().AddIndexer(indexPulled, func(cluster *fleet.Cluster) ([]string, error) {
		return []string{strconv.FormatBool(!IsPushed(cluster))}, nil
	})
	informer := clients.NewInformer(m.K8s.CoordinationV1().RESTClient(), "leases", "",
		"", "metadata.name="+heartbeat.AgentLease, &coordinationv1.Lease{})
	h := &heartbeats{Management: m, management: management, leases: map[string]beat{}}
	m.OnceSynced(ctx, func() { go informer.RunWithContext(ctx) })
	return h, clients.Observe(ctx, informer, h.onLease)
}

func (h *heartbeats) onLease(old, now *coordinationv1.Lease) {
	if now == nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.leases, old.Namespace)
		return
	}
	matters := h.record(now)
	cluster := h.ClusterOf(now.Namespace)
	if cluster != nil && (matters || len(cluster.Status.OtherClusters) > 0) {
		h.Clusters.Enqueue(cluster.Namespace, cluster.Name)
	}
}

// record reports whether the agent was overdue, or now will be sooner than its Cluster's next reconcile expects.
func (h *heartbeats) record(lease *coordinationv1.Lease) (matters bool) {
	if lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
		return false
	}
	lifetime := time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second
	h.mu.Lock()
	defer h.mu.Unlock()
	last, now := h.leases[lease.Namespace], time.Now()
	next := last.after(lease.Spec.RenewTime.Time, lifetime, now)
	h.leases[lease.Namespace] = next
	return !now.Before(last.expiry()) || next.expiry().Before(last.expiry())
}

func (h *heartbeats) leaseOf(cluster *fleet.Cluster) beat {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.leases[naming.ClusterNamespace(cluster.Namespace, cluster.Name)]
}

// secondsFor returns a pulled Cluster's status.heartbeatSeconds.
func (h *heartbeats) secondsFor(cluster *fleet.Cluster) int32 {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.counted) > countEvery {
		h.agents, h.counted = len(h.Clusters.Indexed(indexPulled, "true")), time.Now()
	}
	current := time.Duration(cluster.Status.HeartbeatSeconds) * time.Second
	return int32(heartbeat.AgentInterval(h.agents, current).Seconds())
}

// refresh reads an agent's heartbeats from the API server, since the watches may lag.
func (h *heartbeats) refresh(ctx context.Context, cluster *fleet.Cluster, reported *beat) error {
	leases := h.K8s.CoordinationV1().Leases(naming.ClusterNamespace(cluster.Namespace, cluster.Name))
	lease, err := leases.Get(ctx, heartbeat.AgentLease, metav1.GetOptions{})
	// A server without rights to the Lease has given its agents none, and they report on the Cluster.
	if err == nil {
		h.record(lease)
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}
	live, err := h.Clusters.Get(cluster.Namespace, cluster.Name, metav1.GetOptions{})
	if err == nil {
		*reported = reported.afterReport(live.Status.Agent, time.Now())
	}
	return err
}

// agentState is what the server remembers of a Cluster's agent.
type agentState struct {
	// report follows status.agent.lastSeen.
	report beat
	// confirmedSilent is set once the API server has shown that there is no later heartbeat.
	confirmedSilent bool
}

// contact returns what a Cluster's agent reports, and when to ask again, which is zero if there is no need.
// While it is not known whether the agent runs, the Contact is not Probed, and the conditions stay as they are.
func (h *heartbeats) contact(
	ctx context.Context, cluster *fleet.Cluster, last *agentState,
) (_ deployer.Contact, until time.Time, err error) {
	agent := cluster.Status.Agent
	if agent.LastSeen == nil {
		return unreachable("no agent has checked in: install one there, or set spec.kubeConfigSecret"), until, nil
	}
	last.report = last.report.afterReport(agent, time.Now())
	verdict, until := judge(h.leaseOf(cluster), last.report, h.management.AnsweringSince(), time.Now())
	if verdict == silent && !last.confirmedSilent {
		if err := h.refresh(ctx, cluster, &last.report); err != nil {
			return deployer.Contact{}, until, fmt.Errorf("reading the agent's heartbeat: %w", err)
		}
		verdict, until = judge(h.leaseOf(cluster), last.report, h.management.AnsweringSince(), time.Now())
	}
	last.confirmedSilent = verdict == silent
	switch verdict {
	case excused:
		return deployer.Contact{}, until, nil
	case silent:
		since := slices.MaxFunc([]time.Time{last.report.sent, h.leaseOf(cluster).sent}, time.Time.Compare)
		why := "its agent has been silent since " + since.UTC().Format(time.RFC3339) + ": see the agent's log"
		return unreachable(why), until, nil
	}
	clip := func(text string) string { return status.Clip(text, maxAgentMessage) }
	return deployer.Contact{
		Probed: true, Swept: true, ClusterUID: status.Clip(agent.ClusterUID, 64),
		Unreachable: clip(agent.Unreachable), Held: clip(agent.Held), Leftovers: clip(agent.Leftovers),
	}, until, nil
}

func unreachable(why string) deployer.Contact {
	return deployer.Contact{Probed: true, Unreachable: why}
}

// maxOtherClusters bounds the questions that an agent may have open.
const maxOtherClusters = 100

// lookUpOtherClusters returns status.otherClusters with an answer for each identity that the agent asks about.
// Each heartbeat renews the answers.
func lookUpOtherClusters(m *clients.Management, cluster *fleet.Cluster) map[string]string {
	scopes, answers := slices.Sorted(maps.Keys(cluster.Status.OtherClusters)), map[string]string{}
	for _, scope := range scopes[:min(len(scopes), maxOtherClusters)] {
		answers[scope] = fleet.NoCluster
		for _, other := range m.Clusters.Indexed(indexByScope, scope) {
			answers[scope] = other.Namespace + "/" + other.Name
		}
	}
	return answers
}
