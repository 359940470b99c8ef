package bundledeployment

import (
	"slices"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	// dependentsGrace lets the deletions of one commit or command, which arrive one by one, count as one.
	dependentsGrace = 5 * time.Second
	// dependentsRecheck notices a dependent that is to stay after all.
	dependentsRecheck = 10 * time.Second
)

// awaitedDependents returns the Bundles that have to leave a cluster before bd does, and when to check again.
// A dependent that stays declared holds nothing up for long, since nothing would ever end that wait.
func awaitedDependents(m *clients.Management, bd *fleet.BundleDeployment, cluster *fleet.Cluster) (
	names []string, again time.Duration,
) {
	// Another workspace's selector may match too, but one tenant must not hold up another's removal.
	neighbours := slices.DeleteFunc(m.Deployments.In(bd.Namespace), func(other *fleet.BundleDeployment) bool {
		return len(other.Spec.DependsOn) == 0 || other.Status.Removed ||
			other.Labels[fleet.LabelBundleNamespace] != bd.Labels[fleet.LabelBundleNamespace]
	})
	grace, again := dependentsGrace-time.Since(bd.DeletionTimestamp.Time), dependentsRecheck
	for _, other := range neighbours {
		// In a cycle no order is right, and each would wait for the other.
		if other.Name == bd.Name || !dependsOn(other, bd) || reaches(bd, other, neighbours, map[string]bool{}) {
			continue
		}
		if !isLeaving(m, other, cluster) {
			if grace <= 0 {
				continue
			}
			again = min(again, grace)
		}
		names = append(names, other.Labels[fleet.LabelBundleName])
	}
	slices.Sort(names)
	return names, again
}

func dependsOn(dependent, bd *fleet.BundleDeployment) bool {
	// A deployment with an invalid selector reports that, and depends on nothing that can be known.
	dependencies, _ := target.Dependencies(dependent)
	return slices.ContainsFunc(dependencies, func(d target.Dependency) bool { return d.Matches(bd) })
}

// reaches reports whether from depends on to, directly or through others.
func reaches(from, to *fleet.BundleDeployment, all []*fleet.BundleDeployment, visited map[string]bool) bool {
	visited[from.Name] = true
	return len(from.Spec.DependsOn) > 0 && slices.ContainsFunc(all, func(next *fleet.BundleDeployment) bool {
		return !visited[next.Name] && dependsOn(from, next) && (next.Name == to.Name || reaches(next, to, all, visited))
	})
}

// isLeaving reports whether a deployment is deleted, or whether what declares it says that it will be.
func isLeaving(m *clients.Management, bd *fleet.BundleDeployment, cluster *fleet.Cluster) bool {
	namespace := bd.Labels[fleet.LabelBundleNamespace]
	bundle := m.Bundles.Cached(namespace, bd.Labels[fleet.LabelBundleName])
	op := m.HelmOps.Cached(namespace, bd.Labels[fleet.LabelHelmOp])
	repo := m.GitRepos.Cached(namespace, bd.Labels[fleet.LabelRepo])
	switch {
	case bd.DeletionTimestamp != nil,
		op != nil && op.DeletionTimestamp != nil,
		repo != nil && repo.DeletionTimestamp != nil:
		return true
	case bundle == nil || bd.Annotations[fleet.AnnotationClusterIdentity] != cluster.Identity():
		return false
	case bundle.DeletionTimestamp != nil || bundleset.Retiring(bundle):
		return true
	}
	groups := m.Groups.In(cluster.Namespace)
	if missing, _ := target.RemovalAwaits(bundle, cluster, groups); len(missing) > 0 {
		return false
	}
	outcome, err := target.Resolve(&bundle.Spec, cluster, groups)
	return err == nil && !outcome.Deploy
}
