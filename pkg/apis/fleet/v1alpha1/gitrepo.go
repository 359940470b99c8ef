package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GitRepo deploys the directories of a Git repository, each as a Bundle.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fleet,path=gitrepos
// +kubebuilder:printcolumn:name="Repo",type=string,JSONPath=`.spec.repo`
// +kubebuilder:printcolumn:name="Commit",type=string,JSONPath=`.status.commit`
// +kubebuilder:printcolumn:name="BundleDeployments-Ready",type=string,JSONPath=`.status.display.readyBundleDeployments`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GitRepo struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to fetch, and where to deploy it.
	Spec GitRepoSpec `json:"spec"`
	// What was fetched, and how far the deployments have come.
	Status GitRepoStatus `json:"status,omitzero"`
}

// GitRepoSpec says what to fetch, and where to deploy it.
type GitRepoSpec struct {
	// The repository's HTTP(S) or SSH address.
	// +required
	// +kubebuilder:validation:MinLength=1
	Repo string `json:"repo"`
	// The branch to follow. Defaults to master.
	Branch string `json:"branch,omitempty"`
	// A commit or tag to deploy, instead of the branch.
	Revision string `json:"revision,omitempty"`
	// Directories to search for Bundles, as shell patterns. Defaults to the root.
	Paths []string `json:"paths,omitempty"`
	// One Bundle per entry, instead of a search of paths.
	Bundles []BundlePath `json:"bundles,omitempty"`
	// The clusters to deploy to. Defaults to the ClusterGroup "default".
	Targets []Selection `json:"targets,omitempty"`
	// A namespace that is forced onto every object. Cluster-scoped objects are then refused.
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// A ServiceAccount in the downstream cluster's agent namespace, whose rights limit the deployments.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// A Secret with the Git login. Defaults to "gitcredential", if that exists.
	ClientSecretName string `json:"clientSecretName,omitempty"`
	// A Secret with the login for charts. It is sent only where helmRepoURLRegex allows.
	HelmSecretName string `json:"helmSecretName,omitempty"`
	// A Secret whose key secrets-path.yaml holds a chart login for each directory.
	HelmSecretNameForPaths string `json:"helmSecretNameForPaths,omitempty"`
	// The URLs that chart logins may be sent to, matched from the start. Empty allows none.
	HelmRepoURLRegex string `json:"helmRepoURLRegex,omitempty"`
	// PEM certificates to trust, besides the system's.
	CABundle []byte `json:"caBundle,omitempty"`
	// Accept any certificate from the Git host.
	InsecureSkipTLSVerify bool `json:"insecureSkipTLSVerify,omitempty"`
	// Stage changes without releasing them.
	Paused bool `json:"paused,omitempty"`
	// How often to look for a new commit. Defaults to 15s.
	PollingInterval Duration `json:"pollingInterval,omitempty"`
	// Fetch only on a webhook or a change of this spec.
	DisablePolling bool `json:"disablePolling,omitempty"`
	// A Secret that verifies webhooks for this repository.
	WebhookSecret string `json:"webhookSecret,omitempty"`
	// Change this number to fetch, build and deploy again.
	ForceSyncGeneration int64 `json:"forceSyncGeneration,omitempty"`
	// Leave objects and copies in place when a deployment is removed.
	KeepResources bool `json:"keepResources,omitempty"`
	// Delete the release namespace from the downstream cluster when its Bundle is deleted, but not when a cluster stops being targeted.
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// Whether and how changes made outside Drover are undone.
	CorrectDrift *CorrectDrift `json:"correctDrift,omitempty"`
	// How often image tags are written back to Git. Unsupported.
	ImageScanInterval Duration `json:"imageScanInterval,omitempty"`
	// How image tags are committed. Unsupported.
	ImageScanCommit *CommitSpec `json:"imageScanCommit,omitempty"`
	// A Secret that names an OCI registry for the Bundles' files. Defaults to "ocistorage", if that exists.
	OCIRegistrySecret string `json:"ociRegistrySecret,omitempty"`
}

// BundlePath defines one Bundle.
type BundlePath struct {
	// The directory that holds its files.
	Base string `json:"base,omitempty"`
	// A file in the format of fleet.yaml, relative to base.
	Options string `json:"options,omitempty"`
}

// CommitSpec describes the commits of an image scan.
type CommitSpec struct {
	// The author's name.
	AuthorName string `json:"authorName,omitempty"`
	// The author's address.
	AuthorEmail string `json:"authorEmail,omitempty"`
	// A template for the message.
	MessageTemplate string `json:"messageTemplate,omitempty"`
}

// GitRepoStatus says what was fetched, and how far the deployments have come.
type GitRepoStatus struct {
	StatusBase `json:",inline"`

	// The commit that the Bundles were built from.
	Commit string `json:"commit,omitempty"`
	// The newest commit that a poll found.
	PollingCommit string `json:"pollingCommit,omitempty"`
	// The commit that the last webhook announced.
	WebhookCommit string `json:"webhookCommit,omitempty"`
	// The forceSyncGeneration that was last handled.
	UpdateGeneration int64 `json:"updateGeneration,omitempty"`
	// Current when the Bundles match the commit; otherwise InProgress or Failed.
	GitJobStatus string `json:"gitJobStatus,omitempty"`
	// When a poll last changed something.
	LastPollingTriggered *metav1.Time `json:"lastPollingTriggered,omitempty"`
	// When the last webhook arrived.
	LastWebhookTime *metav1.Time `json:"lastWebhookTime,omitempty"`
	// Kept for objects that Fleet wrote.
	LastSyncedImageScanTime *metav1.Time `json:"lastSyncedImageScanTime,omitempty"`
	// What the last fetch and build were for, so that a restart repeats neither.
	Handled GitRepoHandled `json:"handled,omitzero"`
}

// GitRepoHandled holds digests of the work that is done.
type GitRepoHandled struct {
	// The spec and the webhook that pollingCommit answers.
	Request string `json:"request,omitempty"`
	// The inputs of the last complete build.
	Inputs string `json:"inputs,omitempty"`
	// The Bundles that it left.
	Bundles string `json:"bundles,omitempty"`
	// The latest commit, if its files have a fault that another try would not mend.
	BrokenCommit string `json:"brokenCommit,omitempty"`
}

// GitRepoList is a list of GitRepo objects.
// +kubebuilder:object:root=true
type GitRepoList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GitRepo `json:"items"`
}
