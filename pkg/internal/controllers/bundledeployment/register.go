// Package bundledeployment is the server's side of a BundleDeployment:
// the removal handshake, and Events for what the deployer did.
package bundledeployment

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 16

type reconciler struct {
	*clients.Management
	queue *controller.Controller[fleet.BundleDeployment, fleet.BundleDeploymentStatus, struct{}]
}

func Register(ctx context.Context, m *clients.Management) error {
	r := &reconciler{Management: m}
	// The Bundle controller creates a deployment with its finalizer, and the deployer writes its status.
	r.queue = controller.New(ctx, controller.Config[fleet.BundleDeployment, fleet.BundleDeploymentStatus, struct{}]{
		Client:         m.Deployments,
		Queue:          m.QueueOptions("removals", workers),
		SetFinalizers:  m.Deployments.SetFinalizers,
		FleetFinalizer: fleet.FleetFinalizerBundleDeployment,
		Finalize:       r.finalize,
	})
	m.Deployments.OnChange(ctx, "drover-bundledeployment", r.onChange)
	started := time.Now()
	return errors.Join(
		m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) { recordNotices(m, started, old, now) }),
		m.Deployments.Observe(ctx, r.queueDependencies),
		m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			if old != nil && (now == nil || old.Identity() != now.Identity() || now.DeletionTimestamp != nil) {
				m.Deployments.EnqueueAll(naming.ClusterNamespace(old.Namespace, old.Name))
			}
		}),
	)
}

// onChange leaves out the deployments that are not deleted, which are nearly all and need nothing.
func (r *reconciler) onChange(key string, bd *fleet.BundleDeployment) (*fleet.BundleDeployment, error) {
	if bd != nil && bd.DeletionTimestamp == nil {
		return bd, nil
	}
	return r.queue.OnChange(key, bd)
}

// queueDependencies queues the removals that may have waited for a deployment that is gone.
func (r *reconciler) queueDependencies(old, now *fleet.BundleDeployment) {
	if now != nil || len(old.Spec.DependsOn) == 0 {
		return
	}
	for _, bd := range r.Deployments.In(old.Namespace) {
		if bd.DeletionTimestamp != nil && !bd.Spec.Remove {
			r.queue.Add(cache.MetaObjectToName(bd))
		}
	}
}

const (
	maxReason  = 64
	maxMessage = 2048
)

// recordNotices turns a deployer's new notices into Events on the object that the user wrote.
func recordNotices(m *clients.Management, started time.Time, old, now *fleet.BundleDeployment) {
	if now == nil {
		return
	}
	for _, notice := range now.Status.Notices {
		same := func(seen fleet.Notice) bool { return seen.ID == notice.ID }
		if old == nil && notice.Time.Time.Before(started) ||
			old != nil && slices.ContainsFunc(old.Status.Notices, same) {
			continue
		}
		// An agent can write its status, but not its labels, so it reaches no other tenant's objects.
		if owner := m.DeclaredBy(now); owner != runtime.Object(now) {
			m.Recorder.Eventf(owner, eventType(notice), status.Clip(notice.Reason, maxReason),
				"Cluster %s: %s", status.ClusterID(now), status.Clip(notice.Message, maxMessage))
		}
	}
}

func eventType(notice fleet.Notice) string {
	if notice.Reason == release.ReasonUnverified || notice.Reason == source.ReasonDigestMismatch {
		return corev1.EventTypeWarning
	}
	return corev1.EventTypeNormal
}
