package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Bundle is one release and the clusters that it goes to. A HelmOp, a GitRepo or "drover apply" writes it.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyClusters`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Bundle struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to deploy, where and how.
	Spec BundleSpec `json:"spec"`
	// How far the deployments have come.
	Status BundleStatus `json:"status,omitzero"`
}

// BundleSpec says what to deploy, where and how.
type BundleSpec struct {
	BundleDeploymentOptions `json:",inline"`

	// Stage changes without releasing them. Removals and new content of copies still go ahead.
	Paused bool `json:"paused,omitempty"`
	// How many clusters change at a time, and in what order.
	RolloutStrategy *RolloutStrategy `json:"rolloutStrategy,omitempty"`
	// The files to deploy: a chart, a kustomization or plain manifests.
	Resources []BundleResource `json:"resources,omitempty"`
	// The clusters to deploy to, each entry with its own options. The first match applies.
	Targets []BundleTarget `json:"targets,omitempty"`
	// When set, a cluster must match one of these, and the leading targets only customize.
	TargetRestrictions []Selection `json:"targetRestrictions,omitempty"`
	// With targetRestrictions: FirstMatch, the default, applies the first matching customization, AllMatches every one.
	// +kubebuilder:validation:Enum="";FirstMatch;AllMatches
	TargetCustomizationMode TargetCustomizationMode `json:"targetCustomizationMode,omitempty"`
	// Bundles that must be ready on a cluster before this one is deployed there.
	DependsOn []BundleRef `json:"dependsOn,omitempty"`
	// The digest of files that are in an OCI registry, in place of resources.
	ContentsID string `json:"contentsId,omitempty"`
	// The Secret that names that registry. Defaults to the one named by contentsId, and then to "ocistorage".
	ContentsSecretName string `json:"contentsSecretName,omitempty"`
	// Set by Drover when the values, or files with Secret data, are in the Secret of this Bundle's name.
	ValuesHash string `json:"valuesHash,omitempty"`
	// Set by Drover on the Bundle of a HelmOp.
	HelmOpOptions *BundleHelmOptions `json:"helmOpOptions,omitempty"`
	// Set by Drover on a Bundle whose signatures it has checked.
	Verified *Verified `json:"verified,omitempty"`
}

// TargetCustomizationMode says how many customizations apply to one cluster.
type TargetCustomizationMode string

// The modes of customization.
const (
	FirstMatch TargetCustomizationMode = "FirstMatch"
	AllMatches TargetCustomizationMode = "AllMatches"
)

// BundleResource is one file.
type BundleResource struct {
	// The file's relative path.
	Name string `json:"name,omitempty"`
	// The file's content.
	Content string `json:"content,omitempty"`
	// Empty for plain text, base64 or base64+gz. Drover sets another on a file that it has moved into a Secret.
	Encoding string `json:"encoding,omitempty"`
}

// ClusterMatcher picks clusters. Every field that is set must match; with none set, nothing does.
type ClusterMatcher struct {
	// A Cluster's name, or its display name in Rancher.
	ClusterName string `json:"clusterName,omitempty"`
	// Labels of the Cluster. An empty selector matches every cluster.
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`
	// The name of a ClusterGroup that holds the cluster.
	ClusterGroup string `json:"clusterGroup,omitempty"`
	// Labels of a ClusterGroup that holds the cluster.
	ClusterGroupSelector *metav1.LabelSelector `json:"clusterGroupSelector,omitempty"`
}

// Selection is a named choice of clusters.
type Selection struct {
	// A name for messages.
	Name string `json:"name,omitempty"`

	ClusterMatcher `json:",inline"`
}

// BundleTarget is a choice of clusters, with the options that they get.
type BundleTarget struct {
	// A name for messages.
	Name string `json:"name,omitempty"`

	ClusterMatcher          `json:",inline"`
	BundleDeploymentOptions `json:",inline"`

	// Leave the matching clusters out.
	DoNotDeploy bool `json:"doNotDeploy,omitempty"`
}

// BundleRef picks Bundles to depend on.
type BundleRef struct {
	// The name of a Bundle in the same namespace.
	Name string `json:"name,omitempty"`
	// Labels of Bundles.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// The states that count as met. Defaults to Ready.
	AcceptedStates []BundleState `json:"acceptedStates,omitempty"`
}

// BundleHelmOptions say how a HelmOp's chart is downloaded.
type BundleHelmOptions struct {
	// The Secret with the login.
	SecretName string `json:"helmOpSecretName,omitempty"`
	// Accept any certificate from the chart's host.
	InsecureSkipTLSVerify bool `json:"helmOpInsecureSkipTLSVerify,omitempty"`
	// PEM certificates to trust, besides the system's.
	CABundle []byte `json:"helmOpCABundle,omitempty"`
	// The allowedHelmRepoPatterns of the workspace's Policies, which also bind links and redirects. Drover sets them on a deployment.
	AllowedRepoPatterns []string `json:"allowedRepoPatterns,omitempty"`
}

// RolloutStrategy limits how many clusters change at a time.
type RolloutStrategy struct {
	// How many clusters may be unavailable, as a count or a percentage. Defaults to 100%.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How many partitions may be unavailable before the rollout stops advancing. Defaults to 0.
	MaxUnavailablePartitions *intstr.IntOrString `json:"maxUnavailablePartitions,omitempty"`
	// The size of automatic partitions, as a count or a percentage. Defaults to 25%.
	AutoPartitionSize *intstr.IntOrString `json:"autoPartitionSize,omitempty"`
	// The number of clusters from which partitions are automatic. Defaults to 200.
	AutoPartitionThreshold *int `json:"autoPartitionThreshold,omitempty"`
	// How many deployments are created in one step. Defaults to 50.
	MaxNew *int `json:"maxNew,omitempty"`
	// Groups of clusters, updated in this order.
	Partitions []Partition `json:"partitions,omitempty"`
}

