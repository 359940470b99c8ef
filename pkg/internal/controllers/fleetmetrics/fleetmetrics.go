// Package fleetmetrics serves the metrics about the objects of Fleet's API, under Drover's names and Fleet's.
//
// Each is read from the caches at a scrape, so an object that is gone leaves no series.
package fleetmetrics

import (
	"errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

type Options struct {
	// FleetNames adds the gauges that Fleet has.
	FleetNames bool
	// SkipGitRepos leaves out the readiness of GitRepos, which someone else serves.
	SkipGitRepos bool
}

func Register(m *clients.Management, options Options) error {
	err := m.Metrics.Readiness("HelmOp", func(report func(string, string, metrics.State)) {
		for _, op := range m.HelmOps.In("") {
			report(op.Namespace, op.Name, status.Readiness(op, op.Status.Conditions))
		}
	})
	if !options.SkipGitRepos {
		err = errors.Join(err, m.Metrics.Readiness("GitRepo", func(report func(string, string, metrics.State)) {
			for _, repo := range m.GitRepos.In("") {
				report(repo.Namespace, repo.Name, status.Readiness(repo, repo.Status.Conditions))
			}
		}))
	}
	if options.FleetNames {
		err = errors.Join(err, registerFleetNames(m))
	}
	return errors.Join(err, registerClusters(m))
}

func registerClusters(m *clients.Management) error {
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
			for _, state := range status.States {
				report(counts[state], string(state))
			}
		})
	return errors.Join(reachable, deployments)
}
