package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BundleDeployment is one Bundle on one cluster. Drover writes it, in that cluster's namespace.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Deployed",type=string,JSONPath=`.status.display.deployed`
// +kubebuilder:printcolumn:name="Monitored",type=string,JSONPath=`.status.display.monitored`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type BundleDeployment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What the cluster should run.
	Spec BundleDeploymentSpec `json:"spec"`
	// What the cluster runs.
	Status BundleDeploymentStatus `json:"status,omitzero"`
}

// BundleDeploymentSpec says what one cluster should run.
type BundleDeploymentSpec struct {
	// The Bundle or the Cluster is paused.
	Paused bool `json:"paused,omitempty"`
	// The newest options, which the rollout may not have released yet.
	StagedOptions BundleDeploymentOptions `json:"stagedOptions,omitzero"`
	// A digest of the newest content and options.
	StagedDeploymentID string `json:"stagedDeploymentID,omitempty"`
	// The options to deploy.
	Options BundleDeploymentOptions `json:"options,omitzero"`
	// A digest of the content and options to deploy.
	DeploymentID string `json:"deploymentID,omitempty"`
	// Bundles that must be ready on this cluster first.
	DependsOn []BundleRef `json:"dependsOn,omitempty"`
	// Whether and how changes made outside Drover are undone.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`
	// The files are in an OCI registry, which a Secret beside this object names.
	OCIContents bool `json:"ociContents,omitempty"`
	// Set when the chart is downloaded rather than stored: how to download it.
	HelmChartOptions *BundleHelmOptions `json:"helmChartOptions,omitempty"`
	// A keyed digest of the values, which are in a Secret beside this object.
	ValuesHash string `json:"valuesHash,omitempty"`
	// Kept for objects that Fleet wrote. Drover watches the copies themselves.
	DownstreamResourcesGeneration int64 `json:"downstreamResourcesGeneration,omitempty"`
	// The cluster is outside its windows. It is also set during a freeze, for an agent that is too old to read hold.
	OffSchedule bool `json:"offSchedule,omitempty"`
	// Why nothing may be written for this deployment: a freeze, or a Schedule.
	Hold *Hold `json:"hold,omitempty"`
	// The rollback that released deploymentID. It passes a hold until the status repeats it.
	Rollback string `json:"rollback,omitempty"`
	// The values are not written yet, so nothing is deployed.
	WaitingForValues bool `json:"waitingForValues,omitempty"`
	// Uninstall the release and prune its copies. Deletion alone does not ask for that.
	Remove bool `json:"remove,omitempty"`
}

// BundleDeploymentStatus says what one cluster runs.
type BundleDeploymentStatus struct {
	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Deployed, Installed, Monitored and Ready.
	Conditions []Condition `json:"conditions,omitempty"`
	// The deploymentID that was last applied.
	AppliedDeploymentID string `json:"appliedDeploymentID,omitempty"`
	// The deploymentID that was last applied with success, while a later one has failed.
	LastInstalledID string `json:"lastInstalledID,omitempty"`
	// The chart's version in the revision that runs.
	ChartVersion string `json:"chartVersion,omitempty"`
	// The Helm release, as namespace/name:revision.
	Release string `json:"release,omitempty"`
	// The release, as namespace/name, that has the name or an object that this deployment needs.
	// It is empty if deploying fails for another reason. Older agents never write it.
	BlockedBy *string `json:"blockedBy,omitempty"`
	// The parts of the condition Deployed, while it reports copies that cannot be written.
	DeployErrors DeployErrors `json:"deployErrors,omitzero"`
	// Every object of the release is ready.
	Ready bool `json:"ready,omitempty"`
	// Every object is as the release declares it.
	NonModified bool `json:"nonModified,omitempty"`
	// Up to ten objects that are not ready.
	NonReadyStatus []NonReadyStatus `json:"nonReadyStatus,omitempty"`
	// Up to ten objects that differ from the release.
	ModifiedStatus []ModifiedStatus `json:"modifiedStatus,omitempty"`
	// Up to ten patches that match no object of the release.
	UnmatchedPatches []string `json:"unmatchedPatches,omitempty"`
	// One of the lists of objects is cut short.
	IncompleteState bool `json:"incompleteState,omitempty"`
	// Text for tables and dashboards.
	Display BundleDeploymentDisplay `json:"display,omitzero"`
	// The forceSyncGeneration that was last applied.
	SyncGeneration *int64 `json:"syncGeneration,omitempty"`
	// The objects of the release.
	Resources []BundleDeploymentResource `json:"resources,omitempty"`
	// The objects of the release, by state.
	ResourceCounts ResourceCounts `json:"resourceCounts,omitzero"`
	// Echoes the spec's field of this name.
	DownstreamResourcesGeneration int64 `json:"downstreamResourcesGeneration,omitempty"`
	// The copies that this deployment holds downstream, also those that only its running release still needs.
	Copies []HeldCopy `json:"copies,omitempty"`
	// The namespace on which this deployment has set labels or annotations.
	MarkedNamespace string `json:"markedNamespace,omitempty"`
	// The labels on that namespace include those for Pod Security.
	MarkedPodSecurity bool `json:"markedPodSecurity,omitempty"`
	// Up to ten writes that a hold keeps back, which may be that of a release with which a copy is shared.
	Waiting []WaitingWrite `json:"waiting,omitempty"`
	// The spec's rollback, once it has been deployed.
	Rollback string `json:"rollback,omitempty"`
	// The last few things done that deserve an Event.
	Notices []Notice `json:"notices,omitempty"`
	// The removal that the spec asks for is complete.
	Removed bool `json:"removed,omitempty"`
}

