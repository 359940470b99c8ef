package cluster

import fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"

// DeployerFormat returns the newest format that a cluster's deployer reads, as in status.agent.format.
// It is not known until a pulled cluster's agent has reported.
func DeployerFormat(c *fleet.Cluster) (format int, known bool) {
	if IsPushed(c) {
		return fleet.AgentFormat, true
	}
	return c.Status.Agent.Format, c.Status.Agent.Version != ""
}
