package bundle

import (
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
)

// keyRetry is how soon a cluster is tried again after a request for its key has failed.
const keyRetry = 2 * time.Second

// keyError is a failed request for a Cluster's random key. No watch says when it would succeed.
type keyError struct{ error }

func isKeyError(err error) bool { return errors.As(err, new(keyError)) }

// keyVersion changes with a Cluster's random key.
func (p *pass) keyVersion(c *fleet.Cluster) string {
	if secret := p.Secrets.Cached(c.Namespace, naming.RandomKeySecret(c.Name)); secret != nil {
		return secret.ResourceVersion
	}
	return ""
}

// seeded resolves a cluster whose values call random functions again, with its own seed.
func (p *pass) seeded(t *targeting, c *fleet.Cluster, groups []*fleet.ClusterGroup, trial target.Outcome) (target.Outcome, target.Seed, error) {
	secret, err := p.randomKey(c)
	if err != nil {
		return trial, target.Seed{}, err
	}
	seed, err := target.SeedOf(secret, p.bundle, &trial.Options)
	if err != nil {
		return trial, seed, err
	}
	outcome, err := t.resolver.ResolveWith(c, groups, seed)
	running := p.runningValues(c)
	if err != nil || seed.FirstRelease || p.bundle.Annotations[fleet.AnnotationRenewRandom] != "" || running == nil {
		return outcome, seed, err
	}

	// Values that Drover's first release derived from the Cluster's UID stay, and their seed is stored so that a restore keeps them.
	earlier := target.FirstReleaseSeed(c, &trial.Options)
	before, err := t.resolver.ResolveWith(c, groups, earlier)
	if err != nil || values.Matches(before.Random, running) <= values.Matches(outcome.Random, running) {
		return outcome, seed, nil
	}
	// A patch, since the Bundles of one cluster all do this at once.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"stringData":{%q:%q}}`, secret.UID, target.FirstReleaseSeedKey(p.bundle, &trial.Options), earlier.Text)
	if _, err := p.Secrets.Patch(secret.Namespace, secret.Name, types.MergePatchType, patch); err != nil {
		return trial, seed, keyError{fmt.Errorf("storing the seed of its random values: %w", err)}
	}
	return before, earlier, nil
}

// runningValues returns the values that a cluster was last given, or nil.
func (p *pass) runningValues(c *fleet.Cluster) values.Tree {
	for _, s := range p.sites {
		if s.bd == nil || s.cluster == nil || s.cluster.UID != c.UID || s.bd.Spec.ValuesHash == "" {
			continue
		}
		if secret := s.secret(naming.ValuesSecret(s.bd.Name)); secret != nil {
			tree, _ := values.Parse(secret.Name, secret.Data[fleet.KeyValues]) // damaged values match nothing
			return tree
		}
	}
	return nil
}

// randomKey returns a Cluster's key, and makes one if it has never had any. The Cluster is marked before the key
// is used: restored ahead of its key, it then waits for that instead of getting new values.
func (p *pass) randomKey(c *fleet.Cluster) (*corev1.Secret, error) {
	name := naming.RandomKeySecret(c.Name)
	marked := c.Annotations[fleet.AnnotationRandomKey] == name
	secret := p.Secrets.Cached(c.Namespace, name)
	var err error
	if secret == nil && !marked {
		secret, err = p.Secrets.Create(target.NewRandomKey(c))
	}
	if secret == nil && marked || apierrors.IsAlreadyExists(err) {
		if secret, err = p.Secrets.Get(c.Namespace, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return nil, target.MissingKey(c)
		}
	}
	if err == nil && !marked {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`, c.UID, fleet.AnnotationRandomKey, name)
		_, err = p.Clusters.Patch(c.Namespace, c.Name, types.MergePatchType, patch)
	}
	if err != nil {
		return nil, keyError{fmt.Errorf("providing Secret %s/%s, the key of its random values: %w", c.Namespace, name, err)}
	}
	return secret, nil
}
