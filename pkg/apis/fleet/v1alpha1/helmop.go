package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// HelmOp deploys a chart from a repository, an archive or a registry to a set of clusters.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet,path=helmops
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.helm.repo`
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.spec.helm.chart`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyBundleDeployments`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type HelmOp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to deploy, where and how.
	Spec HelmOpSpec `json:"spec"`
	// How far the deployments have come.
	Status HelmOpStatus `json:"status,omitzero"`
}

// HelmOpSpec says what to deploy, where and how.
type HelmOpSpec struct {
	BundleSpec `json:",inline"`

	// Labels for the Bundle and its deployments.
	Labels map[string]string `json:"labels,omitempty"`
	// A Secret beside this object with the chart's login: username, password and cacerts, or .dockerconfigjson.
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// Accept any certificate from the chart's host.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// How often to look for a newer version that meets the constraint. Unset means never.
	PollingInterval Duration `json:"pollingInterval,omitempty"`
}

// HelmOpStatus says how far a HelmOp's deployments have come.
type HelmOpStatus struct {
	StatusBase `json:",inline"`

	// The chart version that the constraint resolved to.
	Version string `json:"version,omitempty"`
	// When a poll last changed something.
	LastPollingTriggered *metav1.Time `json:"lastPollingTriggered,omitempty"`
}

// HelmOpList is a list of HelmOp objects.
// +kubebuilder:object:root=true
type HelmOpList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelmOp `json:"items"`
}
