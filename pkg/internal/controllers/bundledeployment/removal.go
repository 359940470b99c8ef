package bundledeployment

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// finalize asks the deployer to remove a deleted deployment's release, and is done once it has.
func (r *reconciler) finalize(_ context.Context, bd *fleet.BundleDeployment, _ *struct{}) (
	_ *fleet.BundleDeploymentStatus, done bool, _ error,
) {
	cluster := r.ClusterOf(bd.Namespace)
	switch {
	case cluster == nil || cluster.DeletionTimestamp != nil, bd.Spec.Remove && bd.Status.Removed:
		return nil, true, nil
	case r.isTerminating(cluster.Namespace):
		// The Cluster is about to go with its workspace, and that removes nothing.
		return nil, false, nil
	case r.isTerminating(bd.Namespace):
		// Nobody asked for this release to go. Once the identity has ended, no deployer takes it for abandoned.
		return nil, cluster.Identity() == "", nil
	case !bd.Spec.Remove && r.HoldOf(bd) != nil:
		// The end of a hold changes the spec, unless it ends before the spec has shown it.
		r.queue.AddAfter(cache.MetaObjectToName(bd), dependentsRecheck)
		return nil, false, nil
	}
	return nil, false, r.askForRemoval(bd, cluster)
}

// askForRemoval sets spec.remove once the deployment's dependents are gone. It adjusts
// the options too, so that a deployer of any version removes no more than was asked for.
func (r *reconciler) askForRemoval(bd *fleet.BundleDeployment, cluster *fleet.Cluster) error {
	bundle := r.Bundles.Cached(bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName])
	next := bd.DeepCopy()
	if bundle != nil && bundle.DeletionTimestamp == nil || bd.Annotations[fleet.AnnotationOrphaned] != "" {
		// A namespace may hold other people's data, so a mere change of targets does not take it along.
		next.Spec.Options.DeleteNamespace, next.Spec.StagedOptions.DeleteNamespace = false, false
	}
	if !bd.Spec.Remove {
		// The Bundle may have a keepResources that was never released, because a pause or a rollout
		// held it, or because it came together with the deletion or the retargeting.
		if bundle != nil && target.KeepsResources(&bundle.Spec, cluster, r.Groups.In(cluster.Namespace)) {
			next.Spec.Options.KeepResources = true
		}
		delete(next.Annotations, fleet.AnnotationAwaitsDependents)
		dependents, again := awaitedDependents(r.Management, bd, cluster)
		if len(dependents) > 0 && !next.Spec.Options.KeepResources {
			names := status.List(dependents, 10)
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.AnnotationAwaitsDependents, names)
			r.queue.AddAfter(cache.MetaObjectToName(bd), again)
		} else {
			next.Spec.Remove = true
		}
	}
	return r.patch(bd, next)
}

// patch writes what differs between two versions of a deployment, unless another has taken its name.
func (r *reconciler) patch(bd, next *fleet.BundleDeployment) error {
	old := *bd
	old.UID, old.Status, next.Status = "", fleet.BundleDeploymentStatus{}, fleet.BundleDeploymentStatus{}
	if maps.Equal(bd.Annotations, next.Annotations) && equality.Semantic.DeepEqual(bd.Spec, next.Spec) {
		return nil
	}
	before, errBefore := json.Marshal(&old)
	after, errAfter := json.Marshal(next)
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err = errors.Join(errBefore, errAfter, err); err == nil {
		_, err = r.Deployments.Patch(bd.Namespace, bd.Name, types.MergePatchType, patch)
	}
	return err
}

func (r *reconciler) isTerminating(name string) bool {
	namespace := r.Namespaces.Cached("", name)
	return namespace != nil && namespace.DeletionTimestamp != nil
}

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
		if other.Name == bd.Name || !target.DependsOn(other, bd) || reaches(bd, other, neighbours, map[string]bool{}) {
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

// reaches reports whether from depends on to, directly or through others.
func reaches(from, to *fleet.BundleDeployment, all []*fleet.BundleDeployment, visited map[string]bool) bool {
	visited[from.Name] = true
	return len(from.Spec.DependsOn) > 0 && slices.ContainsFunc(all, func(next *fleet.BundleDeployment) bool {
		return !visited[next.Name] && target.DependsOn(from, next) &&
			(next.Name == to.Name || reaches(next, to, all, visited))
	})
}

// isLeaving reports whether a deployment is deleted, or whether what declares it says that it will be.
func isLeaving(m *clients.Management, bd *fleet.BundleDeployment, cluster *fleet.Cluster) bool {
	release := m.ReleaseOf(bd)
	op, repo, bundle := release.HelmOp, release.GitRepo, release.Bundle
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
