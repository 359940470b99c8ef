// Package naming derives the names and digests that Drover stores.
//
// Every result is part of the stored format: changing one orphans objects.
package naming

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	wranglername "github.com/rancher/wrangler/v3/pkg/name"
)

const maxRelease = 53

var (
	notReleaseChars = regexp.MustCompile(`[^a-z0-9-]`)
	dashRuns        = regexp.MustCompile(`-{2,}`)
)

// KeyHash is Fleet's short hash, of the first 100 bytes of s.
func KeyHash(s string) string {
	sum := sha256.Sum256([]byte(s[:min(len(s), 100)]))
	return hex.EncodeToString(sum[:6])
}

// ClusterNamespace names the namespace that holds a Cluster's deployments.
func ClusterNamespace(namespace, name string) string {
	// A Cluster's name may hold dots, and a namespace's may not.
	joined := wranglername.SafeConcatName("cluster", namespace, name, KeyHash(namespace+"::"+name))
	return strings.ReplaceAll(joined, ".", "-")
}

// SecondDeployment names a Bundle's deployment on a cluster where another namespace's Bundle has taken the plain name.
func SecondDeployment(namespace, bundle string) string {
	return wranglername.SafeConcatName(bundle, KeyHash(namespace))
}

// ReleaseName turns any text into the release name that Fleet gives it.
func ReleaseName(input string) string {
	name := strings.ReplaceAll(input, "/", "-")
	if notReleaseChars.MatchString(name) {
		name += "-" + md5Hex(name)[:8]
	}
	name = notReleaseChars.ReplaceAllString(strings.ToLower(name), "-")
	name = strings.Trim(dashRuns.ReplaceAllString(name, "-"), "-")
	if len(name) > maxRelease {
		name = strings.TrimSuffix(name[:47], "-") + "-" + md5Hex(name)[:5]
	}
	if name == "" {
		return md5Hex(input)[:24]
	}
	return name
}

// Hash returns 32 hex digits that stand for parts, and for where each ends.
func Hash(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(h, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(h.Sum(nil))[:32]
}

// KeyedDigest is a digest of data that tells nothing to one who lacks the salt.
func KeyedDigest(salt, data []byte) string {
	mac := hmac.New(sha256.New, salt)
	mac.Write(data)
	return "v1:" + hex.EncodeToString(mac.Sum(nil))
}

// ValuesSecret names the Secret that holds a BundleDeployment's values.
func ValuesSecret(deployment string) string {
	return purposed("values", deployment, deployment)
}

// AccessSecret names the Secret that holds a BundleDeployment's chart login.
func AccessSecret(deployment string) string {
	return purposed("access", deployment, deployment)
}

// StagedCopy names the copy of a source in a cluster namespace. keys, which are sorted, are those that it is limited to.
func StagedCopy(kind, namespace, name string, keys ...string) string {
	return purposed("copy", name, append([]string{strings.ToLower(kind), namespace, name}, keys...)...)
}

func purposed(purpose, readable string, identity ...string) string {
	readable = strings.TrimRight(readable[:min(len(readable), 38)], "-.")
	return purpose + "-" + readable + "-" + Hash(identity...)[:16]
}

func md5Hex(s string) string {
	sum := md5.Sum([]byte(s))
	return hex.EncodeToString(sum[:])
}

// FilesDigest is a keyed digest of a deployment's secret files, in a form that fits into its ID.
func FilesDigest(salt, files []byte) string { return Hash(KeyedDigest(salt, files)) }

// FilesSecret names the Secret that holds a BundleDeployment's secret files. Each version
// has its own, so that the one that a rollback needs can stay beside the one that runs.
func FilesSecret(deployment, digest string) string {
	return purposed("files", deployment, deployment, digest)
}

// RandomKeySecret names the Secret, beside a Cluster, that holds the key of its random values.
func RandomKeySecret(cluster string) string { return purposed("random-key", cluster, cluster) }

// RotationState names the Secret, beside a source, that holds the state of its Rotation.
func RotationState(kind, source string) string { return purposed("rotation", source, kind, source) }

// RotationContent names the Secret, beside a source, that holds one version of its content.
func RotationContent(source, version string) string {
	return purposed("rotation-content", source, source, version)
}

// HistoryIndex names the Secret that lists the entries of an object's history.
func HistoryIndex(kind, name string) string { return purposed("history", name, kind, name) }

// HistorySnapshot names the Secret that holds one version of a Bundle. The digest is keyed for each history.
func HistorySnapshot(digest string) string { return "history-entry-" + digest }

// StorageSecret names the Secret with which a BundleDeployment pulls its files, where the Secret that is named
// by their ID belongs to another Bundle with the same files.
func StorageSecret(deployment, contentsID string) string {
	return purposed("storage", deployment, deployment, contentsID)
}

// HashData is Hash for some parts, and then for the keys and values of data in the order of the keys.
func HashData(data map[string][]byte, parts ...string) string {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return Hash(parts...)
}
