package cluster

import (
	"errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

func addMetrics(m *clients.Management) error {
	reachable := m.Metrics.Gauge("drover_cluster_reachable", "Whether a cluster's API server answers, or its agent reports.",
		[]string{"namespace", "cluster"}, func(report func(float64, ...string)) {
			for _, cluster := range m.Clusters.In("") {
				value := 0.0
				if status.IsTrue(cluster.Status.Conditions, fleet.ConditionReachable) {
					value = 1
				}
				report(value, cluster.Namespace, cluster.Name)
			}
		})
	deployments := m.Metrics.Gauge("drover_deployments", "BundleDeployments by state.",
		[]string{"state"}, func(report func(float64, ...string)) {
			counts := map[fleet.BundleState]float64{}
			for _, bd := range m.Deployments.In("") {
				counts[status.Of(bd, m.ClusterOf(bd.Namespace)).State]++
			}
			for _, state := range []fleet.BundleState{
				fleet.Ready, fleet.NotReady, fleet.Pending, fleet.OutOfSync, fleet.Modified, fleet.WaitApplied, fleet.ErrApplied,
			} {
				report(counts[state], string(state))
			}
		})
	return errors.Join(reachable, deployments)
}
