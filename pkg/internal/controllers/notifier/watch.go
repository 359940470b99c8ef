package notifier

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// batchFor gathers the changes of many objects, since a reconcile looks at all of its namespace.
const batchFor = 250 * time.Millisecond

func (r *reconciler) watch(ctx context.Context) error {
	r.notifiers.OnChange(ctx, "drover-notifier", r.queue.OnChange)
	r.notifiers.OnProbed(func(missing error) {
		if missing != nil {
			r.Log.Warnf("Notifiers are not served: install the CRD notifiers.drover.io, "+
				"and let the server watch them and update their status: %v", missing)
		}
	})
	enqueueAll := func(error) { r.notifiers.EnqueueAll("") }
	r.rotations.OnProbed(enqueueAll)
	r.charts.OnProbed(enqueueAll)
	r.OnceSynced(ctx, r.notifiers.Start)
	changed := func(old, now metav1.Object) { r.enqueueIn(clients.Either(old, now).GetNamespace()) }
	return errors.Join(
		clients.Observe(ctx, r.HelmOps.Informer(), changed),
		clients.Observe(ctx, r.GitRepos.Informer(), changed),
		clients.Observe(ctx, r.Bundles.Informer(), changed),
		clients.Observe(ctx, r.Policies.Informer(), changed),
		clients.Observe(ctx, r.rotations.Informer(), changed),
		clients.Observe(ctx, r.charts.Informer(), changed),
		r.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
			if old == nil || now == nil || old.Unreachable() != now.Unreachable() || reachable(old) != reachable(now) ||
				!maps.Equal(old.Labels, now.Labels) {
				r.enqueueIn(clients.Either(old, now).Namespace)
			}
		}),
		r.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secret := clients.Either(old, now)
			for _, n := range r.notifiers.In(secret.Namespace) {
				if secret.Name == n.Spec.SecretName || now == nil && secret.Name == stateName(n) {
					r.notifiers.Enqueue(n.Namespace, n.Name)
				}
			}
		}),
	)
}

func reachable(c *fleet.Cluster) bool {
	return status.IsTrue(c.Status.Conditions, fleet.ConditionReachable)
}

func (r *reconciler) enqueueIn(namespace string) {
	for _, n := range r.notifiers.In(namespace) {
		r.notifiers.EnqueueAfter(n.Namespace, n.Name, batchFor)
	}
}
