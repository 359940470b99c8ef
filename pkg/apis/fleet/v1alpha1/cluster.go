package v1alpha1

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// AnnotationConfirmCluster lets a Cluster move to the cluster whose namespace kube-system has this UID.
const AnnotationConfirmCluster = "drover.io/confirm-cluster"

// Cluster is a Kubernetes cluster to deploy to. Deleting it leaves its workloads running.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:selectablefield:JSONPath=`.spec.clientID`
// +kubebuilder:printcolumn:name="Bundles-Ready",type=string,JSONPath=`.status.display.readyBundles`
// +kubebuilder:printcolumn:name="Last-Seen",type=string,JSONPath=`.status.agent.lastSeen`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// How to reach the cluster.
	Spec ClusterSpec `json:"spec"`
	// Whether it answers, and how its deployments are.
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterSpec says how to reach a cluster.
type ClusterSpec struct {
	// Stage changes for this cluster without releasing them.
	Paused bool `json:"paused,omitempty"`
	// The ID by which an agent registers as this cluster.
	ClientID string `json:"clientID,omitempty"`
	// A Secret whose key "value" is a kubeconfig. With it the server deploys directly, and no agent is needed.
	KubeConfigSecret string `json:"kubeConfigSecret,omitempty"`
	// The namespace of that Secret. Defaults to the Cluster's own.
	KubeConfigSecretNamespace string `json:"kubeConfigSecretNamespace,omitempty"`
	// Values that templates read as .ClusterValues.
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	TemplateValues *apiextensionsv1.JSON `json:"templateValues,omitempty"`
	// The downstream namespace that holds deployments' ServiceAccounts. Defaults to cattle-fleet-system.
	AgentNamespace string `json:"agentNamespace,omitempty"`
	// Change this number to make the server connect to the cluster afresh.
	RedeployAgentGeneration int64 `json:"redeployAgentGeneration,omitempty"`
	// A prefix for the agent's image. No effect: the server installs no agent.
	PrivateRepoURL string `json:"privateRepoURL,omitempty"`
	// Whether the agent uses the host's network. No effect: the server installs no agent.
	HostNetwork *bool `json:"hostNetwork,omitempty"`
	// The agent's environment. No effect: the server installs no agent.
	AgentEnvVars []corev1.EnvVar `json:"agentEnvVars,omitempty"`
	// The agent's tolerations. No effect: the server installs no agent.
	AgentTolerations []corev1.Toleration `json:"agentTolerations,omitempty"`
	// The agent's affinity. No effect: the server installs no agent.
	AgentAffinity *corev1.Affinity `json:"agentAffinity,omitempty"`
	// The agent's resources. No effect: the server installs no agent.
	AgentResources *corev1.ResourceRequirements `json:"agentResources,omitempty"`
	// The agent's image pull Secrets. No effect: the server installs no agent.
	AgentPullSecrets []corev1.LocalObjectReference `json:"agentPullSecrets,omitempty"`
	// The agent's priority and disruption budget. No effect: the server installs no agent.
	AgentSchedulingCustomization *AgentSchedulingCustomization `json:"agentSchedulingCustomization,omitempty"`
}

// AgentSchedulingCustomization describes how an agent is scheduled.
type AgentSchedulingCustomization struct {
	// The agent's priority.
	PriorityClass *PriorityClassSpec `json:"priorityClass,omitempty"`
	// The agent's disruption budget.
	PodDisruptionBudget *PodDisruptionBudgetSpec `json:"podDisruptionBudget,omitempty"`
}

// PriorityClassSpec describes a PriorityClass.
type PriorityClassSpec struct {
	// The priority.
	Value int `json:"value,omitempty"`
	// Whether pods of lower priority are evicted.
	PreemptionPolicy *corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty"`
}

// PodDisruptionBudgetSpec describes a PodDisruptionBudget.
type PodDisruptionBudgetSpec struct {
	// The pods that must stay.
	MinAvailable string `json:"minAvailable,omitempty"`
	// The pods that may go.
	MaxUnavailable string `json:"maxUnavailable,omitempty"`
}