// Partition is one wave of a rollout.
type Partition struct {
	// A name for status.
	Name string `json:"name,omitempty"`

	ClusterMatcher `json:",inline"`

	// How many of these clusters may be unavailable. Defaults to the strategy's limit.
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How long all of these clusters must stay Ready before the next partition starts, such as 30m.
	// With it, this partition waits until those before it are Ready.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^(0|(([0-9]+[.]?[0-9]*|[.][0-9]+)(ns|us|ms|s|m|h))+)$`
	Soak string `json:"soak,omitempty"`
	// Start only after "drover approve", and when the partitions before it are Ready.
	Approval bool `json:"approval,omitempty"`
}

// BundleStatus says how far a Bundle's deployments have come.
type BundleStatus struct {
	HistoryStatus `json:",inline"`

	// The generation that this status describes.
	ObservedGeneration int64 `json:"observedGeneration"`
	// Ready, and whatever stands in its way.
	Conditions []Condition `json:"conditions,omitempty"`
	// Deployments by state.
	Summary BundleSummary `json:"summary"`
	// Text for tables and dashboards.
	Display BundleDisplay `json:"display,omitzero"`
	// Deployments created in the last step of the rollout.
	NewlyCreated int `json:"newlyCreated,omitempty"`
	// Clusters that are unavailable.
	Unavailable int `json:"unavailable"`
	// Partitions that are unavailable.
	UnavailablePartitions int `json:"unavailablePartitions"`
	// How many clusters may be unavailable.
	MaxUnavailable int `json:"maxUnavailable"`
	// How many partitions may be unavailable.
	MaxUnavailablePartitions int `json:"maxUnavailablePartitions"`
	// The waves of the rollout.
	Partitions []PartitionStatus `json:"partitions,omitempty"`
	// The change that the partitions' soaks and approvals are about.
	GatedChange GatedChange `json:"gatedChange,omitzero"`
	// What waits, and why.
	Waits WaitStatus `json:"waits,omitzero"`
	// Always empty.
	ResourceKey []ResourceKey `json:"resourceKey,omitempty"`
	// Where the files are, if that is an OCI registry.
	OCIReference string `json:"ociReference,omitempty"`
	// The digest of spec.resources.
	ResourcesSHA256Sum string `json:"resourcesSha256Sum,omitempty"`
	// This Bundle's UID when its owner was last seen. Another UID means that it was restored from a backup.
	BoundUID types.UID `json:"boundUID,omitempty"`
	// The ClusterGroups that the targets name. While one of them is missing, the clusters that it held stay as they are.
	ClusterGroups []KnownClusterGroup `json:"clusterGroups,omitempty"`
	// The value of the annotation drover.io/sync that was last handled.
	ObservedSync string `json:"observedSync,omitempty"`
	// The removals that wait for a confirmation.
	HeldRemoval *HeldRemoval `json:"heldRemoval,omitempty"`
	// What the clusters run. Clusters with the same version and state share an entry; there are at most 100.
	Running []RunningGroup `json:"running,omitempty"`
}

// HeldRemoval is a set of removals that drover.io/max-removals holds.
type HeldRemoval struct {
	// The value of the annotation drover.io/confirm-removal that lets exactly these through.
	Token string `json:"token"`
	// How many clusters would lose the release.
	Count int `json:"count"`
	// Up to 50 of them, as namespace/name.
	Clusters []string `json:"clusters,omitempty"`
}

// BundleDisplay is text for tables and dashboards.
type BundleDisplay struct {
	// Ready and desired clusters, as 2/3.
	ReadyClusters string `json:"readyClusters,omitempty"`
	// The worst state of a deployment. Empty when all are ready.
	State string `json:"state,omitempty"`
}

// PartitionStatus describes one wave of a rollout.
type PartitionStatus struct {
	// The partition's name.
	Name string `json:"name,omitempty"`
	// The clusters in it.
	Count int `json:"count,omitempty"`
	// How many of them may be unavailable.
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// How many of them are unavailable.
	Unavailable int `json:"unavailable,omitempty"`
	// Its deployments by state.
	Summary BundleSummary `json:"summary"`

	GateStatus `json:",inline"`
}

// BundleNamespaceMapping lets Bundles of its namespace target the Clusters of other namespaces.
// +kubebuilder:object:root=true
type BundleNamespaceMapping struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Labels of the Bundles that the mapping is for. Unset matches none.
	BundleSelector *metav1.LabelSelector `json:"bundleSelector,omitempty"`
	// Labels of the namespaces whose Clusters they may target. Unset matches none.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// Content holds the files that a cluster renders, once per digest, without those that have Secret data.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type Content struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The files, as gzipped JSON.
	Content []byte `json:"content,omitempty"`
	// The digest of the plain JSON.
	SHA256Sum string `json:"sha256sum,omitempty"`
}

// BundleList is a list of Bundle objects.
// +kubebuilder:object:root=true
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Bundle `json:"items"`
}

// BundleNamespaceMappingList is a list of BundleNamespaceMapping objects.
// +kubebuilder:object:root=true
type BundleNamespaceMappingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BundleNamespaceMapping `json:"items"`
}

// ContentList is a list of Content objects.
// +kubebuilder:object:root=true
type ContentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Content `json:"items"`
}
