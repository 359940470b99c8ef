package bundle

import (
	"context"
	"fmt"
	"maps"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
)

// historyState is what is kept of a Bundle's history and rollback between reconciles.
type historyState struct {
	historyset.State
	// own are the inputs of the stored Bundle, and reads counts how often they have changed.
	own   *desired.BundleInputs
	reads int
	// earlier and inputs are what the request gave for those inputs.
	request string
	earlier *fleet.Bundle
	inputs  *desired.BundleInputs
}

// deployedBundle is what one reconcile deploys: the stored Bundle, or an earlier version while a rollback holds.
type deployedBundle struct {
	// bundle has a RollbackRequest only while that holds. It must not be written. inputs is nil after an error.
	bundle *fleet.Bundle
	inputs *desired.BundleInputs
	// history is nil for a Bundle that keeps none.
	history *historyset.History
	// recordErr is worth a retry, and stops nothing.
	recordErr error
}

// readDeployed reads a Bundle's inputs, records a change of them, and follows a request for a rollback.
func (r *reconciler) readDeployed(ctx context.Context, b *fleet.Bundle, st *historyState) (deployedBundle, error) {
	d := deployedBundle{bundle: b}
	byOwner := b.Annotations[fleet.AnnotationOwnerRollback] != ""
	_, ofHelmOp := ownerOf(r.Management, b).(*fleet.HelmOp)
	if !ofHelmOp && (b.Labels[fleet.LabelHelmOp] != b.Name || isOrphaned(b)) {
		var err error
		if d.history, err = historyset.Read(ctx, r.Management, b, b.Status.HistoryStatus, &st.State); err != nil {
			return d, err
		}
	}
	own, err := desired.ReadBundle(r.Reader(), b, st.own)
	if err != nil {
		return d, err
	}
	if own != st.own {
		st.own, st.inputs = own, nil
		st.reads++
	}
	switch {
	case byOwner:
	case d.history == nil && b.RollbackRequest() != "":
		return d, fault.Permanent("the annotation %s has no effect on the Bundle of a HelmOp: move it to the HelmOp",
			fleet.AnnotationRollback)
	case d.history != nil:
		d.recordErr = d.history.Record(ctx, changeOf(b, st))
		if b.RollbackRequest() != "" && !d.history.Requested() {
			d.bundle = new(*b)
			d.bundle.Annotations = maps.Clone(b.Annotations)
			delete(d.bundle.Annotations, fleet.AnnotationRollback)
		}
	}
	request := d.bundle.RollbackRequest()
	if request == "" {
		st.earlier, st.inputs, d.inputs = nil, nil, own
		return d, nil
	}
	annotation := fleet.AnnotationRollback
	if byOwner {
		annotation = fleet.AnnotationOwnerRollback
	}
	if request = annotation + request; st.inputs == nil || st.request != request {
		st.request = request
		if st.earlier, st.inputs, err = historyset.StoreOf(r.Management, b.Namespace).Deployed(b, own); err != nil {
			return d, historyset.Refusal(annotation, err)
		}
	}
	d.bundle, d.inputs = new(*b), st.inputs
	if d.bundle.Spec = st.earlier.Spec; !byOwner {
		d.bundle.Labels = historyset.WithCommit(b.Labels, st.earlier.Labels[fleet.LabelCommit])
	}
	return d, nil
}

func changeOf(b *fleet.Bundle, st *historyState) historyset.Change {
	return historyset.Change{
		Version: fmt.Sprint(st.reads), Commit: b.Labels[fleet.LabelCommit],
		Author: b.Annotations[fleet.AnnotationCommitAuthor], Subject: b.Annotations[fleet.AnnotationCommitSubject],
		Bundles: func() (map[string]history.Snapshot, error) {
			return map[string]history.Snapshot{b.Name: historyset.SnapshotOf(b, st.own)}, nil
		},
	}
}

// ownRollback reports whether the Bundle follows a request of its own.
func (d deployedBundle) ownRollback() bool {
	return d.inputs != nil && d.bundle.RollbackRequest() != "" &&
		d.bundle.Annotations[fleet.AnnotationOwnerRollback] == ""
}

// withHistory completes the status of the stored Bundle b.
func (d deployedBundle) withHistory(b *fleet.Bundle, computed *fleet.BundleStatus) *fleet.BundleStatus {
	if computed == nil {
		return nil
	}
	next := *computed
	next.HistoryStatus = fleet.HistoryStatus{ObservedRollback: b.RollbackRequest()}
	if d.history == nil {
		return &next
	}
	// Under its owner's rollback, or without inputs, the Bundle's status is not about its latest entry.
	var seen fleet.HistoryOutcome
	if d.inputs != nil && b.Annotations[fleet.AnnotationOwnerRollback] == "" {
		seen = history.OutcomeOf(&fleet.Bundle{ObjectMeta: b.ObjectMeta, Status: next})
	}
	own := d.history.Status(d.ownRollback(), seen)
	next.History, next.Rollback = own.History, own.Rollback
	return &next
}