// ClusterStatus says whether a cluster answers, and how its deployments are.
type ClusterStatus struct {
	// Ready, Reachable, and whatever stands in their way.
	Conditions []Condition `json:"conditions,omitempty"`
	// The namespace of the management cluster that holds this cluster's deployments.
	Namespace string `json:"namespace,omitempty"`
	// Marks what Drover owns downstream. It starts with the Cluster's UID.
	Identity string `json:"identity,omitempty"`
	// Which cluster this is: the UID of its namespace kube-system.
	ClusterUID string `json:"clusterUID,omitempty"`
	// The Bundles, as namespace/name, that may have something on the cluster, each with its deployment's name.
	// A release or a copy whose deployment is gone is removed only if it is listed here.
	KnownBundles map[string]string `json:"knownBundles,omitempty"`
	// The identities, as digests, that the agent has found on something that it would adopt. The
	// server fills in the Cluster that has each, as namespace/name, or "none".
	OtherClusters map[string]string `json:"otherClusters,omitempty"`
	// Deployments by state.
	Summary BundleSummary `json:"summary"`
	// Deployed objects by state.
	ResourceCounts ResourceCounts `json:"resourceCounts"`
	// GitRepos that are ready on this cluster.
	ReadyGitRepos int `json:"readyGitRepos"`
	// GitRepos that target this cluster.
	DesiredReadyGitRepos int `json:"desiredReadyGitRepos"`
	// HelmOps that are ready on this cluster.
	ReadyHelmOps int `json:"readyHelmOps"`
	// HelmOps that target this cluster.
	DesiredReadyHelmOps int `json:"desiredReadyHelmOps"`
	// Text for tables and dashboards.
	Display ClusterDisplay `json:"display,omitzero"`
	// What the replica of the server that pushes to this cluster has found, unless that is the leader.
	Push *PushStatus `json:"push,omitempty"`
	// The last sign of life.
	Agent AgentStatus `json:"agent,omitzero"`
	// How often the agent is to renew its Lease in the cluster namespace. It grows with the number of agents.
	HeartbeatSeconds int32 `json:"heartbeatSeconds,omitempty"`
	// A Schedule covers this cluster.
	Scheduled bool `json:"scheduled,omitempty"`
	// A window of one of its Schedules is open.
	ActiveSchedule bool `json:"activeSchedule,omitempty"`
	// When the open window closes. An agent stops then, even if it cannot reach the server.
	WindowCloses *metav1.Time `json:"windowCloses,omitempty"`
	// Why nothing may be written to this cluster: its own freeze, that of a ClusterGroup, or a Schedule.
	Hold *Hold `json:"hold,omitempty"`
	// What a freeze or a Schedule keeps from this cluster, and when its next window opens.
	Waits WaitStatus `json:"waits,omitzero"`
	// The redeployAgentGeneration that was last handled.
	AgentDeployedGeneration *int64 `json:"agentDeployedGeneration,omitempty"`

	FleetAgentRecord `json:",inline"`
}

// PushStatus is a replica's report to the leader, which turns it into conditions.
type PushStatus struct {
	// The UID of the namespace kube-system on the cluster that answers.
	ClusterUID string `json:"clusterUID,omitempty"`
	// Why the cluster's API server cannot be reached.
	Unreachable string `json:"unreachable,omitempty"`
	// Why nothing is deployed there.
	Held string `json:"held,omitempty"`
	// What is there of another installation, or of an earlier Cluster.
	Leftovers string `json:"leftovers,omitempty"`
	// The leftovers have been looked for.
	Swept bool `json:"swept,omitempty"`
}

// NoCluster is the value in status.otherClusters for an identity that no Cluster has.
const NoCluster = "none"

