package v1alpha1

// RunningVersion says which version of a Bundle a cluster has.
type RunningVersion struct {
	// The chart's version. Plain manifests and kustomizations have none.
	Version string `json:"version,omitempty"`
	// The commit, for a Bundle from Git.
	Commit string `json:"commit,omitempty"`
}

// Running says what one cluster has of a Bundle.
type Running struct {
	RunningVersion `json:",inline"`

	// No release is installed there.
	NotInstalled bool `json:"notInstalled,omitempty"`
	// It lags: its chart, files, values or options are not the ones that it is to have.
	Behind bool `json:"behind,omitempty"`
	// It is no longer targeted, and still has its deployment.
	Leaving bool `json:"leaving,omitempty"`
}

// RunningGroup is the clusters on which a Bundle has the same version and state.
type RunningGroup struct {
	Running `json:",inline"`

	// The state of their deployments.
	State BundleState `json:"state"`
	// How many they are.
	Count int `json:"count"`
	// Their names, with the namespace if that is not the Bundle's. Past 256 KiB in all entries, the rest are left out.
	Clusters []string `json:"clusters,omitempty"`
}
