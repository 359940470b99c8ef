package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Condition is one aspect of an object's state.
type Condition struct {
	// The aspect, such as Ready.
	Type string `json:"type"`
	// True, False or Unknown.
	Status corev1.ConditionStatus `json:"status"`
	// When anything in this condition last changed.
	LastUpdateTime string `json:"lastUpdateTime,omitempty"`
	// When the status last changed.
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
	// One word for the cause.
	Reason string `json:"reason,omitempty"`
	// The cause and its remedy.
	Message string `json:"message,omitempty"`
	// The generation of the object that this condition describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// BundleState is how far a deployment has come.
type BundleState string

// The states of a deployment, from best to worst.
const (
	Ready       BundleState = "Ready"
	NotReady    BundleState = "NotReady"
	Pending     BundleState = "Pending"
	OutOfSync   BundleState = "OutOfSync"
	Modified    BundleState = "Modified"
	WaitApplied BundleState = "WaitApplied"
	ErrApplied  BundleState = "ErrApplied"
)

// BundleSummary counts deployments by state.
type BundleSummary struct {
	// Deployments that are applied, with objects that are not ready.
	NotReady int `json:"notReady,omitempty"`
	// Deployments that are waiting to be applied.
	WaitApplied int `json:"waitApplied,omitempty"`
	// Deployments that could not be applied.
	ErrApplied int `json:"errApplied,omitempty"`
	// Deployments with a change that the rollout has not released.
	OutOfSync int `json:"outOfSync,omitempty"`
	// Deployments whose objects were changed outside Drover.
	Modified int `json:"modified,omitempty"`
	// Deployments that are applied, ready and unmodified.
	Ready int `json:"ready"`
	// Deployments that do not exist yet.
	Pending int `json:"pending,omitempty"`
	// All deployments.
	DesiredReady int `json:"desiredReady"`
	// Up to ten deployments that are not ready.
	NonReadyResources []NonReadyResource `json:"nonReadyResources,omitempty"`
}

// AnyRelease is the NonReadyResource.BlockedBy that stands for a release that is not known.
const AnyRelease = "*"

// NonReadyResource describes one deployment that is not ready.
type NonReadyResource struct {
	// The cluster or the Bundle.
	Name string `json:"name,omitempty"`
	// The deployment's state.
	State BundleState `json:"bundleState,omitempty"`
	// Why it is in that state.
	Message string `json:"message,omitempty"`
	// The release, as namespace/name, that has the name or an object that the deployment needs.
	// It is "*" if the deployment fails and its agent is too old to say.
	BlockedBy string `json:"blockedBy,omitempty"`
	// Further deployments with this state and a like message, which the list leaves out.
	Unlisted int `json:"unlisted,omitempty"`
	// Objects that differ from the release.
	ModifiedStatus []ModifiedStatus `json:"modifiedStatus,omitempty"`
	// Objects that are not ready.
	NonReadyStatus []NonReadyStatus `json:"nonReadyStatus,omitempty"`
}

// KnownClusterGroup is a ClusterGroup that a target names, as it was last seen.
type KnownClusterGroup struct {
	// The group's namespace.
	Namespace string `json:"namespace"`
	// The group's name.
	Name string `json:"name"`
	// The group's selector, as kubectl takes it. An empty one selects every cluster.
	Selector string `json:"selector,omitempty"`
}

// ResourceKey identifies an object on a downstream cluster.
type ResourceKey struct {
	// The object's kind.
	Kind string `json:"kind,omitempty"`
	// The object's API version.
	APIVersion string `json:"apiVersion,omitempty"`
	// The object's namespace, if it has one.
	Namespace string `json:"namespace,omitempty"`
	// The object's name.
	Name string `json:"name,omitempty"`
}

// ModifiedStatus describes an object that differs from the release.
type ModifiedStatus struct {
	ResourceKey `json:",inline"`
	// The object does not exist, or is not the release's.
	Missing bool `json:"missing,omitempty"`
	// With missing: an object of that name exists, and is someone else's.
	Exist bool `json:"exist,omitempty"`
	// Fleet's note that the object is left over from an earlier revision. Drover never sets it.
	Delete bool `json:"delete,omitempty"`
	// What would bring the object back in line. For a Secret it names keys only.
	Patch string `json:"patch,omitempty"`
}

// NonReadyStatus describes an object that is not ready.
type NonReadyStatus struct {
	ResourceKey `json:",inline"`
	// The object's UID.
	UID types.UID `json:"uid,omitempty"`
	// What the object says of itself.
	Summary ObjectSummary `json:"summary,omitzero"`
}

// ObjectSummary is an object's state in brief.
type ObjectSummary struct {
	// One word for the state.
	State string `json:"state,omitempty"`
	// The object has failed.
	Error bool `json:"error,omitempty"`
	// The object is on its way to its desired state.
	Transitioning bool `json:"transitioning,omitempty"`
	// A rule of spec.readiness says so, and not the built-in one.
	ByRule bool `json:"byRule,omitempty"`
	// The details.
	Message []string `json:"message,omitempty"`
}

// ResourceCounts count deployed objects by state.
type ResourceCounts struct {
	// Objects that are ready and unmodified.
	Ready int `json:"ready"`
	// All objects.
	DesiredReady int `json:"desiredReady"`
	// Objects of deployments that are waiting to be applied.
	WaitApplied int `json:"waitApplied"`
	// Objects that were changed outside Drover.
	Modified int `json:"modified"`
	// Objects that are left over from an earlier revision.
	Orphaned int `json:"orphaned"`
	// Objects that do not exist.
	Missing int `json:"missing"`
	// Objects whose state is not known.
	Unknown int `json:"unknown"`
	// Objects that are not ready.
	NotReady int `json:"notReady"`
}

// StatusBase is the status that HelmOp and GitRepo share.
type StatusBase struct {
	HistoryStatus `json:",inline"`

	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The value of the annotation drover.io/sync that was last handled.
	ObservedSync string `json:"observedSync,omitempty"`
	// Clusters on which every deployment is ready.
	ReadyClusters int `json:"readyClusters"`
	// Clusters that have a deployment.
	DesiredReadyClusters int `json:"desiredReadyClusters"`
	// Deployments by state.
	Summary BundleSummary `json:"summary"`
	// Text for tables and dashboards.
	Display StatusDisplay `json:"display,omitzero"`
	// Ready, and whatever stands in its way.
	Conditions []Condition `json:"conditions,omitempty"`
	// What waits, and why.
	Waits WaitStatus `json:"waits,omitzero"`
	// Objects on all clusters, by state.
	ResourceCounts ResourceCounts `json:"resourceCounts"`
	// Objects by state, for each cluster as namespace/name.
	// +mapType=atomic
	PerClusterResourceCounts map[string]ResourceCounts `json:"perClusterResourceCounts,omitempty"`
	// Each deployed object, with its state across clusters.
	Resources []Resource `json:"resources,omitempty"`
}

// StatusDisplay is text for tables and dashboards.
type StatusDisplay struct {
	// Ready and desired deployments, as 2/3.
	ReadyBundleDeployments string `json:"readyBundleDeployments,omitempty"`
	// The worst state of a deployment. Empty when all are ready.
	State string `json:"state,omitempty"`
	// The message of the worst deployment.
	Message string `json:"message,omitempty"`
	// The message reports a failure.
	Error bool `json:"error,omitempty"`
}

// Resource is one deployed object across clusters.
type Resource struct {
	ResourceKey `json:",inline"`
	// The group and kind in lower case, such as apps.deployment.
	Type string `json:"type,omitempty"`
	// The object as namespace/name.
	ID string `json:"id,omitempty"`
	// Some clusters are left out, to bound the size of the status.
	IncompleteState bool `json:"incompleteState,omitempty"`
	// The first state that is not Ready, or Ready.
	State string `json:"state,omitempty"`
	// The object has failed somewhere.
	Error bool `json:"error,omitempty"`
	// The object is in transition somewhere.
	Transitioning bool `json:"transitioning,omitempty"`
	// The details of the state.
	Message string `json:"message,omitempty"`
	// Clusters, as namespace/name, by the state of the object there.
	PerClusterState PerClusterState `json:"perClusterState"`
}

// PerClusterState lists clusters by the state of one object.
type PerClusterState struct {
	// Clusters where it is ready.
	Ready []string `json:"ready,omitempty"`
	// Clusters where it is waiting to be applied.
	WaitApplied []string `json:"waitApplied,omitempty"`
	// Clusters where the deployment does not exist yet.
	Pending []string `json:"pending,omitempty"`
	// Clusters where it was changed outside Drover.
	Modified []string `json:"modified,omitempty"`
	// Clusters where it is left over.
	Orphaned []string `json:"orphaned,omitempty"`
	// Clusters where it does not exist.
	Missing []string `json:"missing,omitempty"`
	// Clusters where its state is not known.
	Unknown []string `json:"unknown,omitempty"`
	// Clusters where it is not ready.
	NotReady []string `json:"notReady,omitempty"`
}
