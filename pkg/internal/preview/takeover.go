package preview

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/live"
	"github.com/drover-io/drover/pkg/internal/revision"
)

// HasContent reports whether a deployment's chart can be had: it is downloaded, or its Content still exists.
func (p *Previewer) HasContent(bd *fleet.BundleDeployment) bool {
	if bd.Spec.HelmChartOptions != nil {
		return true
	}
	// One that cannot be read is of no more use than one that is gone.
	content, _ := live.Get[fleet.Content](p.Base, "", revision.ContentOf(bd.Spec.DeploymentID))
	return content != nil
}
