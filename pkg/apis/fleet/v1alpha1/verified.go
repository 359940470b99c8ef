package v1alpha1

// AnnotationVerifySecret is set by users on a HelmOp, HelmChart or GitRepo. It names a Secret of that object's
// namespace with public keys, one of which must have signed whatever is deployed.
const AnnotationVerifySecret = "drover.io/verify-secret"

// Verified says that the signatures of what a Bundle deploys have been checked.
type Verified struct {
	// The entries of the Secret of public keys that were trusted.
	Keys []string `json:"keys,omitempty"`
	// The charts of a HelmOp, each with the digest of what was checked.
	Charts []VerifiedChart `json:"charts,omitempty"`
	// A keyed digest of the Bundle's name and spec. It no longer fits once either, or one of those keys, has changed.
	Seal string `json:"seal,omitempty"`
}

// VerifiedChart is a chart whose signature has been checked.
type VerifiedChart struct {
	// The value of helm.repo that names it.
	Repo string `json:"repo,omitempty"`
	// The value of helm.chart that names it.
	Chart string `json:"chart,omitempty"`
	// The value of helm.version that names it.
	Version string `json:"version,omitempty"`

	ChartDigests `json:",inline"`
}

// ChartDigests identify the bytes of a chart.
type ChartDigests struct {
	// The SHA-256 of the chart's archive, in hex.
	Archive string `json:"archive,omitempty"`
	// The SHA-256 of the manifest that was signed, in hex, for a chart in an OCI registry.
	Manifest string `json:"manifest,omitempty"`
}
