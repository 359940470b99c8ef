package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Files with Secret data travel in Secrets: in the one with the Bundle's values, and in one beside each deployment.
const (
	SecretTypeFiles corev1.SecretType = "drover.io/files"
	// KeySecretFiles holds the files in both.
	KeySecretFiles = "drover.files.v1"
)

// The random functions of ${ } templates are seeded from a key that each Cluster has in a Secret.
const (
	SecretTypeRandomKey corev1.SecretType = "drover.io/random-key"
	// AnnotationRandomKey is set by Drover on a Cluster, and names that Secret. While it is set, a missing key is not replaced.
	AnnotationRandomKey = "drover.io/random-key"
	// AnnotationRenewRandom is set by users on a HelmOp, GitRepo or Bundle. Each value of it gives other random values.
	AnnotationRenewRandom = "drover.io/renew-random"
)

// AnnotationDecryptionSecret is set by users on a GitRepo. It names a Secret of the GitRepo's namespace, whose keys
// that end in .agekey decrypt the files that SOPS has encrypted.
const AnnotationDecryptionSecret = "drover.io/decryption-secret"
