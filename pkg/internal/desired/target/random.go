package target

import (
	"cmp"
	"crypto/rand"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// The keys of the Secret with a Cluster's random key.
const (
	keyRandom = "key"
	keyTime   = "time"
	// keyFirstReleaseSeed is followed by a digest of a release's name.
	keyFirstReleaseSeed = "seed-v1."

	minKeyLength = 16
)

const randomLayer = "random functions"

// IsRandom reports the layer with the values that depend on the seed.
func IsRandom(layer values.Layer) bool { return layer.Secret && layer.Name == randomLayer }

// Seed decides what the random and time functions return for one release on one cluster.
type Seed struct {
	Text string
	Now  time.Time
	// FirstRelease marks a seed that Drover's first release derived from the Cluster's UID.
	FirstRelease bool
}

// TrialSeed stands in for a Cluster's key where that is not at hand. What it gives must never be deployed.
func TrialSeed(c *fleet.Cluster, name string) Seed {
	return Seed{Text: "trial " + name, Now: c.CreationTimestamp.Time}
}

// NewRandomKey returns a new key for a Cluster. It has no owner: the workloads outlast the
// Cluster, and one that is made again under that name has to find their values.
func NewRandomKey(c *fleet.Cluster) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Namespace, Name: naming.RandomKeySecret(c.Name),
			// Rancher's backups take the Secrets that have this label.
			Labels: map[string]string{fleet.LabelManaged: "true"},
		},
		Type: fleet.SecretTypeRandomKey,
		Data: map[string][]byte{
			keyRandom: []byte(rand.Text() + rand.Text()),
			keyTime:   []byte(c.CreationTimestamp.UTC().Format(time.RFC3339)),
		},
	}
}

// MissingKey is the error for a Cluster that has had a key, and has none now.
func MissingKey(c *fleet.Cluster) error {
	return fault.Waiting("Secret %s/%s, the key of this cluster's random values, is missing: restore it, or remove "+
		"the Cluster's annotation %s to get new values",
		c.Namespace, naming.RandomKeySecret(c.Name), fleet.AnnotationRandomKey)
}

// releaseKey tells the releases on a cluster apart.
// It leaves the chart out, so that values outlast a move to another repository.
func releaseKey(b *fleet.Bundle, options *fleet.BundleDeploymentOptions) string {
	return naming.Hash(b.Namespace, options.ReleaseNamespace(), ReleaseName(b.Name, options))
}

// SeedOf returns the seed of a Bundle's release on the cluster whose key is in secret.
func SeedOf(secret *corev1.Secret, b *fleet.Bundle, options *fleet.BundleDeploymentOptions) (Seed, error) {
	now, err := time.Parse(time.RFC3339, string(secret.Data[keyTime]))
	if secret.Type != fleet.SecretTypeRandomKey || len(secret.Data[keyRandom]) < minKeyLength || err != nil {
		return Seed{}, fault.Waiting("Secret %s/%s is not a key for random values: restore it from a backup, "+
			"or delete it and the Cluster's annotation %s to get new values",
			secret.Namespace, secret.Name, fleet.AnnotationRandomKey)
	}
	release, renewal := releaseKey(b, options), b.Annotations[fleet.AnnotationRenewRandom]
	if earlier := secret.Data[keyFirstReleaseSeed+release]; len(earlier) > 0 && renewal == "" {
		return Seed{Text: string(earlier), Now: now, FirstRelease: true}, nil
	}
	return Seed{Text: naming.KeyedDigest(secret.Data[keyRandom], []byte(naming.Hash(release, renewal))), Now: now}, nil
}

// FirstReleaseSeed is the seed that Drover's first release used.
func FirstReleaseSeed(c *fleet.Cluster, options *fleet.BundleDeploymentOptions) Seed {
	helm := cmp.Or(options.Helm, &fleet.HelmOptions{})
	text := naming.Hash(string(c.UID), c.Namespace, c.Name, options.ReleaseNamespace(), helm.ReleaseName, helm.Chart)
	return Seed{Text: text, Now: c.CreationTimestamp.Time, FirstRelease: true}
}

// FirstReleaseSeedKey is where a Cluster's key Secret holds the seed that a release began with.
func FirstReleaseSeedKey(b *fleet.Bundle, options *fleet.BundleDeploymentOptions) string {
	return keyFirstReleaseSeed + releaseKey(b, options)
}
