package naming

// FilesDigest is a keyed digest of a deployment's secret files, in a form that fits into its ID.
func FilesDigest(salt, files []byte) string { return Hash(KeyedDigest(salt, files)) }

// FilesSecret names the Secret that holds a BundleDeployment's secret files. Each version
// has its own, so that the one that a rollback needs can stay beside the one that runs.
func FilesSecret(deployment, digest string) string {
	return purposed("files", deployment, deployment, digest)
}

// RandomKeySecret names the Secret, beside a Cluster, that holds the key of its random values.
func RandomKeySecret(cluster string) string { return purposed("random-key", cluster, cluster) }
