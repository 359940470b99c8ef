package heartbeat

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycoordinationv1 "k8s.io/client-go/applyconfigurations/coordination/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// AgentLease is the name of the Lease that an agent renews in its cluster namespace.
const AgentLease = "drover-agent-heartbeat-v1"

const (
	// AgentEvery is how often an agent reports, unless its Cluster's status.heartbeatSeconds says otherwise.
	AgentEvery = 15 * time.Second
	// SlowestAgent is the longest interval that a server asks for.
	SlowestAgent = 16 * AgentEvery
	// AgentJitter lengthens each interval by up to this share, so that agents that started together drift apart.
	AgentJitter = 0.1
	// agentsPerStep is how many agents report every AgentEvery, which makes about 32 writes a second.
	agentsPerStep = 500
)

// SilentAfter is how long an agent that reports at the given interval may go unheard. It may miss one heartbeat.
func SilentAfter(every time.Duration) time.Duration { return 2*every + 20*time.Second }

// AgentInterval returns the interval for a fleet of so many agents, given the one that is in force.
// A change is written to every Cluster, so a fleet has to shrink by a fifth before it gets a shorter one back.
func AgentInterval(agents int, current time.Duration) time.Duration {
	needed := func(agents int) time.Duration {
		every := AgentEvery
		for served := agentsPerStep; served < agents && every < SlowestAgent; served *= 2 {
			every *= 2
		}
		return every
	}
	return min(max(current, needed(agents)), needed(agents+agents/4))
}

// RenewAgentLease writes an agent's heartbeat. An apply creates the Lease with a right that is limited to its name.
func RenewAgentLease(
	ctx context.Context, client coordinationclient.LeasesGetter, clusterNamespace string, every time.Duration,
) (*coordinationv1.Lease, error) {
	lease := applycoordinationv1.Lease(AgentLease, clusterNamespace).WithSpec(applycoordinationv1.LeaseSpec().
		WithRenewTime(metav1.NowMicro()).WithLeaseDurationSeconds(int32(SilentAfter(every).Seconds())))
	options := metav1.ApplyOptions{FieldManager: "drover-agent", Force: true}
	return client.Leases(clusterNamespace).Apply(ctx, lease, options)
}
