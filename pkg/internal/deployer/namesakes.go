package deployer

import (
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/release"
)

// namesOf returns the two names that a Bundle's deployment may have. Of namesakes from two
// workspaces the first to arrive gets the plain one, so they may swap when a Cluster is re-created.
func namesOf(bd *fleet.BundleDeployment) (plain, suffixed string) {
	bundle := bundleOf(bd)
	return bundle.Name, naming.SecondDeployment(bundle.Namespace, bundle.Name)
}

// releasedAs returns the deployment name that bd's release goes by, which outlasts a swap.
func (d *Deployer) releasedAs(bd *fleet.BundleDeployment) string {
	options := bd.Spec.Options
	if options.Helm != nil && options.Helm.ReleaseName != "" {
		return bd.Name
	}
	holderOf := func(name string) string {
		return d.Connection.Releases.MarksOf(release.Ref{Namespace: options.ReleaseNamespace(), Name: naming.ReleaseName(name)}).Owner
	}
	plain, suffixed := namesOf(bd)
	ours := d.ownerOf(bd).Marks().Owner
	for _, name := range []string{bd.Name, plain, suffixed} {
		if holderOf(name) == ours {
			return name
		}
	}
	if holder := holderOf(bd.Name); holder != "" && slices.ContainsFunc(d.Inbox.Deployments(), func(other *fleet.BundleDeployment) bool {
		return bundleOf(other).Name == plain && d.ownerOf(other).Marks().Owner == holder
	}) {
		// A namesake has kept the plain name for its release.
		return suffixed
	}
	return bd.Name
}

// hasDeployment reports whether there is a deployment that has this name, or may have had it before a swap.
func (d *Deployer) hasDeployment(name string) bool {
	return name != "" && (d.Inbox.Deployment(name) != nil || slices.ContainsFunc(d.Inbox.Deployments(), func(bd *fleet.BundleDeployment) bool {
		plain, suffixed := namesOf(bd)
		return name == plain || name == suffixed
	}))
}
