package v1alpha1

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Annotations that users set on a Rotation.
const (
	// AnnotationApprove holds the token of status.nextApproval, and lets that wave start with that content.
	AnnotationApprove = fleet.AnnotationApprove
	// AnnotationRetry starts a halted or rolled back rotation again from the first wave, whenever its value changes.
	AnnotationRetry = "drover.io/retry"
)

// Types of the Secrets that a Rotation keeps beside its source. Neither is ever copied or used as a login.
const (
	// SecretTypeRotationState holds the key of the content versions, and what has been released to each cluster.
	SecretTypeRotationState corev1.SecretType = "drover.io/rotation-state"
	// SecretTypeRotationContent holds one version of the source's content.
	SecretTypeRotationContent corev1.SecretType = "drover.io/rotation-content"
)

// Rotation rolls out new content of a Secret or ConfigMap in waves, and checks the health of the workloads that use it.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=rotations
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.source.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Wave",type=string,JSONPath=`.status.wave`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updatedClusters`
// +kubebuilder:printcolumn:name="Outdated",type=integer,JSONPath=`.status.outdatedClusters`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Rotation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What is rotated, and how.
	// +required
	Spec RotationSpec `json:"spec"`
	// How far the source's content has come.
	Status RotationStatus `json:"status,omitzero"`
}

// RotationSpec says what is rotated, and how.
type RotationSpec struct {
	// The Secret or ConfigMap beside this object that releases list in downstreamResources.
	// +required
	Source RotationSource `json:"source"`
	// The order in which clusters get new content. A cluster is in the first wave that matches; the others come last.
	// +kubebuilder:validation:MaxItems=100
	Waves []Wave `json:"waves,omitempty"`
	// Restart the workloads that use a copy, in every release that lists the source.
	Restart bool `json:"restart,omitempty"`
	// Halt, the default, leaves the updated clusters as they are. Rollback returns them to the last complete content.
	OnFailure FailurePolicy `json:"onFailure,omitempty"`
	// How long a cluster may take to become Ready with new content. Defaults to 10m.
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
}

// RotationSource names a Secret or ConfigMap.
type RotationSource struct {
	// Secret or ConfigMap.
	// +required
	// +kubebuilder:validation:Enum=Secret;ConfigMap
	Kind string `json:"kind"`
	// Its name, which is not a template.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Wave is a set of clusters that gets new content before the next set does.
type Wave struct {
	// A name for status.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`

	fleet.ClusterMatcher `json:",inline"`

	// How many of these clusters may be updating at once, as a count or a percentage. Defaults to all.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How long all of these clusters must stay Ready before the wave is done.
	Soak Duration `json:"soak,omitempty"`
	// Start only after "drover approve".
	Approval bool `json:"approval,omitempty"`
}

// Duration is a span of time, such as 90s, 15m or 1h30m.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$`
type Duration string

// Parse returns the span, which is zero for an empty Duration.
func (d Duration) Parse() (time.Duration, error) { return fleet.Duration(d).Parse() }

// FailurePolicy says what a failed rotation does.
// +kubebuilder:validation:Enum=Halt;Rollback
type FailurePolicy string

// The failure policies.
const (
	Halt     FailurePolicy = "Halt"
	Rollback FailurePolicy = "Rollback"
)

// Phase is how far a Rotation, or one of its waves, has come.
type Phase string

// The phases of a Rotation and of a wave.
const (
	Complete         Phase = "Complete"
	Progressing      Phase = "Progressing"
	AwaitingApproval Phase = "AwaitingApproval"
	Halted           Phase = "Halted"
	RolledBack       Phase = "RolledBack"
)

// The phases that only a wave has.
const (
	Pending Phase = "Pending"
	Soaking Phase = "Soaking"
)

// RotationStatus says how far the source's content has come.
type RotationStatus struct {
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The value of the annotation drover.io/retry that this status describes.
	ObservedRetry string `json:"observedRetry,omitempty"`
	// The UID of the source that this status describes. It is empty while the source is missing.
	SourceUID types.UID `json:"sourceUID,omitempty"`
	// The resource version of the source that this status describes.
	SourceResourceVersion string `json:"sourceResourceVersion,omitempty"`
	// Ready, Accepted, and TargetsMatched while nothing lists the source.
	Conditions []fleet.Condition `json:"conditions,omitempty"`
	// Complete, Progressing, AwaitingApproval, Halted or RolledBack.
	Phase Phase `json:"phase,omitempty"`
	// A keyed version of the source's content.
	Version string `json:"version,omitempty"`
	// The version of the last content that was complete, to which a rollback returns.
	CompleteVersion string `json:"completeVersion,omitempty"`
	// The wave that is under way, waits or has failed.
	Wave string `json:"wave,omitempty"`
	// The clusters that have or are to get a copy.
	Clusters int `json:"clusters"`
	// The clusters on which every copy has the new content.
	UpdatedClusters int `json:"updatedClusters"`
	// The clusters on which a copy has, or may have, older content.
	OutdatedClusters int `json:"outdatedClusters"`
	// Each wave, in order.
	Waves []WaveStatus `json:"waves,omitempty"`
	// The next wave that needs approval for this content, whether or not its turn has come.
	NextApproval *Approval `json:"nextApproval,omitempty"`
	// The first 20 clusters that hold things up.
	WaitingFor []WaitingCluster `json:"waitingFor,omitempty"`
}

// WaveStatus says how far one wave has come.
type WaveStatus struct {
	// The wave's name.
	Name string `json:"name"`
	// Pending, AwaitingApproval, Progressing, Soaking, Complete, Halted or RolledBack.
	Phase Phase `json:"phase"`
	// The clusters in the wave.
	Clusters int `json:"clusters"`
	// Those on which every copy has the new content.
	UpdatedClusters int `json:"updatedClusters"`
	// The wave has been approved for this content.
	Approved bool `json:"approved,omitempty"`
	// When the soak ends, if the clusters stay Ready.
	SoakUntil *metav1.Time `json:"soakUntil,omitempty"`
}

// Approval is what lets one wave start with one content.
type Approval struct {
	// The wave's name.
	Wave string `json:"wave"`
	// The value for the annotation drover.io/approve.
	Token string `json:"token"`
}

// WaitingCluster is a cluster that holds a rotation up.
type WaitingCluster struct {
	// The Cluster, as namespace/name.
	Cluster string `json:"cluster"`
	// What it has yet to do, or what has failed there.
	Message string `json:"message"`
	// The freeze or the Schedule that it waits for, if it does.
	Hold *fleet.Hold `json:"hold,omitempty"`
}

// RotationList is a list of Rotation objects.
// +kubebuilder:object:root=true
type RotationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Rotation `json:"items"`
}
