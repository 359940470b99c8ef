package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Schedule limits deployments to windows of time. Drover opens no window: it holds every cluster that a Schedule covers.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
type Schedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The windows, and the clusters that they are for.
	Spec ScheduleSpec `json:"spec"`
	// What Drover makes of the Schedule.
	Status ScheduleStatus `json:"status,omitzero"`
}

// ScheduleSpec describes windows of time.
type ScheduleSpec struct {
	// When a window opens, as a cron expression with seconds. Unsupported.
	Schedule string `json:"schedule,omitempty"`
	// How long a window stays open. Unsupported.
	Duration Duration `json:"duration,omitempty"`
	// The time zone. Unsupported.
	Location string `json:"location,omitempty"`
	// What the Schedule covers.
	Targets ScheduleTargets `json:"targets,omitzero"`
}

// ScheduleTargets say what a Schedule covers.
type ScheduleTargets struct {
	// The clusters that are covered.
	Clusters []Selection `json:"clusters,omitempty"`
}

// ScheduleStatus says what Drover makes of a Schedule.
type ScheduleStatus struct {
	// Fleet's note that a window is open.
	Active bool `json:"active,omitempty"`
	// Fleet's note of when the next window opens.
	NextStartTime *metav1.Time `json:"nextStartTime,omitempty"`
	// Fleet's list of the clusters that are covered.
	MatchingClusters []string `json:"matchingClusters,omitempty"`
	// Unsupported, with the remedy.
	Conditions []Condition `json:"conditions,omitempty"`
}

// ScheduleList is a list of Schedule objects.
// +kubebuilder:object:root=true
type ScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Schedule `json:"items"`
}
