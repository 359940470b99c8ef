package deployer

import (
	"errors"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
)

// handover lets a Secret or ConfigMap change hands between a deployment's copies and its chart, in one
// upgrade and with its UID. Only the rendered manifest shows which of the two is to have it.
type handover struct {
	pass *pass
	// awaited are listed as copies, and are still the release's own objects.
	awaited []copyID
	// ceded are the copies that the chart takes over. The engine asks about several at once, so mu guards them.
	mu    sync.Mutex
	ceded []applyset.Key
}

// await reports whether an object in a copy's way is the release's own, and then puts that copy off until the chart is rendered.
func (h *handover) await(id copyID, o outcome) bool {
	foreign, isForeign := errors.AsType[*applyset.ForeignError](o.err)
	if !isForeign || foreign.Live.GetLabels()[applyset.LabelSet] != "" {
		return false
	}
	if holder, _ := release.HolderOf(foreign.Live.GetAnnotations()); holder != h.pass.desired.Ref {
		return false
	}
	h.awaited = append(h.awaited, id)
	return true
}

// Rendered takes the awaited objects over as copies, unless the chart still has them.
func (h *handover) Rendered(manifest []release.Object) error {
	p, ids := h.pass, h.awaited
	if len(ids) == 0 {
		return nil
	}
	namespace := p.desired.Namespace
	for _, object := range manifest {
		if object.GVK.Group == "" && object.Namespace == namespace && slices.Contains(ids, copyID{object.GVK.Kind, object.Name}) {
			return fault.Waiting("%s %s/%s is both in the chart and in downstreamResources: take it out of one of them", object.GVK.Kind, namespace, object.Name)
		}
	}
	outcomes, _, err := p.copies.sync(p.ctx, namespace, change{by: p.bd.Name, fromChart: ids})
	for _, id := range ids {
		err = errors.Join(err, p.failureOf(namespace, id, outcomes[id]))
	}
	if err != nil {
		return copiesFailure(err)
	}
	// The chart, or valuesFrom, may have read them as they were.
	h.awaited = nil
	p.releases.Add(p.bd.Name)
	return nil
}

// Yields gives the chart a copy that only the deployment's running revision still needs.
func (h *handover) Yields(live metav1.Object, kind string) bool {
	c, name := h.pass.copies, h.pass.bd.Name
	id, namespace := copyID{kind, live.GetName()}, live.GetNamespace()
	if set, _ := applyset.SetOf(live); set != c.setFor(namespace) || slices.Contains(c.declaredIn(namespace), id) ||
		slices.ContainsFunc(keepersOf(live), func(keeper string) bool { return keeper != name }) {
		return false
	}
	if !c.hasOnlyClaim(holder{namespace, name}, id) {
		return false
	}
	c.setCeded(namespace, id, true)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ceded = append(h.ceded, applyset.Key{Kind: kind, Namespace: namespace, Name: id.name})
	return true
}

// end follows the upgrade. A copy that the chart did not come to take is looked after again.
func (h *handover) end() {
	// A correction of drift takes nothing over.
	h.pass.desired.Copies = nil
	for _, key := range h.ceded {
		h.pass.copies.setCeded(key.Namespace, copyID{key.Kind, key.Name}, false)
		h.pass.syncCopiesIn(key.Namespace)
	}
}

func (c *copies) hasOnlyClaim(by holder, id copyID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	u := c.unions[by.namespace]
	if u == nil || u.claims[by.deployment] == nil {
		return false
	}
	for name, held := range u.claims {
		if _, claimed := held.copies[id]; name != nobody && claimed != (name == by.deployment) {
			return false
		}
	}
	return true
}

// setCeded keeps the set from writing a copy while the chart takes it over, or ends that.
func (c *copies) setCeded(namespace string, id copyID, ceded bool) {
	u := c.takeTurn(namespace)
	defer u.turn.Unlock()
	// The last sync's caller may still be reading the old map.
	outcomes := map[copyID]outcome{}
	maps.Copy(outcomes, u.outcomes)
	o := outcomes[id]
	o.ceded = ceded
	outcomes[id], u.outcomes = o, outcomes
}

// takenByChart reports whether an object that is claimed as a copy has since become a release's, and no entry wants it back.
func (c *copies) takenByChart(id copyID, found applyset.Object) bool {
	_, held := release.HolderOf(found.GetAnnotations())
	return held && found.GetLabels()[applyset.LabelSet] == "" && !slices.Contains(c.declaredIn(found.GetNamespace()), id)
}
