package v1alpha1

// RunningVersion says which version of a Bundle a cluster has.
type RunningVersion struct {
	// The chart's version. Plain manifests and kustomizations have none.
	Version string `json:"version,omitempty"`
	// The commit, for a Bundle from Git.
	Commit string `json:"commit,omitempty"`
}

// RunningGroup is the clusters on which a Bundle has the same version and state.
type RunningGroup struct {
	RunningVersion `json:",inline"`

	// The state of their deployments.
	State BundleState `json:"state"`
	// No release is installed there yet.
	NotInstalled bool `json:"notInstalled,omitempty"`
	// They lag: their chart, files, values or options are not the ones that they are to have.
	Behind bool `json:"behind,omitempty"`
	// They are no longer targeted, and still have the release.
	Leaving bool `json:"leaving,omitempty"`
	// How many they are.
	Count int `json:"count"`
	// Their names, with the namespace if that is not the Bundle's. Past 256 KiB in all entries, the rest are left out.
	Clusters []string `json:"clusters,omitempty"`
}
