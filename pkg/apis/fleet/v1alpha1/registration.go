package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ClusterRegistrationToken lets agents join its namespace as Clusters.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Secret-Name",type=string,JSONPath=`.status.secretName`
type ClusterRegistrationToken struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// How long the token lasts.
	Spec ClusterRegistrationTokenSpec `json:"spec"`
	// Where the token is, and when it ends.
	Status ClusterRegistrationTokenStatus `json:"status,omitzero"`
}

// ClusterRegistrationTokenSpec says how long a token lasts.
type ClusterRegistrationTokenSpec struct {
	// The time from creation until the token is deleted. Unset means never.
	TTL Duration `json:"ttl,omitempty"`
}

// ClusterRegistrationTokenStatus says where a token is, and when it ends.
type ClusterRegistrationTokenStatus struct {
	// When the token is deleted.
	Expires *metav1.Time `json:"expires,omitempty"`
	// The Secret whose key "values" installs an agent.
	SecretName string `json:"secretName,omitempty"`
	// Ready, or why the token cannot be issued.
	Conditions []Condition `json:"conditions,omitempty"`
}

// ClusterRegistration is an agent's request to join.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster-Name",type=string,JSONPath=`.status.clusterName`
// +kubebuilder:printcolumn:name="Labels",type=string,JSONPath=`.spec.clusterLabels`
type ClusterRegistration struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Who asks.
	Spec ClusterRegistrationSpec `json:"spec"`
	// The answer.
	Status ClusterRegistrationStatus `json:"status,omitzero"`
}

// ClusterRegistrationSpec says who asks to join.
type ClusterRegistrationSpec struct {
	// The ID of the agent's cluster. Defaults to the UID of its kube-system namespace.
	ClientID string `json:"clientID,omitempty"`
	// Random text, from which the name of the credential's Secret is derived.
	ClientRandom string `json:"clientRandom,omitempty"`
	// Labels for the Cluster, if this request creates it.
	ClusterLabels map[string]string `json:"clusterLabels,omitempty"`
}

// ClusterRegistrationStatus answers a request to join.
type ClusterRegistrationStatus struct {
	// The Cluster that the agent joined as.
	ClusterName string `json:"clusterName,omitempty"`
	// The agent has a credential.
	Granted bool `json:"granted,omitempty"`
	// Ready, or why the request is refused.
	Conditions []Condition `json:"conditions,omitempty"`
}

// ClusterRegistrationTokenList is a list of ClusterRegistrationToken objects.
// +kubebuilder:object:root=true
type ClusterRegistrationTokenList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterRegistrationToken `json:"items"`
}

// ClusterRegistrationList is a list of ClusterRegistration objects.
// +kubebuilder:object:root=true
type ClusterRegistrationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterRegistration `json:"items"`
}
