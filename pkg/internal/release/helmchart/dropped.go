package helmchart

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// OwnFields says which of the fields that only Drover's CRDs have were written by someone.
type OwnFields struct{ Patches, Readiness, Test bool }

// OwnFieldsIn reads managedFields. Removing a field takes it out of them, and a CRD that drops the field does not.
func OwnFieldsIn(entries ...metav1.ManagedFieldsEntry) OwnFields {
	var fields struct {
		Spec struct {
			Patches   *struct{} `json:"f:patches"`
			Readiness *struct{} `json:"f:readiness"`
			Helm      struct {
				Test *struct{} `json:"f:test"`
			} `json:"f:helm"`
		} `json:"f:spec"`
	}
	for _, entry := range entries {
		if entry.FieldsV1 != nil {
			_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The API server has parsed it.
		}
	}
	spec := fields.Spec
	return OwnFields{Patches: spec.Patches != nil, Readiness: spec.Readiness != nil, Test: spec.Helm.Test != nil}
}

// droppedChecks reports the rules of readiness and the tests that another controller's CRD has dropped.
func droppedChecks(chart *helmv1.HelmChart) (found []FieldError) {
	const text = "%s is gone, since another controller has replaced the CRD with one that lacks the field: " +
		"install Drover's CRDs again, and apply it again or set it to %s"
	written := OwnFieldsIn(chart.ManagedFields...)
	if written.Readiness && chart.Spec.Readiness == nil {
		found = append(found, FieldError{"readiness", fmt.Errorf(text, "spec.readiness", "[]")})
	}
	if written.Test && chart.Spec.Helm.Test == nil {
		found = append(found, FieldError{"helm.test", fmt.Errorf(text, "spec.helm.test", "false")})
	}
	return found
}
