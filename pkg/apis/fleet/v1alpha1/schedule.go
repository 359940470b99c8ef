package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Schedule limits all writes to some clusters to windows of time. Any open window opens a cluster.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Schedule",type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name="Active",type=boolean,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="NextStart",type=string,JSONPath=`.status.nextStartTime`
type Schedule struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The windows, and the clusters that they are for.
	Spec ScheduleSpec `json:"spec"`
	// Whether a window is open, and when the next one opens.
	Status ScheduleStatus `json:"status,omitzero"`
}

// ScheduleSpec describes windows of time.
type ScheduleSpec struct {
	// When a window opens, in Quartz's cron: second, minute, hour, day of month, month, day of week, and optional year.
	Schedule string `json:"schedule,omitempty"`
	// How long a window stays open. It must be shorter than the gap between two openings.
	Duration Duration `json:"duration,omitempty"`
	// An IANA time zone, such as Europe/Berlin. Defaults to the server's own.
	Location string `json:"location,omitempty"`
	// What the Schedule covers.
	Targets ScheduleTargets `json:"targets,omitzero"`
}

// ScheduleTargets say what a Schedule covers.
type ScheduleTargets struct {
	// The clusters that are covered.
	Clusters []Selection `json:"clusters,omitempty"`
}

// ScheduleStatus says whether a window is open, and when the next one opens.
type ScheduleStatus struct {
	// A window is open.
	// +optional
	Active bool `json:"active"`
	// When the next window opens.
	NextStartTime *metav1.Time `json:"nextStartTime,omitempty"`
	// The names of the Clusters that are covered, up to 5,000.
	MatchingClusters []string `json:"matchingClusters,omitempty"`
	// Ready, which is False with the remedy if the spec is invalid.
	Conditions []Condition `json:"conditions,omitempty"`
}

// ScheduleList is a list of Schedule objects.
// +kubebuilder:object:root=true
type ScheduleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Schedule `json:"items"`
}