// BundleDeploymentDisplay is text for tables and dashboards.
type BundleDeploymentDisplay struct {
	// The status of the Deployed condition, or its error.
	Deployed string `json:"deployed,omitempty"`
	// The status of the Monitored condition, or its error.
	Monitored string `json:"monitored,omitempty"`
	// The deployment's state.
	State string `json:"state,omitempty"`
}

// BundleDeploymentResource is one object of a release.
type BundleDeploymentResource struct {
	ResourceKey `json:",inline"`
	// When the object was created.
	CreatedAt *metav1.Time `json:"createdAt,omitempty"`
}

// DeployErrors tells a failure to write copies, which is tried again even during a pause, from any other failure.
type DeployErrors struct {
	// Why copies cannot be written.
	Copies string `json:"copies,omitempty"`
	// What else has failed.
	Other string `json:"other,omitempty"`
}

// HeldCopy is a Secret or ConfigMap that was delivered downstream.
type HeldCopy struct {
	// Secret or ConfigMap.
	Kind string `json:"kind"`
	// The namespace of the copy.
	Namespace string `json:"namespace"`
	// The name of the copy.
	Name string `json:"name"`
	// The name of the source, if that is another.
	Source string `json:"source,omitempty"`
	// The keys of the source that the copy is limited to. Empty means all.
	Keys []string `json:"keys,omitempty"`
	// The copy's UID, by which it is known even if someone strips its labels.
	UID types.UID `json:"uid,omitempty"`
	// How far the content that a Rotation has released has come. It is empty for a source without a Rotation.
	CopyProgress `json:",inline"`
}

// CopyProgress is what a deployer reports to a Rotation. Its versions are keyed, and stand for a source's content.
type CopyProgress struct {
	// The version that the copy has. It is empty while the copy cannot be written.
	Version string `json:"version,omitempty"`
	// The same version, once every restart and upgrade that it calls for has been started.
	AppliedVersion string `json:"appliedVersion,omitempty"`
	// The same version, while everything that uses the copy has rolled out with it and is ready.
	ReadyVersion string `json:"readyVersion,omitempty"`
	// What keeps the version from being ready, if that may still come.
	Waiting string `json:"waiting,omitempty"`
	// What has failed with this version: a restart, a workload's rollout or an upgrade.
	Failure string `json:"failure,omitempty"`
}

// Notice is something that the deployer did, for the server to record as an Event.
type Notice struct {
	// Tells this notice from every other.
	ID string `json:"id"`
	// When it happened.
	Time metav1.Time `json:"time"`
	// One word for what happened.
	Reason string `json:"reason"`
	// What happened.
	Message string `json:"message"`
}

// BundleDeploymentList is a list of BundleDeployment objects.
// +kubebuilder:object:root=true
type BundleDeploymentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BundleDeployment `json:"items"`
}
