package helmop

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/bundle"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// tearDown deletes the Bundle, and lets the HelmOp go once that is gone. After --cascade=orphan the Bundle stays.
func (p *pass) tearDown() error {
	if p.bundle == nil {
		return p.letGo()
	}
	orphaning, err := p.HelmOps.Orphaned(p.op)
	if err != nil {
		return err
	}
	if orphaning || bundle.OrphanedBy(p.op, p.bundle) {
		p.memory.created = ""
		if done, err := bundle.Orphan(p.Bundles, p.op, p.bundle); !done {
			return err
		}
		return p.letGo()
	}
	if p.bundle.DeletionTimestamp != nil {
		return p.report(nil)
	}
	p.waiting = "waiting for the release to be removed"
	if err := p.carryKeep(); err != nil {
		return errors.Join(err, p.report(err))
	}
	if p.adoptable(p.bundle) {
		if err = p.Bundles.Delete(p.key.Namespace, p.key.Name, metav1.NewPreconditionDeleteOptions(string(p.bundle.UID))); apierrors.IsNotFound(err) {
			err = nil
		}
	} else {
		var result applyset.Result
		result, err = p.Sets.Apply(p.ctx, p.set(), nil)
		err = errors.Join(err, result.Err())
	}
	return errors.Join(err, p.report(err))
}

func (p *pass) letGo() error {
	p.memory.created = ""
	_, err := p.HelmOps.SetFinalizers(p.op, "", fleet.Finalizer, fleet.FleetFinalizerHelmOp)
	return err
}

// carryKeep hands the Bundle a keepResources that was set too shortly before the deletion to have reached it.
func (p *pass) carryKeep() error {
	b := p.bundle.DeepCopy()
	if !addKeep(b, &target.BundleOf(p.op).Spec) {
		return nil
	}
	_, err := p.Bundles.Update(b)
	return err
}

// addKeep sets keepResources where it is declared. Targets may share a name, so their matchers count too.
func addKeep(b *fleet.Bundle, declared *fleet.BundleSpec) (changed bool) {
	changed = declared.KeepResources && !b.Spec.KeepResources
	b.Spec.KeepResources = b.Spec.KeepResources || declared.KeepResources
	for i := range b.Spec.Targets {
		stored := &b.Spec.Targets[i]
		if !stored.KeepResources && slices.ContainsFunc(declared.Targets, func(t fleet.BundleTarget) bool {
			return t.KeepResources && t.Name == stored.Name && equality.Semantic.DeepEqual(t.ClusterMatcher, stored.ClusterMatcher)
		}) {
			stored.KeepResources, changed = true, true
		}
	}
	return changed
}

// collectCreated deletes a Bundle that was made for a HelmOp which was gone by then: a deletion
// that has found no finalizer goes through, even if one is added meanwhile. The Bundle
// controller has never seen that Bundle's owner, and would take it for a restored one.
func (h *handler) collectCreated(key cache.ObjectName) error {
	h.mu.Lock()
	m := h.memories[key]
	h.mu.Unlock()
	if m == nil || m.created == "" {
		return nil
	}
	if _, err := h.HelmOps.Get(key.Namespace, key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	err := h.Bundles.Delete(key.Namespace, key.Name, metav1.NewPreconditionDeleteOptions(string(m.created)))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}
