package release

import (
	"context"
	"fmt"

	helm "helm.sh/helm/v3/pkg/release"
)

// Correct writes objects of the running revision back, and adds no revision. With replace, whole objects are written.
func (h *Handle) Correct(ctx context.Context, d Desired, drifted []Object, replace bool) (result Result, err error) {
	err = h.subscription.withLock(ctx, d.Ref, func(cached *summary) (*summary, bool, error) {
		if !cached.isMarked(h.owner.Marks()) || cached.latest.status != helm.StatusDeployed {
			// The release has changed since the drift was found, and will be reconciled again.
			return cached, false, nil
		}
		if !cached.latest.verified {
			return cached, false, fmt.Errorf(
				"drift is not corrected until the record of release %s has been checked against its chart", d.Ref)
		}
		op, err := h.engine.newOperation(ctx, h.owner, &d)
		if err != nil {
			return cached, false, err
		}
		err = correct(op, drifted, replace)
		result.Written, result.Notices = op.journal.written, op.journal.notices
		return cached, false, d.Secrets.OwnError(err)
	})
	return result, err
}

func correct(op *operation, drifted []Object, replace bool) error {
	var items []item
	for _, object := range drifted {
		decoded, err := object.Decode()
		if err != nil {
			return err
		}
		i := item{Unstructured: decoded, resource: object.Resource}
		i.SetGroupVersionKind(object.Resource.GroupVersionKind)
		i.markFor(op.desired.Ref)
		items = append(items, i)
	}
	writer := writer{op, emptyInventory(op)}
	return op.objects.byKind(items, func(i item) error {
		if err := writer.apply(i, replace); err != nil {
			return fmt.Errorf("correcting drift: %w", err)
		}
		op.journal.notice(ReasonCorrected, "Corrected %s, which was changed outside Drover", i.id())
		return nil
	})
}
