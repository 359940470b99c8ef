package cluster

import (
	"maps"
	"slices"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// heartbeat is the time in an agent's last report, and when the server saw that. The two clocks need not agree.
type heartbeat struct{ sent, received time.Time }

// contact returns what a Cluster's agent reports, and how long it may now stay silent. That is zero if it is not heard.
func (last *heartbeat) contact(agent fleet.AgentStatus) (_ deployer.Contact, silentIn time.Duration) {
	if agent.LastSeen == nil {
		return unreachable("no agent has checked in: install one there, or set spec.kubeConfigSecret"), 0
	}
	if first := last.received.IsZero(); first || !last.sent.Equal(agent.LastSeen.Time) {
		*last = heartbeat{sent: agent.LastSeen.Time, received: time.Now()}
		if first && time.Since(last.sent) > deployer.SilentAfter {
			// Agents report to the API server, so they went on while this process was down.
			last.received = last.sent
		}
	}
	if silentIn = deployer.SilentAfter - time.Since(last.received); silentIn <= 0 {
		since := agent.LastSeen.UTC().Format(time.RFC3339)
		return unreachable("its agent has been silent since " + since + ": see the agent's log"), 0
	}
	clip := func(text string) string { return status.Clip(text, maxAgentMessage) }
	return deployer.Contact{
		Probed: true, Swept: true, ClusterUID: status.Clip(agent.ClusterUID, 64),
		Unreachable: clip(agent.Unreachable), Held: clip(agent.Held), Leftovers: clip(agent.Leftovers),
	}, silentIn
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
