// Package fleetmetrics serves the metrics about the objects of Fleet's API, under Drover's names and Fleet's.
//
// Each is read from the caches at a scrape, so an object that is gone leaves no series.
package fleetmetrics

import (
	"errors"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// Options choose the metrics.
type Options struct {
	// FleetNames adds the gauges that Fleet has.
	FleetNames bool
	// SkipGitRepos leaves out the readiness of GitRepos, which someone else serves.
	SkipGitRepos bool
}

// Register adds the metrics.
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
	return err
}
