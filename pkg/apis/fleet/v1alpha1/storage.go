package v1alpha1

import corev1 "k8s.io/api/core/v1"

const (
	// SecretTypeOCIStorage is the type of a Secret that names a registry for the files of Bundles, with its logins.
	SecretTypeOCIStorage corev1.SecretType = "fleet.cattle.io/bundle-oci-storage/v1alpha1"
	// DefaultOCIStorageSecret is used, if it exists, where nothing names another.
	DefaultOCIStorageSecret = "ocistorage"
	// AgentFormatRegistry pulls a Bundle's files from a registry.
	AgentFormatRegistry = 3
)