// FleetAgentRecord is what Fleet noted about the agent that it installed. Drover leaves it as it is.
type FleetAgentRecord struct {
	// Fleet's digest of the agent's affinity.
	AgentAffinityHash string `json:"agentAffinityHash,omitempty"`
	// Fleet's note that the agent's settings changed.
	AgentConfigChanged bool `json:"agentConfigChanged,omitempty"`
	// Fleet's digest of the agent's environment.
	AgentEnvVarsHash string `json:"agentEnvVarsHash,omitempty"`
	// Fleet's note that the agent uses the host's network.
	AgentHostNetwork bool `json:"agentHostNetwork,omitempty"`
	// Fleet's note that it migrated the agent.
	AgentMigrated bool `json:"agentMigrated,omitempty"`
	// Fleet's note that it migrated the agent's namespace.
	AgentNamespaceMigrated bool `json:"agentNamespaceMigrated,omitempty"`
	// The image prefix that Fleet gave the agent.
	AgentPrivateRepoURL string `json:"agentPrivateRepoURL,omitempty"`
	// Fleet's digest of the agent's resources.
	AgentResourcesHash string `json:"agentResourcesHash,omitempty"`
	// Fleet's digest of the agent's scheduling.
	AgentSchedulingCustomizationHash string `json:"agentSchedulingCustomizationHash,omitempty"`
	// The TLS mode that Fleet gave the agent.
	AgentTLSMode string `json:"agentTLSMode,omitempty"`
	// Fleet's digest of the agent's tolerations.
	AgentTolerationsHash string `json:"agentTolerationsHash,omitempty"`
	// Fleet's digest of the CA that it gave the agent.
	APIServerCAHash string `json:"apiServerCAHash,omitempty"`
	// The management address that Fleet gave the agent.
	APIServerURL string `json:"apiServerURL,omitempty"`
	// Fleet's note that it moved the agent to its present namespace.
	CattleNamespaceMigrated bool `json:"cattleNamespaceMigrated,omitempty"`
	// The sweep interval that Fleet gave the agent.
	GarbageCollectionInterval string `json:"garbageCollectionInterval,omitempty"`
}

// ClusterDisplay is text for tables and dashboards.
type ClusterDisplay struct {
	// Ready and desired deployments, as 2/3.
	ReadyBundles string `json:"readyBundles,omitempty"`
	// The worst state of a deployment, or WaitCheckIn before the first contact. Empty when all is well.
	State string `json:"state,omitempty"`
}

// The values of status.agent.format. Each includes those before it.
const (
	// AgentFormatFiles reads files that come in a Secret.
	AgentFormatFiles = 1
	// AgentFormatCopies reads as and keys in downstreamResources, restarts workloads, and reports versions of copies.
	AgentFormatCopies = 2
	// AgentFormatDecrypted keeps what SOPS had encrypted out of its messages.
	AgentFormatDecrypted = 2
	// AgentFormatHolds reads a deployment's hold, and deploys inside a Schedule's windows.
	AgentFormatHolds = 3
	// AgentFormatPatches applies patches, goes by rules of readiness, and runs a chart's tests.
	AgentFormatPatches = 3
	// AgentFormatRegistry pulls a Bundle's files from a registry.
	AgentFormatRegistry = 3
	// AgentFormat is that of this version's agent.
	AgentFormat = AgentFormatHolds
)

// AgentStatus is the last sign of life from a cluster.
type AgentStatus struct {
	// When the agent last reported here, or the server noted that it reached the cluster. It is renewed
	// seldom: the condition Reachable says whether the cluster is connected.
	LastSeen *metav1.Time `json:"lastSeen,omitempty"`
	// The downstream namespace of the agent.
	Namespace string `json:"namespace,omitempty"`
	// The agent's version.
	Version string `json:"version,omitempty"`
	// The newest format of deployments that the agent reads. The first agents report none.
	Format int `json:"format,omitempty"`
	// A digest of the registration that gave the agent its credential.
	Registration string `json:"registration,omitempty"`
	// The UID of the namespace kube-system on the cluster that the agent deploys to.
	ClusterUID string `json:"clusterUID,omitempty"`
	// Why the agent cannot reach its own cluster's API server.
	Unreachable string `json:"unreachable,omitempty"`
	// Why the agent deploys nothing.
	Held string `json:"held,omitempty"`
	// The last write that the management cluster refused the agent, while that lasts.
	Refused string `json:"refused,omitempty"`
	// What the agent found of another installation, or of an earlier Cluster.
	Leftovers string `json:"leftovers,omitempty"`
}

