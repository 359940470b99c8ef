package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// HelmChartConfig adds values to the HelmChart of the same name and namespace. Deleting it takes them away.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=hcc
type HelmChartConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to add to the HelmChart.
	Spec HelmChartConfigSpec `json:"spec"`
}

// HelmChartConfigSpec says what to add to a HelmChart.
type HelmChartConfigSpec struct {
	ValuesSources `json:",inline"`

	// Patches that are applied after the HelmChart's.
	// +optional
	Patches []fleet.Patch `json:"patches,omitzero"`
	// Replaces the HelmChart's failurePolicy, if it is set.
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// Replaces the HelmChart's serverSide, if it is set.
	// +kubebuilder:validation:Enum="true";"false";auto
	ServerSide string `json:"serverSide,omitempty"`
	// Replaces the HelmChart's forceConflicts, if it is set.
	// +nullable
	ForceConflicts *bool `json:"forceConflicts,omitempty"`
}

// HelmChartConfigList is a list of HelmChartConfig objects.
// +kubebuilder:object:root=true
type HelmChartConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelmChartConfig `json:"items"`
}
