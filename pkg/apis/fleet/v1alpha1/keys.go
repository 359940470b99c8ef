package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Labels and annotations that keep Fleet's spelling, since Rancher and users' scripts read them.
const (
	LabelHelmOp           = "fleet.cattle.io/fleet-helm-name"
	LabelRepo             = "fleet.cattle.io/repo-name"
	LabelCommit           = "fleet.cattle.io/commit"
	LabelBundleName       = "fleet.cattle.io/bundle-name"
	LabelBundleNamespace  = "fleet.cattle.io/bundle-namespace"
	LabelCluster          = "fleet.cattle.io/cluster"
	LabelClusterNamespace = "fleet.cattle.io/cluster-namespace"
	LabelManaged          = "fleet.cattle.io/managed"
	LabelContent          = "fleet.cattle.io/content-name"
	// LabelRegistrationToken names the token that a ClusterRegistration was made with.
	LabelRegistrationToken = "fleet.cattle.io/registration-token"
	// LabelFleetCopy names the deployment that a copy made by Fleet belongs to.
	LabelFleetCopy   = "fleet.cattle.io/bundledeployment"
	LabelDisplayName = "management.cattle.io/cluster-display-name"
)

// Annotations that users set.
const (
	// AnnotationAllowCopy lets a kubeconfig or a registration token be copied downstream.
	AnnotationAllowCopy = "drover.io/allow-copy"
	// AnnotationAllowRejoin names the one ClusterRegistration that may replace a Cluster's agent.
	AnnotationAllowRejoin = "drover.io/allow-rejoin"
	// AnnotationRecreate allows recreating a workload or Service whose immutable field changed.
	AnnotationRecreate = "drover.io/recreate"
	// AnnotationCRDs says what becomes of the crds directories of a chart: "create", "skip", or empty to upgrade too.
	AnnotationCRDs = "drover.io/crds"
	// AnnotationRestartOnChange restarts the workloads that use a copy when that gets new content.
	// A Rotation with spec.restart sets it on the staged copies of its source.
	AnnotationRestartOnChange = "drover.io/restart-on-change"
	// AnnotationMaxRemovals is a count or percentage of clusters that one retargeting may lose.
	AnnotationMaxRemovals = "drover.io/max-removals"
	// AnnotationConfirmRemoval holds the token that releases the removal limit once.
	AnnotationConfirmRemoval = "drover.io/confirm-removal"
	// AnnotationRollbackOnFailure turns on wave rollback.
	AnnotationRollbackOnFailure = "drover.io/rollback-on-failure"
	// AnnotationProgressDeadline is how long an updated cluster may take to become Ready.
	AnnotationProgressDeadline = "drover.io/progress-deadline"
	// AnnotationRenewRandom is set on a HelmOp, GitRepo or Bundle. Each value of it gives other random values.
	AnnotationRenewRandom = "drover.io/renew-random"
	// AnnotationDecryptionSecret is set on a GitRepo. It names a Secret of the GitRepo's namespace, whose keys
	// that end in .agekey decrypt the files that SOPS has encrypted.
	AnnotationDecryptionSecret = "drover.io/decryption-secret"
)

// A credential provider is a program that the operator has listed. Users can only name one.
const (
	// AnnotationCredentialProvider names the provider with which the server logs in to a Cluster that has a kubeconfig.
	AnnotationCredentialProvider = "drover.io/credential-provider"
	// KeyCredentialProvider names a provider in the Secret of a chart's login.
	KeyCredentialProvider = "credentialProvider"
)

// Annotations that "drover sync" and "drover drain" set, to the time of the request.
const (
	// AnnotationSync has the source polled and failures retried, each time that its value changes.
	AnnotationSync = "drover.io/sync"
	// AnnotationDrain takes a Cluster out of every Bundle's targets.
	AnnotationDrain = "drover.io/drain"
)

// Annotations that Drover sets.
const (
	// AnnotationClusterIdentity ties a BundleDeployment to one incarnation of its Cluster.
	AnnotationClusterIdentity = "drover.io/cluster-identity"
	// AnnotationEndedIdentity is on a cluster namespace, and holds the identity that "drover detach" ended.
	AnnotationEndedIdentity = "drover.io/ended-identity"
	// AnnotationRegistration is, on a Cluster, a digest of the registration that its agent joined by.
	AnnotationRegistration = "drover.io/registration"
	// AnnotationAnswered holds the UID that a ClusterRegistration had when it was taken up, which gives a restored one away.
	AnnotationAnswered = "drover.io/answered"
	// AnnotationRetiring freezes a Bundle until others have taken over its objects: all of them if it is "true", some if "partly".
	AnnotationRetiring = "drover.io/retiring"
	// AnnotationSuccessors lists, as name:generation, the Bundles that a retiring one waits for.
	AnnotationSuccessors = "drover.io/successors"
	// AnnotationOwnerGeneration is the generation of the HelmOp that a Bundle was written from.
	AnnotationOwnerGeneration = "drover.io/owner-generation"
	// AnnotationVersions records, on a HelmOp's Bundle, what each version constraint resolved to.
	AnnotationVersions = "drover.io/versions"
	// AnnotationContentVersion is, on a copy that a Rotation has staged, a keyed version of the source's content.
	AnnotationContentVersion = "drover.io/content-version"
	// AnnotationLastReady is the deploymentID that wave rollback returns a BundleDeployment to.
	AnnotationLastReady = "drover.io/last-ready"
	// AnnotationReleasedAt is when an unfinished rollout with wave rollback updated a BundleDeployment.
	AnnotationReleasedAt = "drover.io/released-at"
	// AnnotationOrphaned keeps a Bundle or BundleDeployment whose owner was deleted with --cascade=orphan. It holds that owner's UID.
	AnnotationOrphaned = "drover.io/orphaned"
	// AnnotationAwaitsDependents names the Bundles that have to leave a cluster before a deleted BundleDeployment does.
	AnnotationAwaitsDependents = "drover.io/awaits-dependents"
	// AnnotationRandomKey is on a Cluster, and names the Secret with the key that seeds the random functions of ${ }
	// templates. While it is set, a missing key is not replaced.
	AnnotationRandomKey = "drover.io/random-key"
)

