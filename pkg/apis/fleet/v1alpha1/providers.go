package v1alpha1

// A credential provider is a program that the operator has listed. Users can only name one.
const (
	// AnnotationCredentialProvider names the provider with which the server logs in to a Cluster that has a kubeconfig.
	AnnotationCredentialProvider = "drover.io/credential-provider"
	// KeyCredentialProvider names a provider in the Secret of a chart's login.
	KeyCredentialProvider = "credentialProvider"
)
