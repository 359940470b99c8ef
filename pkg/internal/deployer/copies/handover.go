package copies

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Handover lets a Secret or ConfigMap move between a deployment's copies and its chart, in one upgrade and with its UID.
// Only the rendered manifest shows which of the two is to have it. It implements release.Copies.
type Handover struct {
	ctx    context.Context
	holder Holder
	// fromChart are listed as copies, and are still the release's own objects.
	fromChart []ID
}

// belongsToRelease reports whether the object in a copy's way is one of the release's own.
func belongsToRelease(o outcome, ref release.Ref) bool {
	foreign, isForeign := errors.AsType[*applyset.ForeignError](o.err)
	if !isForeign || inAnySet(foreign.Live) {
		return false
	}
	owner, _ := release.HolderOf(foreign.Live.GetAnnotations())
	return owner == ref
}

// takenByChart reports whether an object that is claimed as a copy has become a release's, and no entry wants it back.
func takenByChart(inbox Inbox, id ID, found applyset.Object) bool {
	_, inRelease := release.HolderOf(found.GetAnnotations())
	return inRelease && !inAnySet(found) && !IsListed(inbox, found.GetNamespace(), id)
}

// Rendered turns the release's objects that are listed as copies into copies, unless the chart still has them.
func (h *Handover) Rendered(manifest []release.Object) error {
	if len(h.fromChart) == 0 {
		return nil
	}
	m, namespace, name := h.holder.manager, h.holder.namespace, h.holder.bd.Name
	for _, object := range manifest {
		id := ID{object.GVK.Kind, object.Name}
		if object.GVK.Group == "" && object.Namespace == namespace && slices.Contains(h.fromChart, id) {
			return fault.Waiting("%s %s/%s is both in the chart and in downstreamResources: take it out of one of them",
				id.Kind, namespace, id.Name)
		}
	}
	outcomes, _, err := m.sync(h.ctx, namespace, request{deployment: name, fromChart: h.fromChart})
	for _, id := range h.fromChart {
		err = errors.Join(err, h.holder.failureOf(id.in(namespace), outcomes[id]))
	}
	if err != nil {
		return WriteFailure(err)
	}
	// The chart, or valuesFrom, may have read their old content, so the deployment is reconciled once more.
	h.fromChart = nil
	m.options.Changed(name)
	return nil
}

// Yields gives the chart a copy that only the deployment's running revision still needs.
// The release engine asks about several at once.
func (h *Handover) Yields(live metav1.Object, kind string) bool {
	m, name := h.holder.manager, h.holder.bd.Name
	id, namespace := ID{kind, live.GetName()}, live.GetNamespace()
	set, _ := applyset.SetOf(live)
	keptByOther := slices.ContainsFunc(keepersOf(live), func(keeper string) bool { return keeper != name })
	if set != m.setFor(namespace) || keptByOther || IsListed(m.options.Inbox, namespace, id) ||
		!m.ledger.yield(Claim{namespace, name}, id) {
		return false
	}
	// Later syncs leave the copy alone, but one that is under way may still write it.
	m.ledger.lockNamespace(namespace).syncing.Unlock()
	return true
}

// End follows the upgrade. A copy that the chart did not take after all is kept in sync again.
func (h *Handover) End() {
	m := h.holder.manager
	m.ledger.each(h.holder.bd.Name, func(namespace string, c *claim) {
		if len(c.yielded) > 0 {
			c.yielded = nil
			m.queue.Add(namespace)
		}
	})
}
