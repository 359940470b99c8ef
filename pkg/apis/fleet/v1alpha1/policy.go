package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Policy limits the HelmOps, GitRepos and Bundles of its namespace. Several Policies add up.
// +kubebuilder:object:root=true
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Every deployment must name a serviceAccount.
	RequireServiceAccount bool `json:"requireServiceAccount,omitempty"`
	// The accounts that may be named. Empty allows any.
	AllowedServiceAccounts []string `json:"allowedServiceAccounts,omitempty"`
	// Release namespaces may be created although an account is required.
	AllowNamespaceCreation bool `json:"allowNamespaceCreation,omitempty"`
	// Every HelmOp, GitRepo and HelmChart must have drover.io/verify-secret, and no other Bundle is deployed.
	RequireSignatures bool `json:"requireSignatures,omitempty"`
	// Defaults and limits for GitRepos.
	GitRepo *GitRepoPolicy `json:"gitRepo,omitempty"`
	// Defaults and limits for HelmOps.
	HelmOp *HelmOpPolicy `json:"helmOp,omitempty"`
	// Limits for Notifiers.
	Notifier *NotifierPolicy `json:"notifier,omitempty"`
}

// GitRepoPolicy holds defaults and limits for GitRepos.
type GitRepoPolicy struct {
	// The serviceAccount of a GitRepo that names none.
	DefaultServiceAccount string `json:"defaultServiceAccount,omitempty"`
	// The clientSecretName of a GitRepo that names none.
	DefaultClientSecretName string `json:"defaultClientSecretName,omitempty"`
	// The Git logins that may be named. Empty allows any.
	AllowedClientSecretNames []string `json:"allowedClientSecretNames,omitempty"`
	// Regular expressions, one of which the repository must match. Empty allows any.
	AllowedRepoPatterns []string `json:"allowedRepoPatterns,omitempty"`
}

// HelmOpPolicy holds defaults and limits for HelmOps.
type HelmOpPolicy struct {
	// The serviceAccount of a HelmOp that names none.
	DefaultServiceAccount string `json:"defaultServiceAccount,omitempty"`
	// The helmSecretName of a HelmOp that names none.
	DefaultHelmSecretName string `json:"defaultHelmSecretName,omitempty"`
	// The chart logins that may be named. Empty allows any.
	AllowedHelmSecretNames []string `json:"allowedHelmSecretNames,omitempty"`
	// Regular expressions, one of which helm.repo must match whole. Empty allows any.
	AllowedHelmRepoPatterns []string `json:"allowedHelmRepoPatterns,omitempty"`
	// Regular expressions, one of which helm.chart must match whole. Empty allows any.
	AllowedChartPatterns []string `json:"allowedChartPatterns,omitempty"`
}

// NotifierPolicy holds limits for Notifiers.
type NotifierPolicy struct {
	// Regular expressions, one of which the url in a Notifier's Secret must match whole, without its query. Empty allows any.
	AllowedURLPatterns []string `json:"allowedURLPatterns,omitempty"`
}

// GitRepoRestriction is the older way to limit the GitRepos of a namespace. Prefer Policy.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name="Default-ServiceAccount",type=string,JSONPath=`.defaultServiceAccount`
// +kubebuilder:printcolumn:name="Allowed-ServiceAccounts",type=string,JSONPath=`.allowedServiceAccounts`
type GitRepoRestriction struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	GitRepoPolicy `json:",inline"`

	// The accounts that may be named. Empty allows any.
	AllowedServiceAccounts []string `json:"allowedServiceAccounts,omitempty"`
	// The values that targetNamespace may have. When set, a GitRepo needs one.
	AllowedTargetNamespaces []string `json:"allowedTargetNamespaces,omitempty"`
	// Labels that the target namespace must have on the downstream cluster.
	AllowedTargetNamespaceSelector *metav1.LabelSelector `json:"allowedTargetNamespaceSelector,omitempty"`
}

// PolicyList is a list of Policy objects.
// +kubebuilder:object:root=true
type PolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Policy `json:"items"`
}

// GitRepoRestrictionList is a list of GitRepoRestriction objects.
// +kubebuilder:object:root=true
type GitRepoRestrictionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitRepoRestriction `json:"items"`
}
