package v1

import (
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// HelmChart installs a chart on this cluster, as a release of the same name.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=hc
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Chart",type=string,JSONPath=`.spec.chart`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name="TargetNamespace",type=string,JSONPath=`.spec.targetNamespace`
// +kubebuilder:printcolumn:name="Bootstrap",type=boolean,JSONPath=`.spec.bootstrap`
// +kubebuilder:printcolumn:name="Failed",type=string,JSONPath=`.status.conditions[?(@.type=="Failed")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Deployed",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Job",type=string,JSONPath=`.status.jobName`,priority=10
type HelmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The chart, its values, and how Helm runs.
	Spec HelmChartSpec `json:"spec"`
	// What is deployed.
	Status HelmChartStatus `json:"status,omitzero"`
}

// HelmChartSpec names a chart and its values, and says how Helm runs.
type HelmChartSpec struct {
	// The chart's name in repo, the URL of an archive, or an oci:// reference.
	Chart string `json:"chart,omitempty"`
	// The URL of an HTTP(S) chart repository.
	Repo string `json:"repo,omitempty"`
	// A version or a semver constraint. Empty means the latest stable version.
	Version string `json:"version,omitempty"`
	// The chart's archive in base64. It is used instead of chart and version.
	ChartContent string `json:"chartContent,omitempty"`
	// The namespace of the release. Defaults to this object's.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// Create the release's namespace if it is missing.
	CreateNamespace bool `json:"createNamespace,omitempty"`

	ValuesSources `json:",inline"`

	// Single values by path, as for "helm --set". They beat every other source.
	Set map[string]SetValue `json:"set,omitempty"`
	// Patches for the rendered objects and hooks, applied in order.
	// +optional
	Patches []fleet.Patch `json:"patches,omitzero"`
	// Rules of readiness. The HelmChart is Ready only while the objects of their kinds are.
	// +optional
	Readiness []fleet.ReadinessRule `json:"readiness,omitzero"`
	// Options that have the same name in a HelmOp.
	Helm HelmOptions `json:"helm,omitzero"`
	// A Secret with the login for repo: username and password, or tls.crt and tls.key.
	AuthSecret *corev1.LocalObjectReference `json:"authSecret,omitempty"`
	// Send that login to other hosts too, such as one that the index points at.
	AuthPassCredentials bool `json:"authPassCredentials,omitempty"`
	// A Secret whose key .dockerconfigjson holds the login for an OCI registry.
	DockerRegistrySecret *corev1.LocalObjectReference `json:"dockerRegistrySecret,omitempty"`
	// PEM certificates to trust for the download.
	RepoCA string `json:"repoCA,omitempty"`
	// A ConfigMap whose every key holds more such certificates.
	RepoCAConfigMap *corev1.LocalObjectReference `json:"repoCAConfigMap,omitempty"`
	// Accept any certificate for the download.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// Speak to the OCI registry without TLS.
	PlainHTTP bool `json:"plainHTTP,omitempty"`
	// How long an install or upgrade waits for hooks, such as 90s. Defaults to 5m.
	Timeout string `json:"timeout,omitempty"`
	// What follows a failure. reinstall starts over, but only if the release never deployed; retry upgrades again; abort waits for an operator.
	// +kubebuilder:default=reinstall
	FailurePolicy FailurePolicy `json:"failurePolicy,omitempty"`
	// Adopt objects that exist already and are someone else's.
	TakeOwnership bool `json:"takeOwnership,omitempty"`
	// Whether Helm applies on the server. "true" has no effect: Drover patches from the client.
	// +kubebuilder:validation:Enum="true";"false";auto
	ServerSide string `json:"serverSide,omitempty"`
	// Win the conflicts of a server-side apply. No effect: Drover patches from the client.
	ForceConflicts bool `json:"forceConflicts,omitempty"`
	// Where Helm keeps the release's records. It cannot be changed.
	// +kubebuilder:validation:Enum=secret;configmap
	// +kubebuilder:default=secret
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="driver cannot be changed: the release's records would be lost"
	Driver string `json:"driver,omitempty"`
	// Deprecated. It must be empty or v3.
	HelmVersion string `json:"helmVersion,omitempty"`
	// The chart is needed before there is a pod network. No effect: Drover runs no Job.
	Bootstrap bool `json:"bootstrap,omitempty"`
	// The image of the Job. No effect: Drover runs no Job.
	JobImage string `json:"jobImage,omitempty"`
	// The retries of the Job. No effect: Drover runs no Job.
	BackOffLimit *int32 `json:"backOffLimit,omitempty"`
	// The security context of the Job's pod. No effect: Drover runs no Job.
	PodSecurityContext *corev1.PodSecurityContext `json:"podSecurityContext,omitempty"`
	// The security context of the Job's container. No effect: Drover runs no Job.
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
}

// HelmOptions are the options that a HelmChart shares with the field helm of a HelmOp.
type HelmOptions struct {
	// Run the chart's test hooks after each install and upgrade, once its objects are ready. Ready waits for them to pass.
	Test *bool `json:"test,omitempty"`
}

// FailurePolicy says what follows a failed install or upgrade.
// +kubebuilder:validation:Enum=reinstall;abort;retry
type FailurePolicy string

// The failure policies.
const (
	FailurePolicyReinstall FailurePolicy = "reinstall"
	FailurePolicyAbort     FailurePolicy = "abort"
	FailurePolicyRetry     FailurePolicy = "retry"
)

// ValuesSources are the layers of values that a HelmChart and its Config can each give, lowest first.
type ValuesSources struct {
	// Values as YAML text.
	ValuesContent string `json:"valuesContent,omitempty"`
	// Values as an object, merged over valuesContent.
	Values *apiextensionsv1.JSON `json:"values,omitempty"`
	// Secrets that hold values as YAML, merged over both, in order.
	ValuesSecrets []SecretSpec `json:"valuesSecrets,omitempty"`
}

// SecretSpec points at values in a Secret of the same namespace.
type SecretSpec struct {
	// The Secret's name.
	Name string `json:"name,omitempty"`
	// The keys to read, in order.
	Keys []string `json:"keys,omitempty"`
	// The Secret and its keys are optional, and a change to them alone starts no upgrade.
	IgnoreUpdates bool `json:"ignoreUpdates,omitempty"`
}

// HelmChartStatus says what is deployed.
type HelmChartStatus struct {
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The generation of the HelmChartConfig that is deployed. It is absent if the release was deployed without one.
	ConfigGeneration int64 `json:"configGeneration,omitempty"`
	// The UID of that HelmChartConfig, since one that is created again counts its generations anew.
	ConfigUID types.UID `json:"configUID,omitempty"`
	// The version of the chart that is deployed.
	Version string `json:"version,omitempty"`
	// The revision of the release that is deployed.
	Revision int `json:"revision,omitempty"`
	// Always empty: Drover runs no Job.
	JobName string `json:"jobName,omitempty"`
	// Ready and Failed, and fields that have no effect.
	// +listType=map
	// +listMapKey=type
	Conditions []Condition `json:"conditions,omitempty"`
}

// Condition is one aspect of a HelmChart's state.
type Condition struct {
	// The aspect, such as Ready.
	// +required
	Type string `json:"type"`
	// True, False or Unknown.
	// +required
	Status corev1.ConditionStatus `json:"status"`
	// The cause in brief.
	Reason string `json:"reason,omitempty"`
	// The cause and its remedy.
	Message string `json:"message,omitempty"`
	// The generation of the HelmChart that this condition describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// HelmChartList is a list of HelmChart objects.
// +kubebuilder:object:root=true
type HelmChartList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HelmChart `json:"items"`
}
