package release

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// annotationLeftBy names the release that no longer declares a templated definition, and left it for its objects' sake.
const annotationLeftBy = "drover.io/left-by"

// checkOwnership refuses a manifest with an object that exists and is someone else's.
func (op *operation) checkOwnership(items []item) error {
	if err := op.checkOwners(items); err != nil || op.desired.Copies == nil {
		return err
	}
	manifest := make([]Object, len(items))
	for n, i := range items {
		manifest[n] = Object{GVK: i.GroupVersionKind(), Namespace: i.GetNamespace(), Name: i.GetName()}
	}
	return op.desired.Copies.Rendered(manifest)
}

func (op *operation) checkOwners(items []item) error {
	checkTwin := sync.OnceValue(op.checkTwin)
	return op.each(items, func(i item) error {
		live, err := op.objects.get(i)
		if err != nil || live == nil {
			return err
		}
		if op.ref.owns(live) {
			return checkTwin()
		}
		return op.mayAdopt(i, live)
	})
}

// mayAdopt says why the release may not have an existing object that lacks its marks.
func (op *operation) mayAdopt(i item, live *unstructured.Unstructured) error {
	if live.GetLabels()[applyset.LabelSet] != "" && !applyset.IsClone(live) {
		if op.desired.Copies != nil && op.desired.Copies.Yields(live, i.GetKind()) {
			return nil
		}
		// Adopting it would give it two writers, and its set would later prune it from under the release.
		return fmt.Errorf("%s is in the chart, and Drover also keeps it as a copy or for another purpose: "+
			"take it out of the chart, or out of every downstreamResources that lists it", i.id())
	}
	annotations := live.GetAnnotations()
	holder, held := HolderOf(annotations)
	switch {
	case held && op.isOwnOrRelative(holder.String()):
		return nil
	case held:
	case op.ranWith[i.id()]:
		// Someone stripped the marks from an object that the release runs on.
		return nil
	case i.kind() == kindNamespace && i.GetName() == op.ref.Namespace && annotations[AnnotationCreatedNamespace] != "":
		return nil
	case op.wasHook(i.id(), annotations):
		return nil
	case op.isOwnOrRelative(annotations[annotationCRDOf]):
		// It is, or was, in the chart's crds directories.
		if i.kind() != kindCRD || !isShared(live) {
			return nil
		}
		return checkNothingLost(i, live)
	}

	adoptable := op.desired.TakeOwnership
	if !adoptable && held && i.kind() == kindCRD {
		var err error
		if adoptable, err = op.leftBehind(live, holder); err != nil {
			return err
		}
	}
	switch {
	case adoptable:
		return checkNothingLost(i, live)
	case held:
		return fmt.Errorf("%s exists and belongs to release %s: rename or remove one of them, or set takeOwnership to adopt it",
			i.id(), holder)
	}
	return fmt.Errorf("%s exists and is not part of this release: remove it, or set takeOwnership to adopt it", i.id())
}

// isOwnOrRelative takes a release as namespace/name.
func (op *operation) isOwnOrRelative(release string) bool {
	return release == op.ref.String() || slices.ContainsFunc(op.relatives, func(old Ref) bool { return old.String() == release })
}

// checkNothingLost guards the objects of a definition that others have written.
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

// leftBehind reports whether Drover has left a definition of a release that no longer declares it.
func (op *operation) leftBehind(live *unstructured.Unstructured, holder Ref) (bool, error) {
	annotations := live.GetAnnotations()
	if annotations[annotationLeftBy] == holder.String() {
		return true, nil
	}
	if annotations[annotationAddedPolicy] == "" {
		return false, nil
	}
	// Drover deployed it, and a removal that keeps everything writes no mark.
	selector := labels.Set{"owner": "helm", "name": holder.Name}.String()
	for _, driver := range []Driver{Secrets, ConfigMaps} {
		client := op.engine.connection.Metadata.Resource(driver.resource()).Namespace(holder.Namespace)
		records, err := client.List(op.ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return false, fmt.Errorf("looking for release %s: %w", holder, err)
		}
		if len(records.Items) > 0 {
			return false, nil
		}
	}
	return true, nil
}

// leave marks a definition that the release gives up, so that another may adopt it.
func (op *operation) leave(crd item, live *unstructured.Unstructured) error {
	if live.GetAnnotations()[annotationLeftBy] == op.ref.String() {
		return nil
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{
		"metadata": {Annotations: map[string]string{annotationLeftBy: op.ref.String()}},
	})
	if err != nil {
		return err
	}
	// The mark only spares the next release a takeOwnership, so a refusal must not hold up a removal.
	if _, err := op.objects.patch(crd, types.MergePatchType, patch); err != nil && !isRejection(err) && !apierrors.IsNotFound(err) {
		return op.objects.refusal("giving up", crd, err)
	}
	return nil
}

func (op *operation) checkTwin() error {
	if op.history.latest() != nil {
		return nil
	}
	other, err := op.engine.records.read(op.ctx, op.ref.otherDriver())
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil || other.latest() == nil {
		return err
	}
	return checkNoOtherOwner(op.ref, op.owner, other.latest().marks(), other.latest().ownerName)
}
