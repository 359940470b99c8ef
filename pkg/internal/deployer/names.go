package deployer

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
	"github.com/drover-io/drover/pkg/internal/release"
)

// ownerKind is the kind of every release's owner. It is the Bundle, whose name is the same on every cluster.
const ownerKind = "Bundle"

func bundleOf(bd *fleet.BundleDeployment) types.NamespacedName {
	return types.NamespacedName{
		Namespace: bd.Labels[fleet.LabelBundleNamespace],
		Name:      cmp.Or(bd.Labels[fleet.LabelBundleName], bd.Name),
	}
}

func (o *Options) ownerOf(bd *fleet.BundleDeployment) release.Owner {
	bundle := bundleOf(bd)
	return release.Owner{Scope: o.Identity, Kind: ownerKind, Namespace: bundle.Namespace, Name: bundle.Name}
}

// deployedRef returns the release that a deployment's status names.
func deployedRef(bd *fleet.BundleDeployment) (release.Ref, bool) {
	name, _, _ := strings.Cut(bd.Status.Release, ":")
	namespace, name, found := strings.Cut(name, "/")
	return release.Ref{Namespace: namespace, Name: name}, found
}

func coreRef(kind, namespace, name string) downstream.ObjectRef {
	return downstream.ObjectRef{Resource: copies.ID{Kind: kind}.Resource(), Namespace: namespace, Name: name}
}

// namesOf returns the two names that a Bundle's deployment may have. Where Bundles of two workspaces have the same name,
// the first to arrive gets the plain one, so they may swap when a Cluster is created again.
func namesOf(bd *fleet.BundleDeployment) (plain, suffixed string) {
	bundle := bundleOf(bd)
	return bundle.Name, naming.SecondDeployment(bundle.Namespace, bundle.Name)
}

// releasedAs returns the deployment name that bd's release is named after, which outlasts a swap.
func (o *Options) releasedAs(bd *fleet.BundleDeployment) string {
	options := bd.Spec.Options
	if options.Helm != nil && options.Helm.ReleaseName != "" {
		return bd.Name
	}
	ownerOfRelease := func(name string) string { return o.Connection.Releases.MarksOf(releaseRef(name, options)).Owner }
	plain, suffixed := namesOf(bd)
	ours := o.ownerOf(bd).Marks().Owner
	for _, name := range []string{bd.Name, plain, suffixed} {
		if ownerOfRelease(name) == ours {
			return name
		}
	}
	owner := ownerOfRelease(bd.Name)
	if owner != "" && slices.ContainsFunc(o.Inbox.Deployments(), func(other *fleet.BundleDeployment) bool {
		return bundleOf(other).Name == plain && o.ownerOf(other).Marks().Owner == owner
	}) {
		// The other workspace's Bundle has kept the plain name for its release.
		return suffixed
	}
	return bd.Name
}

// hasDeployment reports whether there is a deployment that has this name, or may have had it before a swap.
func (o *Options) hasDeployment(name string) bool {
	if name == "" {
		return false
	}
	return o.Inbox.Deployment(name) != nil || slices.ContainsFunc(o.Inbox.Deployments(), func(bd *fleet.BundleDeployment) bool {
		plain, suffixed := namesOf(bd)
		return name == plain || name == suffixed
	})
}
