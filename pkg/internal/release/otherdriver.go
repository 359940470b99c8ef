package release

import (
	"cmp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// twinClash reports that someone else has the release's name under the other driver. It makes no request.
func (e *Engine) twinClash(ref Ref, owner Owner) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	twin := e.entries[ref.twin()]
	if twin == nil {
		return nil
	}
	holder := twin.holder()
	if twin.known != nil && twin.known.latest != nil && len(twin.news) == 0 {
		// The watch may not show yet what the last turn wrote.
		holder.marks, holder.ownerName = twin.known.latest.marks, twin.known.latest.ownerName
	}
	return clashWith(ref, owner, holder.marks, holder.ownerName)
}

// checkTwin is for an object that bears the release's marks. Before the first record it may be the
// twin's, of which the watch knows nothing until a release that is kept in ConfigMaps has had a turn.
func (op *operation) checkTwin() error {
	if op.history.latest() != nil {
		return nil
	}
	twin, err := op.engine.readHistory(op.ctx, op.engine.connection.Own.Core, op.ref.twin())
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil || twin.latest() == nil {
		return err
	}
	holder := twin.latest().revision()
	return clashWith(op.ref, op.owner, holder.marks, holder.ownerName)
}

func clashWith(ref Ref, owner Owner, holder Marks, holderName string) error {
	if holder.Owner == "" || holder == owner.Marks() {
		return nil
	}
	return errClash(ref, cmp.Or(holderName, unnamedOwner))
}
