package release

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/downstream"
)

// annotationLeftBy names the release that no longer declares a templated CRD, and left it for its objects' sake.
const annotationLeftBy = "drover.io/left-by"

// AnnotationCreatedNamespace marks a namespace that Drover created for a release, whose chart may then declare it too.
const AnnotationCreatedNamespace = "drover.io/created"

// CreateNamespace creates a release's namespace, unless someone else has just done so.
func CreateNamespace(ctx context.Context, as *downstream.Caller, name string) error {
	_, err := as.Core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name,
		// Helm gives a namespace that it creates this label, and network policies select on it.
		Labels:      map[string]string{"name": name},
		Annotations: map[string]string{AnnotationCreatedNamespace: "true"},
	}}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating namespace %s: %w", name, err)
	}
	return nil
}

// ownership decides whether a release may have the objects that exist already.
type ownership struct {
	*operation
	inventory *inventory
}

// checkManifest is check for a whole manifest, which it then shows to the owner's copies.
func (o ownership) checkManifest(items []item) error {
	if err := o.check(items); err != nil || o.desired.Copies == nil {
		return err
	}
	manifest := make([]Object, len(items))
	for n, i := range items {
		manifest[n] = i.object()
	}
	return o.desired.Copies.Rendered(manifest)
}

// check refuses items of which one exists and is someone else's.
func (o ownership) check(items []item) error {
	checkOtherDriver := sync.OnceValue(o.checkOtherDriver)
	return o.objects.forEach(items, func(i item) error {
		live, err := o.objects.get(i)
		if err != nil {
			return err
		}
		defer o.objects.cache.handOn(i, live)
		if live == nil {
			return nil
		}
		if o.desired.owns(live) {
			return checkOtherDriver()
		}
		return o.checkAdoptable(i, live)
	})
}

// checkOtherDriver is for an object that has the release's marks. Before the first record it may belong to the release
// of this name under the other driver, which the index does not show until someone has asked about that driver.
func (o ownership) checkOtherDriver() error {
	if o.history.latest() != nil {
		return nil
	}
	other, err := o.engine.records.read(o.ctx, o.desired.otherDriver())
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil || other.latest() == nil {
		return err
	}
	return checkNoOtherOwner(o.desired.Ref, o.owner, other.latest().marks(), other.latest().ownerName)
}

// checkAdoptable says why the release may not have an existing object that lacks its marks.
func (o ownership) checkAdoptable(i item, live *unstructured.Unstructured) error {
	if live.GetLabels()[applyset.LabelSet] != "" && !applyset.IsClone(live) {
		if o.desired.Copies != nil && o.desired.Copies.Yields(live, i.GetKind()) {
			return nil
		}
		// Adopting it would give it two writers, and its set would later prune it from under the release.
		return fmt.Errorf("%s is in the chart, and Drover also keeps it as a copy or for another purpose: "+
			"take it out of the chart, or out of every downstreamResources that lists it", i.id())
	}
	annotations := live.GetAnnotations()
	holder, held := HolderOf(annotations)
	switch {
	case held && o.inFamily(holder.String()):
		return nil
	case held:
	case o.inventory.running[i.id()]:
		// Someone stripped the marks from an object that the release runs on.
		return nil
	case i.id() == o.desired.namespaceID() && annotations[AnnotationCreatedNamespace] != "":
		return nil
	case o.wasHook(i.id(), annotations):
		return nil
	case o.inFamily(annotations[annotationCRDOf]):
		// It is, or was, in the chart's crds directories.
		if i.kind() != kindCRD || !isShared(live) {
			return nil
		}
		return checkNothingLost(i, live)
	}

	adoptable := o.desired.TakeOwnership
	if !adoptable && held && i.kind() == kindCRD {
		var err error
		if adoptable, err = o.isLeftBehind(live, holder); err != nil {
			return err
		}
	}
	switch {
	case adoptable:
		return checkNothingLost(i, live)
	case held:
		return blockedError{by: holder, error: fmt.Errorf("%s exists and belongs to release %s: "+
			"rename or remove one of them, or set takeOwnership to adopt it", i.id(), holder)}
	}
	return fmt.Errorf("%s exists and is not part of this release: remove it, or set takeOwnership to adopt it", i.id())
}

// wasHook reports whether an object, by its annotations, was made as one of this release's hooks.
func (o ownership) wasHook(id objectID, annotations map[string]string) bool {
	if annotations[annotationHook] == "" {
		return false
	}
	if release := annotations[annotationHookOf]; release != "" {
		return o.inFamily(release)
	}
	// Helm itself does not mark hooks.
	_, found := o.inventory.formerHook(id)
	return found
}

// checkNothingLost guards the objects of a CRD that others have written.
func checkNothingLost(i item, live *unstructured.Unstructured) error {
	if i.kind() != kindCRD {
		return nil
	}
	if lost := lostBy(live, i.Unstructured); lost != "" {
		return fmt.Errorf("%s exists, and adopting it would lose its %s: use a chart that has it, "+
			"or apply the chart's definition yourself if nothing needs it", i.id(), lost)
	}
	return nil
}

// isLeftBehind reports whether Drover has left a CRD of a release that no longer declares it.
func (o ownership) isLeftBehind(live *unstructured.Unstructured, holder Ref) (bool, error) {
	annotations := live.GetAnnotations()
	if annotations[annotationLeftBy] == holder.String() {
		return true, nil
	}
	if annotations[annotationAddedPolicy] == "" {
		return false, nil
	}
	// Drover deployed it, and a removal that keeps everything writes no mark.
	exists, err := o.engine.records.exists(o.ctx, holder)
	return err == nil && !exists, err
}
