package helmop

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundle"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// finalize deletes the Bundle, and is done once that is gone. After --cascade=orphan the Bundle stays.
func (r *reconciler) finalize(ctx context.Context, op *fleet.HelmOp, s *state) (*fleet.HelmOpStatus, bool, error) {
	s.lookups.replace(nil)
	if err := historyset.Prune(ctx, r.Management, op); err != nil {
		return nil, false, err
	}
	b, err := r.findBundle(ctx, op)
	if err != nil {
		return nil, false, err
	}
	if b == nil {
		s.createdBundle = ""
		return nil, true, nil
	}
	if orphaning, done, err := bundle.Orphan(r.HelmOps, op, r.Bundles, b); orphaning {
		s.createdBundle = ""
		return nil, done, err
	} else if err != nil {
		return nil, false, err
	}

	out := outcome{bundle: b}
	if b.DeletionTimestamp == nil {
		out.waiting, out.err = "waiting for the release to be removed", r.deleteBundle(ctx, op, b)
	} else if status.Find(b.Status.Conditions, fleet.ConditionRemoving) == nil {
		out.waiting = fmt.Sprintf("waiting for Bundle %s/%s to be deleted", b.Namespace, b.Name)
	}
	return r.statusOf(op, out), false, out.err
}

func (r *reconciler) deleteBundle(ctx context.Context, op *fleet.HelmOp, b *fleet.Bundle) error {
	// A keepResources that was set just before the deletion has not reached the Bundle yet.
	if keeping := b.DeepCopy(); addKeep(keeping, &target.BundleOf(op).Spec) {
		if _, err := r.Bundles.Update(keeping); err != nil {
			return err
		}
	}
	if !isFromFleet(b) {
		return applyset.Err(r.Sets.Apply(ctx, setOf(op), nil))
	}
	return r.Bundles.DeleteExactly(b)
}

// addKeep sets keepResources where it is declared. Targets may share a name, so their matchers count too.
func addKeep(b *fleet.Bundle, declared *fleet.BundleSpec) (changed bool) {
	changed = declared.KeepResources && !b.Spec.KeepResources
	b.Spec.KeepResources = b.Spec.KeepResources || declared.KeepResources
	for i := range b.Spec.Targets {
		stored := &b.Spec.Targets[i]
		if !stored.KeepResources && slices.ContainsFunc(declared.Targets, func(t fleet.BundleTarget) bool {
			return t.KeepResources && t.Name == stored.Name &&
				equality.Semantic.DeepEqual(t.ClusterMatcher, stored.ClusterMatcher)
		}) {
			stored.KeepResources, changed = true, true
		}
	}
	return changed
}

// deleteCreatedBundle deletes a Bundle that was made for a HelmOp which was gone by then: a deletion
// that has found no finalizer goes through, even if one is added meanwhile. The Bundle
// controller has never seen that Bundle's owner, and would take it for a restored one.
// It collects any other Bundle that is left behind.
func (r *reconciler) deleteCreatedBundle(_ context.Context, key cache.ObjectName, s *state) error {
	if s.createdBundle == "" {
		return nil
	}
	if _, err := r.HelmOps.Get(key.Namespace, key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	err := r.Bundles.Delete(key.Namespace, key.Name, metav1.NewPreconditionDeleteOptions(string(s.createdBundle)))
	return controller.IgnoreStale(err)
}