// Finalizer holds an object until what it declared is gone.
const Finalizer = "drover.io/cleanup"

// Fleet's finalizers. Drover does their work, and replaces them with Finalizer.
const (
	FleetFinalizerHelmOp           = "fleet.cattle.io/helmop-finalizer"
	FleetFinalizerGitRepo          = "fleet.cattle.io/gitrepo-finalizer"
	FleetFinalizerBundle           = "fleet.cattle.io/bundle-finalizer"
	FleetFinalizerBundleDeployment = "fleet.cattle.io/bundle-deployment-finalizer"
	FleetFinalizerCluster          = "fleet.cattle.io/cluster-finalizer"
	FleetFinalizerSchedule         = "fleet.cattle.io/schedule-finalizer"
)

// Types of the Secrets that Drover writes.
const (
	SecretTypeBundleValues       corev1.SecretType = "fleet.cattle.io/bundle-values/v1alpha1"
	SecretTypeDeployment         corev1.SecretType = "fleet.cattle.io/bundle-deployment/v1alpha1"
	SecretTypeAccess             corev1.SecretType = "fleet.cattle.io/bundle-helmops-access/v1alpha1"
	SecretTypeRegistrationValues corev1.SecretType = "fleet.cattle.io/cluster-registration-values"
	SecretTypeAgentCredential    corev1.SecretType = "fleet.cattle.io/agent-credential"
	SecretTypeStagedCopy         corev1.SecretType = "drover.io/staged-copy"
	SecretTypeRandomKey          corev1.SecretType = "drover.io/random-key"
)

// Files with Secret data travel in Secrets: in the one with the Bundle's values, and in one beside each deployment.
const (
	SecretTypeFiles corev1.SecretType = "drover.io/files"
	// KeySecretFiles holds the files in both.
	KeySecretFiles = "drover.files.v1"
)

const (
	// SecretTypeOCIStorage is the type of a Secret that names a registry for the files of Bundles, with its logins.
	SecretTypeOCIStorage corev1.SecretType = "fleet.cattle.io/bundle-oci-storage/v1alpha1"
	// DefaultOCIStorageSecret is used, if it exists, where nothing names another.
	DefaultOCIStorageSecret = "ocistorage"
)

// Keys of a BundleDeployment's values Secret.
const (
	KeyValues = "values"
	KeySalt   = "salt"
	// KeyLastReady holds the revision that wave rollback returns to.
	KeyLastReady = "lastReady"
)

// Condition types.
const (
	ConditionReady       = "Ready"
	ConditionAccepted    = "Accepted"
	ConditionPolled      = "Polled"
	ConditionGitPolling  = "GitPolling"
	ConditionStalled     = "Stalled"
	ConditionReconciling = "Reconciling"
	ConditionDeployed    = "Deployed"
	ConditionInstalled   = "Installed"
	ConditionMonitored   = "Monitored"
	ConditionProcessed   = "Processed"
	ConditionImported    = "Imported"
	ConditionReconciled  = "Reconciled"
	// ConditionReachable says whether a Cluster's API server answers, or its agent reports.
	ConditionReachable = "Reachable"
	// ConditionDrained exists while a Cluster has AnnotationDrain. It is True once the last deployment is gone.
	ConditionDrained = "Drained"
	// ConditionHeld says why nothing is deployed to a Cluster.
	ConditionHeld = "Held"
	// ConditionLeftovers lists what another installation, or an earlier Cluster, left downstream.
	ConditionLeftovers = "Leftovers"
	// ConditionUnsupported lists fields that are set and have no effect.
	ConditionUnsupported = "Unsupported"
	// ConditionWarnings lists, by file and line, what a GitRepo's files hold that has no effect.
	ConditionWarnings = "Warnings"
	// ConditionTargetsMatched is False while no cluster matches, and absent otherwise.
	ConditionTargetsMatched = "TargetsMatched"
	// ConditionRolloutHeld says what a staged change waits for.
	ConditionRolloutHeld = "RolloutHeld"
	// ConditionRolledBack keeps the cause of a wave rollback, until the spec changes.
	ConditionRolledBack = "RolledBack"
	// ConditionRemovalHeld lists the removals that the limit or a missing ClusterGroup holds, and how to release them.
	ConditionRemovalHeld = "RemovalHeld"
	// ConditionRemoving lists the clusters that have yet to uninstall.
	ConditionRemoving = "Removing"
	// ConditionProgressDeadlineExceeded names the objects that have been not ready for too long.
	ConditionProgressDeadlineExceeded = "ProgressDeadlineExceeded"
)

// ReasonError is the reason of a condition that reports a failure.
const ReasonError = "Error"

// ReasonWaiting is the reason of a condition that reports a wait which is part of a normal rollout.
const ReasonWaiting = "Waiting"

// ReasonIgnored is the reason of the condition Unsupported.
const ReasonIgnored = "Ignored"
