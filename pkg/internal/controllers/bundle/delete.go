package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// finalize empties the set of a Bundle that is being deleted, and reports whether that is done.
func (r *reconciler) finalize(ctx context.Context, b *fleet.Bundle, st *state) (*fleet.BundleStatus, bool, error) {
	m, key := r.Management, cache.MetaObjectToName(b)
	if isFleetAgent(b) {
		return nil, true, deleteFleetAgentDeployments(m, b)
	}
	if err := historyset.Prune(ctx, m, b); err != nil {
		return nil, false, err
	}
	placements, err := readPlacements(ctx, m, key, nil)
	if err != nil {
		return nil, false, err
	}
	st.size.Store(int64(len(placements)))
	if orphaning, err := orphanDeployments(m, b, placements); orphaning || err != nil {
		return nil, false, err
	}
	for _, p := range placements {
		switch {
		case p.deleting():
		case p.identity == "" && !p.clusterGone():
			// The Cluster has yet to be set up.
			p.aboutToGo = true
		default:
			p.action = removalAction(p)
		}
	}
	freeze := m.ReleaseOf(b).Freeze()
	readHolds(m, freeze, placements, time.Now())
	holdRemovals(placements)
	if slices.ContainsFunc(placements, (*placement).needsWrite) {
		err = apply(ctx, m, key, nil, placements, nil)
	}
	err = errors.Join(err, markHolds(m, placements))
	var remaining []status.Deployment
	for _, p := range placements {
		if p.bd != nil || p.action != remove || p.failure != nil {
			remaining = append(remaining, describeRemoval(p))
		}
	}
	if err != nil || len(remaining) > 0 {
		notes := status.Notes{
			fleet.ConditionRemoving:    removalNote(b, placements),
			fleet.ConditionRemovalHeld: heldRemovalNote(placements),
		}
		return completeStatus(b, st, b.Status, remaining, waitsOf(b.Name, freeze, placements), notes), false, err
	}
	return nil, true, deleteValues(m, b)
}

// deleteValues deletes the Bundle's values Secret, unless a GitRepo is there to prune it.
func deleteValues(m *clients.Management, b *fleet.Bundle) error {
	secret := m.Secrets.Cached(b.Namespace, b.Name)
	if secret == nil || secret.Type != fleet.SecretTypeBundleValues || b.Spec.ValuesHash == "" {
		return nil
	}
	// One that Fleet wrote is in no set, so the GitRepo does not know of it.
	repo := m.GitRepos.Cached(b.Namespace, b.Labels[fleet.LabelRepo])
	if _, inSet := applyset.SetOf(secret); inSet && repo != nil && repo.DeletionTimestamp == nil {
		return nil
	}
	if err := m.Secrets.DeleteExactly(secret); err != nil {
		// An admission policy may quote the data.
		name := applyset.KeyOf(secret).String()
		return redact.FromData(secret.Data).ReplyError(fmt.Errorf("deleting %s: %w", name, err), name)
	}
	return nil
}

// pruneLeftBehind empties the set of a Bundle that does not exist, as when its finalizer was forced off.
func (r *reconciler) pruneLeftBehind(ctx context.Context, key cache.ObjectName, _ *state) error {
	placements, err := readPlacements(ctx, r.Management, key, nil)
	if err != nil {
		return err
	}
	op := r.HelmOps.Cached(key.Namespace, key.Name)
	for _, p := range placements {
		if p.bd != nil && !p.clusterGone() {
			p.hold = r.HoldOf(p.bd)
		}
		// What was restored from a backup stays, since its Bundle may be yet to come.
		if len(p.members) == 0 || p.identity == "" || p.fromBackup() || p.deleting() {
			continue
		}
		// A HelmOp writes its missing Bundle again.
		expected := op != nil && op.DeletionTimestamp == nil && p.bd != nil && p.bd.Labels[fleet.LabelHelmOp] == op.Name
		if !expected && (p.bd == nil || !isOrphaned(p.bd)) {
			p.action = remove
		}
	}
	holdRemovals(placements)
	if err := markHolds(r.Management, placements); err != nil ||
		!slices.ContainsFunc(placements, (*placement).needsWrite) {
		return err
	}
	if _, err := r.Bundles.Get(key.Namespace, key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return apply(ctx, r.Management, key, nil, placements, nil)
}

// ownerOf returns the Bundle's HelmOp or GitRepo, or nil.
func ownerOf(m *clients.Management, b *fleet.Bundle) desired.Object {
	if op := m.HelmOps.Cached(b.Namespace, b.Labels[fleet.LabelHelmOp]); op != nil && op.Name == b.Name {
		return op
	}
	if repo := m.GitRepos.Cached(b.Namespace, b.Labels[fleet.LabelRepo]); repo != nil {
		return repo
	}
	return nil
}

// deleteIfAbandoned deletes a Bundle whose owner went without doing so. One that
// has never seen its owner stays: "drover apply" wrote it, or it was restored first.
func (r *reconciler) deleteIfAbandoned(_ context.Context, b *fleet.Bundle, st *state) (deleted bool, err error) {
	if b.DeletionTimestamp != nil || isFleetAgent(b) {
		return false, nil
	}
	if ownerOf(r.Management, b) != nil {
		st.sawOwner = true
		return false, nil
	}
	if isOrphaned(b) || !st.sawOwner && b.Status.BoundUID != b.UID {
		return false, nil
	}
	if b.Labels[fleet.LabelHelmOp] == b.Name {
		_, err = r.HelmOps.Get(b.Namespace, b.Name, metav1.GetOptions{})
	} else if repo := b.Labels[fleet.LabelRepo]; repo != "" {
		_, err = r.GitRepos.Get(b.Namespace, repo, metav1.GetOptions{})
	}
	if !apierrors.IsNotFound(err) {
		return false, err
	}
	r.Log.WithField("bundle", b.Namespace+"/"+b.Name).Info("Deleting a Bundle whose owner no longer exists")
	// With the resource version, an annotation that orphans it cannot come in between.
	return true, controller.IgnoreStale(r.Bundles.Delete(b.Namespace, b.Name, applyset.IfUnchanged(b)))
}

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
		errs = append(errs, controller.IgnoreStale(err))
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

// endOrphaning takes the annotation off the Bundle, if it has a new owner.
func (r *reconciler) endOrphaning(b *fleet.Bundle) (_ *fleet.Bundle, err error) {
	if !isOrphaned(b) {
		return b, nil
	}
	if owner := ownerOf(r.Management, b); owner != nil && owner.GetDeletionTimestamp() == nil && !orphanedBy(owner, b) {
		if b, err = r.Bundles.Patch(b.Namespace, b.Name, types.MergePatchType, unorphanPatch(b)); err != nil {
			return nil, err
		}
		r.queue.Wrote(b)
	}
	return b, nil
}

// adoptOrphans takes the annotation off the deployments of a Bundle that exists.
func adoptOrphans(m *clients.Management, placements []*placement) error {
	var errs []error
	for _, p := range placements {
		if p.bd != nil && isOrphaned(p.bd) {
			_, err := m.Deployments.Patch(p.bd.Namespace, p.bd.Name, types.MergePatchType, unorphanPatch(p.bd))
			// A change that got in between brings another reconcile.
			errs, p.retry = append(errs, controller.IgnoreStale(err)), controller.IgnoreStale(err) != nil
		}
	}
	return errors.Join(errs...)
}