// Identity returns what marks this Cluster's objects downstream. It is empty while nothing may be
// done for the Cluster: it is new, restored from a backup, or being deleted.
func (c *Cluster) Identity() string {
	if c.DeletionTimestamp != nil || c.UID == "" || !strings.HasPrefix(c.Status.Identity, string(c.UID)) {
		return ""
	}
	return c.Status.Identity
}

// Unreachable says why the cluster is out of reach, and is empty if it is not known to be.
func (c *Cluster) Unreachable() string {
	return c.messageWhile(ConditionReachable, corev1.ConditionFalse)
}

// Held says why nothing is deployed to the cluster, and is empty if nothing holds it.
func (c *Cluster) Held() string {
	return c.messageWhile(ConditionHeld, corev1.ConditionTrue)
}

func (c *Cluster) messageWhile(conditionType string, status corev1.ConditionStatus) string {
	for _, condition := range c.Status.Conditions {
		if condition.Type == conditionType && condition.Status == status {
			return condition.Message
		}
	}
	return ""
}

// ClusterGroup names a set of the Clusters in its namespace.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet,path=clustergroups
// +kubebuilder:printcolumn:name="Clusters-Ready",type=string,JSONPath=`.status.display.readyClusters`
// +kubebuilder:printcolumn:name="Bundles-Ready",type=string,JSONPath=`.status.display.readyBundles`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ClusterGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which Clusters belong.
	Spec ClusterGroupSpec `json:"spec"`
	// How the members are.
	Status ClusterGroupStatus `json:"status,omitzero"`
}

// ClusterGroupSpec says which Clusters belong to a group.
type ClusterGroupSpec struct {
	// Labels of the members. Unset matches none, and an empty selector all.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ClusterGroupStatus says how the members of a group are.
type ClusterGroupStatus struct {
	// The members.
	ClusterCount int `json:"clusterCount"`
	// The members that are not ready.
	NonReadyClusterCount int `json:"nonReadyClusterCount"`
	// Up to ten of those, by name.
	NonReadyClusters []string `json:"nonReadyClusters,omitempty"`
	// Ready and Processed.
	Conditions []Condition `json:"conditions,omitempty"`
	// The members' deployments by state.
	Summary BundleSummary `json:"summary"`
	// Text for tables and dashboards.
	Display ClusterGroupDisplay `json:"display,omitzero"`
	// The group's own freeze, and what a freeze or a Schedule keeps from its members.
	Waits WaitStatus `json:"waits,omitzero"`
	// The members' deployed objects by state.
	ResourceCounts ResourceCounts `json:"resourceCounts"`
}

// ClusterGroupDisplay is text for tables and dashboards.
type ClusterGroupDisplay struct {
	// Ready and all members, then those that lag, as 1/3 (a,b).
	ReadyClusters string `json:"readyClusters,omitempty"`
	// Ready and desired deployments, as 2/3.
	ReadyBundles string `json:"readyBundles,omitempty"`
	// The worst state of a deployment. Empty when all are ready.
	State string `json:"state,omitempty"`
}

// ClusterList is a list of Cluster objects.
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Cluster `json:"items"`
}

// ClusterGroupList is a list of ClusterGroup objects.
// +kubebuilder:object:root=true
type ClusterGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterGroup `json:"items"`
}

// IsDrained reports whether the Cluster is to have nothing. Its releases may still be on their way out.
func (c *Cluster) IsDrained() bool { return c.Annotations[AnnotationDrain] != "" }
