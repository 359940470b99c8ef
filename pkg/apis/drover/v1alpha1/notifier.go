package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// AnnotationTest has a Notifier send one test message whenever its value changes.
const AnnotationTest = "drover.io/test"

// SecretTypeNotifierState holds what a Notifier has reported, and the messages that it has yet to deliver.
const SecretTypeNotifierState corev1.SecretType = "drover.io/notifier-state"

// Notifier sends a message when an object of its namespace changes its state.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=notifiers
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Pending",type=integer,JSONPath=`.status.pending`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Notifier struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What is reported, and to whom.
	// +required
	Spec NotifierSpec `json:"spec"`
	// Whether the messages arrive.
	Status NotifierStatus `json:"status,omitzero"`
}

// NotifierSpec says what is reported, and to whom.
type NotifierSpec struct {
	// webhook, slack, teams, github or gitlab. The last two set a status on a GitRepo's commit.
	// +required
	Type NotifierType `json:"type"`
	// A Secret beside this object with the key url, and optionally token, hmac and cacerts.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	SecretName string `json:"secretName"`
	// Any of Deployed, Failed, Recovered, AwaitingApproval, RolledBack, RemovalHeld, Drifted and ClusterUnreachable.
	// Defaults to all but Deployed, which github and gitlab always get.
	// +kubebuilder:validation:MaxItems=32
	Events []Event `json:"events,omitempty"`
	// Labels of the objects to report on. Defaults to all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// NotifierType is the kind of service that receives the messages.
// +kubebuilder:validation:Enum=webhook;slack;teams;github;gitlab
type NotifierType string

// The types of Notifier.
const (
	Webhook NotifierType = "webhook"
	Slack   NotifierType = "slack"
	Teams   NotifierType = "teams"
	GitHub  NotifierType = "github"
	GitLab  NotifierType = "gitlab"
)

// SetsCommitStatus reports whether the type tells of GitRepos' commits, and of nothing else.
func (t NotifierType) SetsCommitStatus() bool { return t == GitHub || t == GitLab }

// Event is a change of an object's state.
// +kubebuilder:validation:Enum=Deployed;Failed;Recovered;AwaitingApproval;RolledBack;RemovalHeld;Drifted;ClusterUnreachable
type Event string

// The events that a Notifier can ask for.
const (
	EventDeployed           Event = "Deployed"
	EventFailed             Event = "Failed"
	EventRecovered          Event = "Recovered"
	EventAwaitingApproval   Event = "AwaitingApproval"
	EventRolledBack         Event = "RolledBack"
	EventRemovalHeld        Event = "RemovalHeld"
	EventDrifted            Event = "Drifted"
	EventClusterUnreachable Event = "ClusterUnreachable"
)

// EventTest is the event of the message that "drover notify" asks for.
const EventTest Event = "Test"

// NotifierStatus says whether a Notifier's messages arrive.
type NotifierStatus struct {
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Accepted, and Ready, which is False while the receiver fails.
	Conditions []fleet.Condition `json:"conditions,omitempty"`
	// The messages that have yet to be delivered.
	Pending int `json:"pending"`
	// The messages that were given up, because too many waited or the receiver kept rejecting them.
	Dropped int `json:"dropped,omitempty"`
	// When the receiver last took a message.
	LastDelivery *metav1.Time `json:"lastDelivery,omitempty"`
	// What became of the last test message.
	Test *NotifierTest `json:"test,omitempty"`
}

// NotifierTest is the result of a test message.
type NotifierTest struct {
	// The value of the annotation drover.io/test that asked for it.
	Request string `json:"request"`
	// Why it was not delivered. It is empty if it was.
	Error string `json:"error,omitempty"`
}

// NotifierList is a list of Notifier objects.
// +kubebuilder:object:root=true
type NotifierList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Notifier `json:"items"`
}
