package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// keyRetry is how soon a cluster is tried again after a request for its key has failed.
const keyRetry = 2 * time.Second

// keyError is a failed request for a Cluster's random key. No watch says when it would succeed.
type keyError struct{ error }

func isKeyError(err error) bool { return errors.As(err, new(keyError)) }

// keyVersion changes with a Cluster's random key.
func keyVersion(m *clients.Management, c *fleet.Cluster) string {
	if secret := m.Secrets.Cached(c.Namespace, naming.RandomKeySecret(c.Name)); secret != nil {
		return secret.ResourceVersion
	}
	return ""
}

// ensureRandomKey returns a Cluster's key, and makes one if it has never had any. The Cluster is annotated before
// the key is used. If it is later restored ahead of its key, it then waits for that instead of getting new values.
func ensureRandomKey(m *clients.Management, c *fleet.Cluster) (*corev1.Secret, error) {
	name := naming.RandomKeySecret(c.Name)
	annotated := c.Annotations[fleet.AnnotationRandomKey] == name
	secret := m.Secrets.Cached(c.Namespace, name)
	var err error
	if secret == nil && !annotated {
		secret, err = m.Secrets.Create(target.NewRandomKey(c))
	}
	if secret == nil && annotated || apierrors.IsAlreadyExists(err) {
		if secret, err = m.Secrets.Get(c.Namespace, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, target.MissingKey(c)
		}
	}
	if err == nil && !annotated {
		patch := annotate(c, fleet.AnnotationRandomKey, name)
		_, err = m.Clusters.Patch(c.Namespace, c.Name, types.MergePatchType, patch)
	}
	if err != nil {
		err = fmt.Errorf("providing Secret %s/%s, the key of its random values: %w", c.Namespace, name, err)
		return nil, keyError{err}
	}
	return secret, nil
}

// storeSeed adds a seed to a Cluster's key. It patches, since the Bundles of one cluster all do this at once.
func storeSeed(m *clients.Management, key *corev1.Secret, seed map[string]string) error {
	data, _ := json.Marshal(seed) // Strings always encode.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"stringData":%s}`, key.UID, data)
	if _, err := m.Secrets.Patch(key.Namespace, key.Name, types.MergePatchType, patch); err != nil {
		return keyError{fmt.Errorf("storing the seed of its random values: %w", err)}
	}
	return nil
}

// runningValues returns the values that a cluster was last given, or nil. p is nil if it was given nothing.
func runningValues(p *placement, c *fleet.Cluster) values.Tree {
	if p == nil || p.bd == nil || p.cluster == nil || p.cluster.UID != c.UID || p.bd.Spec.ValuesHash == "" {
		return nil
	}
	name := naming.ValuesSecret(p.bd.Name)
	tree, _ := values.Parse(name, p.secretData(name)[fleet.KeyValues]) // Missing or damaged values match nothing.
	return tree
}
