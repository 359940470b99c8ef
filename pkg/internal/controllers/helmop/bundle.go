package helmop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// setOf is the apply set whose one member is the HelmOp's Bundle.
func setOf(op *fleet.HelmOp) applyset.Set {
	owner := fleet.GroupVersion.WithKind("HelmOp")
	return applyset.Set{Purpose: "bundles", Owner: owner, Namespace: op.Namespace, Name: op.Name}
}

// findBundle returns the HelmOp's Bundle, or nil if it has none.
func (r *reconciler) findBundle(ctx context.Context, op *fleet.HelmOp) (*fleet.Bundle, error) {
	members, err := r.Sets.Members(ctx, setOf(op))
	if b, ok := members[applyset.Key{Kind: "Bundle", Namespace: op.Namespace, Name: op.Name}].(*fleet.Bundle); ok {
		return b, err
	}
	if b := r.Bundles.Cached(op.Namespace, op.Name); b != nil && isFromFleet(b) {
		return b, err
	}
	return nil, err
}

// isFromFleet reports whether a Bundle outside the set is one that Fleet wrote for the HelmOp of its name.
func isFromFleet(live applyset.Object) bool {
	b, ok := live.(*fleet.Bundle)
	return ok && b.Spec.HelmOpOptions != nil && b.Labels[applyset.LabelSet] == "" && b.Labels[fleet.LabelRepo] == "" &&
		slices.Contains([]string{"", b.Name}, b.Labels[fleet.LabelHelmOp])
}

// applyBundle returns the Bundle as it is stored afterwards.
func (r *reconciler) applyBundle(ctx context.Context, op *fleet.HelmOp, bundle *fleet.Bundle, s *state) (
	*fleet.Bundle, error,
) {
	bundle.ManagedFields = clients.CascadeEntry(fleet.GroupVersion.String())
	member := applyset.Member{Object: bundle, Adopt: isFromFleet, DropFinalizers: []string{fleet.FleetFinalizerBundle}}
	result, err := r.Sets.Apply(ctx, setOf(op), []applyset.Member{member})
	if err = errors.Join(err, result.Err()); errors.As(err, new(*applyset.ForeignError)) {
		return nil, desired.BundleNameTaken(op)
	} else if err != nil {
		return nil, err
	}
	applied, _ := result.Live[applyset.KeyOf(bundle)].(*fleet.Bundle)
	if len(result.Created) > 0 {
		s.createdBundle = applied.UID
	}
	return applied, nil
}

// passOnPause stops an earlier change's rollout while the rest of the spec cannot reach the Bundle, which it
// returns. Resuming waits for the rest, which may be what mends the staged change.
func (r *reconciler) passOnPause(op *fleet.HelmOp, bundle *fleet.Bundle) (*fleet.Bundle, error) {
	if !op.Spec.Paused || bundle == nil || bundle.Spec.Paused {
		return bundle, nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"paused":true}}`, bundle.UID)
	paused, err := r.Bundles.Patch(op.Namespace, op.Name, types.MergePatchType, patch)
	if err != nil {
		return bundle, fmt.Errorf("pausing Bundle %s/%s: %w", op.Namespace, op.Name, err)
	}
	return paused, nil
}

// passOnVerifySecret keeps an earlier, unchecked Bundle from reaching further clusters while it cannot be replaced.
func (r *reconciler) passOnVerifySecret(
	ctx context.Context, op *fleet.HelmOp, bundle *fleet.Bundle, s *state,
) (*fleet.Bundle, error) {
	const key = fleet.AnnotationVerifySecret
	name, wanted := op.Annotations[key]
	if !wanted || bundle == nil || bundle.DeletionTimestamp != nil {
		return bundle, nil
	}
	if has, found := bundle.Annotations[key]; found && has == name {
		return bundle, nil
	}
	// It is declared, and not patched in, so that the set takes it away again.
	marked := &fleet.Bundle{Spec: *bundle.Spec.DeepCopy()}
	marked.Namespace, marked.Name, marked.Finalizers = bundle.Namespace, bundle.Name, []string{fleet.Finalizer}
	marked.Labels, marked.Annotations = applyset.Declared(bundle)
	metav1.SetMetaDataLabel(&marked.ObjectMeta, fleet.LabelHelmOp, op.Name)
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, key, name)
	marked, err := r.applyBundle(ctx, op, marked, s)
	if err != nil {
		return bundle, fmt.Errorf("annotating Bundle %s/%s: %w", op.Namespace, op.Name, err)
	}
	return marked, nil
}
