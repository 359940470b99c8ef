package release

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// Recreation says what happens to an object whose immutable field changes.
type Recreation int

// The answers.
const (
	// RecreateOnRequest is for objects whose replacement interrupts a service, and for unknown kinds.
	RecreateOnRequest Recreation = iota
	// RecreateAlways is for objects that hold nothing but what the chart declares.
	RecreateAlways
	// RecreateNever is for objects whose deletion destroys data.
	RecreateNever
)

// RecreationOf returns the rule for a kind.
func RecreationOf(kind schema.GroupKind) Recreation {
	switch kind.String() {
	case "Secret", "ConfigMap", "Job.batch", "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io":
		return RecreateAlways
	case "PersistentVolumeClaim", "PersistentVolume", "Namespace", kindCRD.String(),
		"VolumeSnapshot.snapshot.storage.k8s.io", "VolumeSnapshotContent.snapshot.storage.k8s.io":
		return RecreateNever
	}
	return RecreateOnRequest
}

// recreate handles an update that the API server called invalid. If the object would be
// valid as a new one, an immutable field is the cause, and the kind's rule applies.
func (op *operation) recreate(want item, live *unstructured.Unstructured, refused error) (*unstructured.Unstructured, error) {
	fields := refusedFields(refused)
	if len(fields) == 0 {
		return nil, op.objects.refusal("updating", want, refused)
	}
	changed := strings.Join(fields, ", ")

	if err := op.objects.try(withoutAllocations(want, live), metav1.FieldValidationIgnore); err != nil {
		return nil, op.objects.refusal("leaving the old object in place, since the API server refuses the new", want, err)
	}
	switch rule := RecreationOf(want.kind()); {
	case rule == RecreateNever:
		return nil, fault.Permanent("%s has an immutable change (%s), and is never recreated, since that would destroy data: revert the change, or migrate the object yourself", want.id(), changed)
	case rule == RecreateOnRequest && !op.desired.Recreate && !op.desired.Force:
		return nil, fault.Permanent("%s has an immutable change (%s): revert it, or allow recreating the object with the annotation drover.io/recreate: \"true\" or with helm.force", want.id(), changed)
	}

	propagation := metav1.DeletePropagationBackground
	if want.kind() == (schema.GroupKind{Group: "apps", Kind: "StatefulSet"}) {
		propagation = metav1.DeletePropagationOrphan
	}
	op.objects.memory.turn(false)
	if err := op.objects.delete(want, live.GetUID(), propagation); err != nil {
		return nil, err
	}
	if err := op.awaitGone(want); err != nil {
		return nil, err
	}
	created, err := op.objects.create(want)
	if err != nil {
		return nil, op.objects.refusal("recreating", want, err)
	}
	op.engine.metrics.Recreated(want.GetKind())
	op.notice(ReasonRecreated, "Recreated %s, because an immutable field changed (%s)", want.id(), changed)
	return created, nil
}

func refusedFields(refused error) (fields []string) {
	for _, cause := range causesOf(refused) {
		if cause.Field != "" && cause.Field != "patch" {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// withoutAllocations leaves out the address and ports that the old Service holds, for which a trial of the new one would be refused.
func withoutAllocations(want item, live *unstructured.Unstructured) item {
	trial := want.clone()
	if want.kind() != (schema.GroupKind{Kind: "Service"}) {
		return trial
	}
	spec, _ := trial.Object["spec"].(map[string]any)
	liveSpec, _ := live.Object["spec"].(map[string]any)
	if address, _ := spec["clusterIP"].(string); address != "None" && address == liveSpec["clusterIP"] {
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	ports, _ := spec["ports"].([]any)
	livePorts, _ := liveSpec["ports"].([]any)
	for _, port := range ports {
		for _, livePort := range livePorts {
			a, _ := port.(map[string]any)
			b, _ := livePort.(map[string]any)
			if number, ok := a["nodePort"].(int64); ok && number == b["nodePort"] {
				delete(a, "nodePort")
			}
		}
	}
	return trial
}
