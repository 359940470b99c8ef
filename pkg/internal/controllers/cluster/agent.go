package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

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
