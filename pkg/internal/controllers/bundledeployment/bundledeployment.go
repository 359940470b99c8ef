// Package bundledeployment is the server's side of a BundleDeployment: the removal handshake, and Events for what the deployer did.
package bundledeployment

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	workers  = 16
	maxEvent = 2048
)

type handler struct {
	*clients.Management
	removals *work.Queue[types.NamespacedName]
	started  time.Time
}

// Register adds the BundleDeployment controller.
func Register(ctx context.Context, m *clients.Management) error {
	h := &handler{Management: m, started: time.Now()}
	h.removals = work.New(ctx, m.QueueOptions("removals", workers), h.remove)
	m.Deployments.OnChange(ctx, "drover-bundledeployment", func(_ string, bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error) {
		if bd != nil && bd.DeletionTimestamp != nil {
			h.removals.Add(types.NamespacedName{Namespace: bd.Namespace, Name: bd.Name})
		}
		return bd, nil
	})
	return errors.Join(
		m.Deployments.Observe(ctx, h.recordNotices),
		m.Deployments.Observe(ctx, h.wakeDependencies),
		m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			if old != nil && (now == nil || old.Identity() != now.Identity() || now.DeletionTimestamp != nil) {
				for _, bd := range m.Deployments.In(naming.ClusterNamespace(old.Namespace, old.Name)) {
					m.Deployments.Enqueue(bd.Namespace, bd.Name)
				}
			}
		}),
	)
}

// remove asks the deployer to remove a deleted deployment's release, and lets the deployment go once it has.
func (h *handler) remove(_ context.Context, name types.NamespacedName) error {
	bd := h.Deployments.Cached(name.Namespace, name.Name)
	if bd == nil || bd.DeletionTimestamp == nil {
		return nil
	}
	cluster := h.ClusterOf(bd.Namespace)
	switch {
	case cluster == nil || cluster.DeletionTimestamp != nil, bd.Spec.Remove && bd.Status.Removed:
	case h.isTerminating(cluster.Namespace):
		// The Cluster is about to go with its workspace, and that removes nothing.
		return nil
	case h.isTerminating(bd.Namespace):
		// Nobody asked for this release to go. Once the identity has ended, no deployer takes it for abandoned.
		if cluster.Identity() != "" {
			return nil
		}
	default:
		return h.askForRemoval(bd, cluster)
	}
	_, err := h.Deployments.SetFinalizers(bd, "", fleet.Finalizer, fleet.FleetFinalizerBundleDeployment)
	return err
}

// askForRemoval sets spec.remove once the deployment's dependents are gone. It settles
// the options too, so that a deployer of any version removes no more than was asked for.
func (h *handler) askForRemoval(bd *fleet.BundleDeployment, cluster *fleet.Cluster) error {
	bundle := h.Bundles.Cached(bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName])
	next := bd.DeepCopy()
	if bundle != nil && bundle.DeletionTimestamp == nil || bd.Annotations[fleet.AnnotationOrphaned] != "" {
		// A namespace may hold other people's data, so a mere change of targets does not take it along.
		next.Spec.Options.DeleteNamespace, next.Spec.StagedOptions.DeleteNamespace = false, false
	}
	if !bd.Spec.Remove {
		// A keepResources that a pause or a rollout held, or that came with the deletion or the retargeting, has not been released.
		if bundle != nil && target.Keeps(&bundle.Spec, cluster, h.Groups.In(cluster.Namespace)) {
			next.Spec.Options.KeepResources = true
		}
		delete(next.Annotations, fleet.AnnotationAwaitsDependents)
		if dependents, again := h.awaitedDependents(bd, cluster); len(dependents) > 0 && !next.Spec.Options.KeepResources {
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.AnnotationAwaitsDependents, rollout.List(dependents, 10))
			h.removals.AddAfter(types.NamespacedName{Namespace: bd.Namespace, Name: bd.Name}, again)
		} else {
			next.Spec.Remove = true
		}
	}
	return h.patch(bd, next)
}

// patch writes what differs between two versions of a deployment, unless another has taken its name.
func (h *handler) patch(bd, next *fleet.BundleDeployment) error {
	old := *bd
	old.UID, old.Status, next.Status = "", fleet.BundleDeploymentStatus{}, fleet.BundleDeploymentStatus{}
	if maps.Equal(bd.Annotations, next.Annotations) && equality.Semantic.DeepEqual(bd.Spec, next.Spec) {
		return nil
	}
	before, errBefore := json.Marshal(&old)
	after, errAfter := json.Marshal(next)
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err = errors.Join(errBefore, errAfter, err); err == nil {
		_, err = h.Deployments.Patch(bd.Namespace, bd.Name, types.MergePatchType, patch)
	}
	return err
}

// wakeDependencies looks again at the removals that may have waited for a deployment that is gone.
func (h *handler) wakeDependencies(old, now *fleet.BundleDeployment) {
	if now != nil || len(old.Spec.DependsOn) == 0 {
		return
	}
	for _, bd := range h.Deployments.In(old.Namespace) {
		if bd.DeletionTimestamp != nil && !bd.Spec.Remove {
			h.removals.Add(types.NamespacedName{Namespace: bd.Namespace, Name: bd.Name})
		}
	}
}

func (h *handler) isTerminating(name string) bool {
	namespace := h.Namespaces.Cached("", name)
	return namespace != nil && namespace.DeletionTimestamp != nil
}

// recordNotices turns a deployer's new notices into Events on the object that the user wrote.
func (h *handler) recordNotices(old, now *fleet.BundleDeployment) {
	if now == nil {
		return
	}
	for _, notice := range now.Status.Notices {
		if old == nil && notice.Time.Time.Before(h.started) ||
			old != nil && slices.ContainsFunc(old.Status.Notices, func(seen fleet.Notice) bool { return seen.ID == notice.ID }) {
			continue
		}
		// An agent can write its status, but not its labels, so it reaches no other tenant's objects.
		if owner := h.ownerOf(now); owner != nil {
			h.Recorder.Eventf(owner, eventType(notice), status.Clip(notice.Reason, 64), "Cluster %s: %s", status.ClusterID(now), status.Clip(notice.Message, maxEvent))
		}
	}
}

func eventType(notice fleet.Notice) string {
	switch notice.Reason {
	case release.ReasonUnverified, source.ReasonDigestMismatch:
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}

func (h *handler) ownerOf(bd *fleet.BundleDeployment) runtime.Object {
	namespace := bd.Labels[fleet.LabelBundleNamespace]
	if op := h.HelmOps.Cached(namespace, bd.Labels[fleet.LabelHelmOp]); op != nil {
		return op
	}
	if repo := h.GitRepos.Cached(namespace, bd.Labels[fleet.LabelRepo]); repo != nil {
		return repo
	}
	if bundle := h.Bundles.Cached(namespace, bd.Labels[fleet.LabelBundleName]); bundle != nil {
		return bundle
	}
	return nil
}
