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

// orphanedBy reports whether one of an owner's dependents has been marked to outlive it.
func orphanedBy[T metav1.Object](owner metav1.Object, dependents ...T) bool {
	return slices.ContainsFunc(dependents, func(obj T) bool {
		return obj.GetAnnotations()[fleet.AnnotationOrphaned] == string(owner.GetUID())
	})
}

// Orphan marks dependents to outlive their owner, if its deletion asks for that. The owner may go once that is done:
// by then the cache, from which abandoned objects are collected, shows every mark. Each mark brings an event.
func Orphan[O, T generic.RuntimeMetaObject, OList, TList runtime.Object](
	owners *clients.Kind[O, OList], owner O, kind *clients.Kind[T, TList], dependents ...T,
) (orphaning, done bool, err error) {
	if !orphanedBy(owner, dependents...) {
		if orphaning, err = owners.Orphaned(owner); !orphaning {
			return false, false, err
		}
	}
	var errs []error
	for _, obj := range dependents {
		cached, err := kind.Cache().Get(obj.GetNamespace(), obj.GetName())
		if obj.GetDeletionTimestamp() != nil || err == nil && orphanedBy(owner, cached) {
			continue
		}
		patch := annotate(obj, fleet.AnnotationOrphaned, string(owner.GetUID()))
		_, err = kind.Patch(obj.GetNamespace(), obj.GetName(), types.MergePatchType, patch)
		errs = append(errs, ignoreGone(err))
	}
	return true, len(errs) == 0, errors.Join(errs...)
}

func isOrphaned(obj metav1.Object) bool { return obj.GetAnnotations()[fleet.AnnotationOrphaned] != "" }

func unorphanPatch(obj metav1.Object) []byte {
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:null}}}`,
		obj.GetResourceVersion(), fleet.AnnotationOrphaned)
}

// orphanDeployments removes a Bundle's finalizers and keeps its deployments, if its deletion asks for that.
func orphanDeployments(m *clients.Management, b *fleet.Bundle, placements []*placement) (orphaning bool, err error) {
	var deployments []*fleet.BundleDeployment
	for _, p := range placements {
		if p.bd != nil {
			deployments = append(deployments, p.bd)
		}
	}
	hasFinalizer := slices.Contains(b.Finalizers, fleet.Finalizer) ||
		slices.Contains(b.Finalizers, fleet.FleetFinalizerBundle)
	if orphaning, done, err := Orphan(m.Bundles, b, m.Deployments, deployments...); !done || !hasFinalizer {
		return orphaning, err
	}
	_, err = m.Bundles.SetFinalizers(b, "", fleet.Finalizer, fleet.FleetFinalizerBundle)
	if err == nil && len(deployments) > 0 {
		m.Recorder.Event(b, corev1.EventTypeNormal, "Orphaned",
			"Its BundleDeployments keep running, and a Bundle of this name takes them back")
	}
	return true, err
}

// endOrphaning takes the annotation off the Bundle, if it has a new owner, and off its deployments.
func (r *reconciler) endOrphaning(b *fleet.Bundle, placements []*placement) (_ *fleet.Bundle, err error) {
	owner := ownerOf(r.Management, b)
	if isOrphaned(b) && owner != nil && owner.GetDeletionTimestamp() == nil && !orphanedBy(owner, b) {
		if b, err = r.Bundles.Patch(b.Namespace, b.Name, types.MergePatchType, unorphanPatch(b)); err != nil {
			return nil, err
		}
		r.queue.Wrote(b)
	}
	var errs []error
	for _, p := range placements {
		if p.bd != nil && isOrphaned(p.bd) {
			_, err := r.Deployments.Patch(p.bd.Namespace, p.bd.Name, types.MergePatchType, unorphanPatch(p.bd))
			// A change that got in between brings another reconcile.
			errs = append(errs, ignoreGone(err))
		}
	}
	return b, errors.Join(errs...)
}
