package bundle

import (
	"fmt"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// checkInputs finds, for each targeted cluster, what holds it or keeps it from being Ready.
func (p *pass) checkInputs() {
	if download := p.bundle.Spec.HelmOpOptions; download != nil {
		p.access, p.accessErr = p.Sources.ChartAccess(p.bundle.Namespace, download.SecretName)
	}
	sources := map[fleet.DownstreamResource]error{}
	for _, s := range p.targeted {
		switch {
		case s.want.err != nil:
			s.held, s.failure = true, s.want.err
		case p.accessErr != nil:
			s.held, s.failure = true, p.accessErr
		case needsNewerAgent(s):
			s.held, s.failure = true, errOldAgent
		default:
			// The deployer waits for a source by itself, so the deployment is written regardless.
			s.failure = p.describeSources(s.want.revision.Options.DownstreamResources, sources)
			if s.failure == nil && s.bd != nil {
				s.failure = p.Unstaged.Of(s.bd)
			}
		}
		switch {
		case s.identity == "":
			s.held, s.waiting = true, "waiting for the Cluster to be set up"
		case s.deleting():
			s.held, s.waiting = true, "waiting for the removal of its earlier deployment to finish"
		case s.bd != nil && s.restored() && !s.current():
			if missing := p.missingGroups(s.cluster.Namespace); len(missing) > 0 {
				// The group may be on its way from the backup, and would change what the cluster gets.
				s.held, s.failure = true, fmt.Errorf("its deployment was restored from a backup, and stays as it is while the targets name a ClusterGroup that does not exist (%s): create the group, or remove the target", strings.Join(missing, ", "))
			}
		}
	}
}
