package naming

// StorageSecret names the Secret with which a BundleDeployment pulls its files, where the Secret that is named
// by their ID belongs to another Bundle with the same files.
func StorageSecret(deployment, contentsID string) string {
	return purposed("storage", deployment, deployment, contentsID)
}
