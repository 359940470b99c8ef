package bundle

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// After a deletion with --cascade=orphan, the owner's Bundles, or the Bundle's deployments, stay and go on
// working. An annotation tells them from what a forced deletion has left behind, which is removed.

// OrphanedBy reports whether one of an owner's dependents has been marked to outlive it.
func OrphanedBy[T metav1.Object](owner metav1.Object, dependents ...T) bool {
	return slices.ContainsFunc(dependents, func(obj T) bool { return obj.GetAnnotations()[fleet.AnnotationOrphaned] == string(owner.GetUID()) })
}

// Orphan marks dependents to outlive their owner. The owner may go once it reports done: by then the
// cache, from which abandoned objects are collected, shows every mark. Each mark brings an event.
func Orphan[T generic.RuntimeMetaObject, L runtime.Object](kind *clients.Kind[T, L], owner metav1.Object, dependents ...T) (done bool, _ error) {
	var errs []error
	for _, obj := range dependents {
		cached, err := kind.Cache().Get(obj.GetNamespace(), obj.GetName())
		if obj.GetDeletionTimestamp() != nil || err == nil && OrphanedBy(owner, cached) {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, obj.GetUID(), fleet.AnnotationOrphaned, owner.GetUID())
		_, err = kind.Patch(obj.GetNamespace(), obj.GetName(), types.MergePatchType, patch)
		errs = append(errs, ignoreGone(err))
	}
	return len(errs) == 0, errors.Join(errs...)
}

func isOrphaned(obj metav1.Object) bool { return obj.GetAnnotations()[fleet.AnnotationOrphaned] != "" }

func unorphanPatch(obj metav1.Object) []byte {
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`, obj.GetResourceVersion(), fleet.AnnotationOrphaned)
}

// orphanDeployments lets a Bundle go without its deployments, if its deletion asks for that.
func (p *pass) orphanDeployments() (orphaning bool, err error) {
	var deployments []*fleet.BundleDeployment
	for _, s := range p.sites {
		if s.bd != nil {
			deployments = append(deployments, s.bd)
		}
	}
	if !OrphanedBy(p.bundle, deployments...) {
		if orphaning, err = p.Bundles.Orphaned(p.bundle); !orphaning {
			return false, err
		}
	}
	if done, err := Orphan(p.Deployments, p.bundle, deployments...); !done || !slices.Contains(p.bundle.Finalizers, fleet.Finalizer) &&
		!slices.Contains(p.bundle.Finalizers, fleet.FleetFinalizerBundle) {
		return true, err
	}
	if _, err = p.Bundles.SetFinalizers(p.bundle, "", fleet.Finalizer, fleet.FleetFinalizerBundle); err == nil && len(deployments) > 0 {
		p.Recorder.Event(p.bundle, corev1.EventTypeNormal, "Orphaned", "Its BundleDeployments keep running, and a Bundle of this name takes them back")
	}
	return true, err
}

// takeBack ends the orphaning of the Bundle, if it has a new owner, and of its deployments.
func (p *pass) takeBack() error {
	if owner := p.owner(); isOrphaned(p.bundle) && owner != nil && owner.GetDeletionTimestamp() == nil && !OrphanedBy(owner, p.bundle) {
		b, err := p.Bundles.Patch(p.key.Namespace, p.key.Name, types.MergePatchType, unorphanPatch(p.bundle))
		if err != nil {
			return err
		}
		p.bundle, p.memory.written = b, b
	}
	var errs []error
	for _, s := range p.sites {
		if s.bd != nil && isOrphaned(s.bd) {
			_, err := p.Deployments.Patch(s.bd.Namespace, s.bd.Name, types.MergePatchType, unorphanPatch(s.bd))
			// A change that got in between brings another pass.
			errs = append(errs, ignoreGone(err))
		}
	}
	return errors.Join(errs...)
}
