package bundle

import (
	"fmt"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// checkAgent keeps from a cluster's agent what it is too old to deploy. An agent that has not reported yet may be of
// Drover's first release, so it is waited for where that would ignore a field and deploy something else.
func checkAgent(p *placement, access *desired.ChartAccess) (waiting string, _ error) {
	format, reported := cluster.DeployerFormat(p.cluster)
	revision := &p.want.Revision
	var ignored []string
	if format < fleet.AgentFormatPatches {
		ignored = desired.PatchFormatFields(&revision.Options)
		if desired.DigestsOf(revision.ID).Archive != "" {
			ignored = append(ignored, fleet.AnnotationVerifySecret)
		}
		if len(access.Login[fleet.KeyCredentialProvider]) > 0 {
			ignored = append(ignored, "a login's "+fleet.KeyCredentialProvider)
		}
	}
	var problem string
	switch {
	case reported && access.Storage != nil && format < fleet.AgentFormatRegistry:
		problem = "the Bundle's files are in a registry, which this cluster's agent is too old to pull from"
	case reported && format < formatOfFiles(p.want):
		problem = "the Bundle has files with Secret data, or in a newer format, " +
			"which this cluster's agent is too old to read"
	case len(ignored) > 0:
		fields := strings.Join(ignored, " and ")
		problem, waiting = "this cluster's agent is too old for "+fields, "an old one ignores "+fields
	case format < fleet.AgentFormatCopies && desired.HasShapedCopies(&revision.Options):
		waiting = "downstreamResources uses as or keys"
		problem = waiting + ", which this cluster's agent is too old to read"
	default:
		return "", nil
	}
	if !reported {
		return "waiting for the cluster's agent to report, since " + waiting, nil
	}
	return "", fmt.Errorf("%s: upgrade the agent; until then the cluster stays as it is", problem)
}

// formatOfFiles is the oldest format of an agent that can read a deployment's files.
func formatOfFiles(want *cachedDeployment) int {
	switch files := desired.FilesOf(want.Revision.ID); {
	case !files.Selected:
	case want.Files.Decrypted:
		return fleet.AgentFormatDecrypted
	case files.SecretFiles != "" || want.Files.NewFormat:
		return fleet.AgentFormatFiles
	}
	return 0
}
