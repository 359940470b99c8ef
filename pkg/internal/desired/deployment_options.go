package desired

import fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"

// WithEffectiveOptions returns a deployment with the options that describe what it has downstream. A restore may create
// a paused deployment anew, with no revision. It then adopts, and later removes, by its staged options.
func WithEffectiveOptions(bd *fleet.BundleDeployment) *fleet.BundleDeployment {
	adopts := bd.Spec.Paused && !bd.Spec.Remove || bd.Status.Release != "" || len(bd.Status.Copies) > 0
	if bd.Spec.DeploymentID != "" || !adopts {
		return bd
	}
	staged := *bd
	staged.Spec.Options = bd.Spec.StagedOptions
	staged.Spec.Options.KeepResources = bd.Spec.StagedOptions.KeepResources || bd.Spec.Options.KeepResources
	return &staged
}
