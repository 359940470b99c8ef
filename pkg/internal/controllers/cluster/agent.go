package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// heartbeat is an agent's last report, and when the server saw it. The two clocks need not agree.
type heartbeat struct{ says, at time.Time }

// listen returns what a pulled cluster's agent reports, or that it has fallen silent.
func (h *handler) listen(cluster *fleet.Cluster) deployer.Contact {
	agent, name := cluster.Status.Agent, nameOf(cluster.Namespace+"/"+cluster.Name)
	if agent.LastSeen == nil {
		return deployer.Contact{Probed: true, Unreachable: "no agent has checked in: install one there, or set spec.kubeConfigSecret"}
	}
	h.mu.Lock()
	last, known := h.heard[name]
	if !known || !last.says.Equal(agent.LastSeen.Time) {
		last = heartbeat{says: agent.LastSeen.Time, at: time.Now()}
		if !known && time.Since(agent.LastSeen.Time) > deployer.SilentAfter {
			// Agents report to the API server, so they went on while this process was down.
			last.at = agent.LastSeen.Time
		}
		h.heard[name] = last
	}
	h.mu.Unlock()

	left := deployer.SilentAfter - time.Since(last.at)
	if left <= 0 {
		return deployer.Contact{Probed: true, Unreachable: fmt.Sprintf("its agent has been silent since %s: see the agent's log", agent.LastSeen.UTC().Format(time.RFC3339))}
	}
	h.clusters.AddAfter(name, left)
	clip := func(text string) string { return status.Clip(text, 2048) }
	return deployer.Contact{
		Probed: true, Swept: true, ClusterUID: status.Clip(agent.ClusterUID, 64),
		Unreachable: clip(agent.Unreachable), Held: clip(agent.Held), Leftovers: clip(agent.Leftovers),
	}
}

// maxOtherClusters bounds the questions that an agent may have open.
const maxOtherClusters = 100

// answerAgent returns status.otherClusters with every identity looked up. Each heartbeat renews the answers.
func (h *handler) answerAgent(cluster *fleet.Cluster) map[string]string {
	scopes, answers := slices.Sorted(maps.Keys(cluster.Status.OtherClusters)), map[string]string{}
	for _, scope := range scopes[:min(len(scopes), maxOtherClusters)] {
		answers[scope] = fleet.NoCluster
		for _, other := range h.Clusters.Indexed(indexByScope, scope) {
			answers[scope] = other.Namespace + "/" + other.Name
		}
	}
	return answers
}
