// Package bundledeployment is the server's side of a BundleDeployment: the removal handshake, and Events for what the deployer did.
package bundledeployment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/clients"
	"github.com/drover-io/drover/pkg/internal/naming"
	"github.com/drover-io/drover/pkg/internal/status"
	"github.com/drover-io/drover/pkg/internal/target"
	"github.com/drover-io/drover/pkg/internal/work"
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
	case bd.Spec.Remove:
		return nil
	default:
		spec := `{"remove":true}`
		// A keepResources that a pause or a rollout held, or that came with the deletion or the retargeting, has not been released.
		if bundle := h.Bundles.Cached(bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName]); bundle != nil &&
			target.Keeps(&bundle.Spec, cluster, h.Groups.In(cluster.Namespace)) {
			spec = `{"remove":true,"options":{"keepResources":true}}`
		}
		_, err := h.Deployments.Patch(bd.Namespace, bd.Name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":%s}`, bd.UID, spec))
		return err
	}
	_, err := h.Deployments.SetFinalizers(bd, "", fleet.Finalizer, fleet.FleetFinalizerBundleDeployment)
	return err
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
			h.Recorder.Eventf(owner, corev1.EventTypeNormal, status.Clip(notice.Reason, 64), "Cluster %s: %s", status.ClusterID(now), status.Clip(notice.Message, maxEvent))
		}
	}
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
