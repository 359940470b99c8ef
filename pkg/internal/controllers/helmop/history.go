package helmop

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// changeOf describes a HelmOp, with the Bundle that it declares, for its history.
func changeOf(op *fleet.HelmOp, declared *fleet.Bundle) historyset.Change {
	spec := op.Spec
	spec.Paused = false
	whole, _ := json.Marshal(spec) // It was decoded from JSON.
	spec.BundleSpec = fleet.BundleSpec{}
	spec.Helm = &fleet.HelmOptions{Version: target.ChartOf(&op.Spec.BundleDeploymentOptions).Version}
	fields, _ := json.Marshal(spec)

	snapshot := history.Snapshot{Spec: declared.Spec, Labels: declared.Labels}
	snapshot.Spec.Paused = false
	resolved, _ := json.Marshal(snapshot)
	source := naming.Hash(string(whole), fmt.Sprint(target.Charts(&declared.Spec)))
	return historyset.Change{
		Version: naming.Hash(source, string(resolved)), Source: source, Fields: fields,
		Bundles: func() (map[string]history.Snapshot, error) {
			return map[string]history.Snapshot{op.Name: snapshot}, nil
		},
	}
}

// earlierBundle returns the Bundle that a rollback asks for. declared is nil if the present spec gives none just now,
// which is no reason to hold the rollback up. stored is nil if there is no Bundle.
func earlierBundle(h *historyset.History, op *fleet.HelmOp, declared, stored *fleet.Bundle) (*fleet.Bundle, error) {
	to, from, err := h.Rollback()
	if err != nil {
		return nil, historyset.Refusal(fleet.AnnotationRollback, err)
	}
	if declared == nil {
		declared = target.BundleOf(op)
		declared.Finalizers = []string{fleet.Finalizer}
		generation := strconv.FormatInt(op.Generation, 10)
		metav1.SetMetaDataAnnotation(&declared.ObjectMeta, fleet.AnnotationOwnerGeneration, generation)
		if stored != nil && stored.Annotations[fleet.AnnotationVersions] != "" {
			declared.Annotations[fleet.AnnotationVersions] = stored.Annotations[fleet.AnnotationVersions]
		}
	}
	earlier, err := h.HelmOpBundle(declared, to, from)
	return earlier, historyset.Refusal(fleet.AnnotationRollback, err)
}

// writeBundle applies the declared Bundle and records it, or applies an earlier one while a rollback holds.
// declared is nil if the spec gives none, and out then says why.
func (r *reconciler) writeBundle(ctx context.Context, op *fleet.HelmOp, declared *fleet.Bundle, s *state,
	out *outcome,
) {
	var change historyset.Change
	if declared != nil {
		change = changeOf(op, declared)
	}
	h, bundle := out.history, declared
	rollingBack := h.Requested() && (declared == nil || !h.Differs(change.Source))
	if rollingBack {
		var err error
		if bundle, err = earlierBundle(h, op, declared, out.bundle); err != nil {
			out.err = err
		}
	}
	if bundle == nil {
		return
	}
	switch applied, err := r.applyBundle(ctx, op, bundle, s); {
	case fault.IsWaiting(err):
		out.waiting = err.Error()
	case err != nil:
		out.err = err
	case rollingBack:
		out.bundle, out.seen, out.rolledBack = applied, history.OutcomeOf(applied), true
	default:
		out.bundle, out.seen, out.recordErr = applied, history.OutcomeOf(applied), h.Record(ctx, change)
	}
}
