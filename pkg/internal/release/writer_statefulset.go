package release

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// replaceOrphans deletes the pods that a recreated StatefulSet has left and cannot adopt, which would hold its pods'
// names for ever. Their claims stay. It goes by earlier revisions too, since the attempt that recreated the set may
// have been cut off.
func (w writer) replaceOrphans(want item, was *unstructured.Unstructured) error {
	if want.kind() != kindStatefulSet {
		return nil
	}
	selector := func(set *unstructured.Unstructured) map[string]any {
		return mapAt(set.Object, "spec", "selector")
	}
	predecessors := objectsOf(w.inventory.declared[want.id()])
	if was != nil {
		predecessors = append(predecessors, was)
	}
	searched := []map[string]any{selector(want.Unstructured)}
	for _, old := range predecessors {
		if slices.ContainsFunc(searched, func(s map[string]any) bool { return reflect.DeepEqual(s, selector(old)) }) {
			continue
		}
		searched = append(searched, selector(old))
		if err := w.deleteOrphans(want, old); err != nil {
			return w.objects.masked(want, fmt.Errorf("replacing the pods that %s cannot adopt: %w", want.id(), err))
		}
	}
	return nil
}

func (w writer) deleteOrphans(want item, old *unstructured.Unstructured) error {
	declared, err := selectorOf(want.Unstructured)
	if err != nil {
		return err
	}
	adopts, err := metav1.LabelSelectorAsSelector(declared)
	if err != nil {
		return err
	}
	pods, err := PodsOf(w.ctx, w.objects.caller.Core, old)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		ordinal, named := strings.CutPrefix(pod.Name, want.GetName()+"-")
		if _, err := strconv.ParseUint(ordinal, 10, 32); err != nil || !named {
			continue
		}
		if metav1.GetControllerOf(&pod) != nil || pod.DeletionTimestamp != nil ||
			adopts.Matches(labels.Set(pod.Labels)) {
			continue
		}
		options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
		err := w.objects.caller.Core.Pods(pod.Namespace).Delete(w.ctx, pod.Name, *options)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		w.journal.notice(ReasonRecreated, "Deleted pod %s, which the new selector of %s does not match; its claims stay",
			pod.Name, want.id())
	}
	return nil
}
