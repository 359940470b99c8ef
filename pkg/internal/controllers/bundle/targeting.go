package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// targeting holds the deployments that one version of a Bundle's inputs gives. It is kept between
// reconciles, since merging and templating for every cluster is by far the most expensive step.
type targeting struct {
	inputs *desired.BundleInputs
	// files is nil for a chart that is downloaded.
	files       *bundleFiles
	unsupported []string
	// change is the rollout.ChangeDigest, once a gate has needed it.
	change string

	// allowed are the namespaces whose Clusters the Bundle may target. namespaces are its own, and those of the
	// others that have Clusters.
	allowed, namespaces []string
	// deployments are by cluster namespace.
	deployments map[string]*cachedDeployment
	// revisions are by ID. Clusters that get the same share its options and values.
	revisions map[string]desired.Revision
}

// cachedDeployment is one cluster's deployment, with what it was built from.
type cachedDeployment struct {
	desired.Deployment
	// selection picks its files from the Bundle's.
	selection bundledir.Selection

	cluster       clusterVersion
	groupsVersion string
	// usesKey says that the values depend on the Cluster's random key, of which keyVersion was used.
	usesKey    bool
	keyVersion string
}

// clusterVersion changes with everything of a Cluster but its status. Unlike the Cluster, it keeps no memory alive.
type clusterVersion [sha256.Size]byte

func versionOf(c *fleet.Cluster) clusterVersion {
	// Maps are printed in the order of their keys.
	return sha256.Sum256(fmt.Appendf(nil, "%s %d %q %q", c.UID, c.Generation, c.Labels, c.Annotations))
}

// renewTargeting starts st.targeting again if the Bundle's inputs have changed, and reports whether they have.
func (r *reconciler) renewTargeting(ctx context.Context, b *fleet.Bundle, inputs *desired.BundleInputs, st *state) (
	renewed bool, err error,
) {
	if st.targeting != nil && st.targeting.inputs == inputs {
		return false, nil
	}
	download := b.Spec.HelmOpOptions != nil
	t := &targeting{inputs: inputs, unsupported: target.Unsupported(&b.Spec, download)}
	if !download {
		if t.files, err = r.filesOf(ctx, b, inputs); err != nil {
			return false, err
		}
	}
	st.targeting = t
	return true, nil
}

// addCandidates adds a placement for every Cluster that the Bundle may target and that has none.
func (t *targeting) addCandidates(m *clients.Management, b *fleet.Bundle, placements []*placement) (
	_ []*placement, err error,
) {
	if t.allowed, err = desired.ReadClusterNamespaces(m.Reader(), b); err != nil {
		return nil, err
	}
	existing, before := sets.New[string](), t.deployments
	for _, p := range placements {
		existing.Insert(p.namespace)
	}
	t.namespaces, t.deployments = []string{b.Namespace}, make(map[string]*cachedDeployment, len(before))
	for _, workspace := range t.allowed {
		for _, cluster := range m.Clusters.In(workspace) {
			namespace := naming.ClusterNamespace(cluster.Namespace, cluster.Name)
			if !existing.Has(namespace) {
				placements = append(placements, newPlacement(namespace, cluster))
			}
			if d := before[namespace]; d != nil {
				t.deployments[namespace] = d
			}
		}
	}
	slices.SortFunc(placements, byClusterName)
	return placements, nil
}

// place gives each targeted cluster's placement its deployment. It builds those whose own inputs have changed.
func (t *targeting) place(m *clients.Management, b *fleet.Bundle, placements []*placement) (err error) {
	type workspace struct {
		groups  []*fleet.ClusterGroup
		version string
	}
	workspaces := map[string]workspace{}
	for _, p := range placements {
		d := t.deployments[p.namespace]
		delete(t.deployments, p.namespace)
		if p.clusterGone() || !slices.Contains(t.allowed, p.cluster.Namespace) {
			continue
		}
		w, known := workspaces[p.cluster.Namespace]
		if !known {
			w.groups = m.Groups.In(p.cluster.Namespace)
			w.version = desired.VersionOf(w.groups)
			workspaces[p.cluster.Namespace] = w
			if i, found := slices.BinarySearch(t.namespaces, p.cluster.Namespace); !found {
				t.namespaces = slices.Insert(t.namespaces, i, p.cluster.Namespace)
			}
		}
		version := versionOf(p.cluster)
		if d == nil || d.groupsVersion != w.version || d.cluster != version ||
			d.usesKey && (d.keyVersion != keyVersion(m, p.cluster) || isKeyError(d.Err)) {
			if d = t.build(m, b, p, w.groups); d == nil {
				continue
			}
			d.cluster, d.groupsVersion = version, w.version
		}
		t.deployments[p.namespace] = d
		if p.want, err = t.files.continueFirstRelease(m, b, p, d); err != nil {
			return err
		}
	}
	return nil
}

// maxSharedRevisions bounds targeting.revisions, which values that differ for each cluster would fill for nothing.
const maxSharedRevisions = 64

// share returns an equal revision that another cluster has already, if there is one.
func (t *targeting) share(revision desired.Revision) desired.Revision {
	// The ID leaves some options out.
	if shared, found := t.revisions[revision.ID]; found && reflect.DeepEqual(shared, revision) {
		return shared
	}
	if t.revisions == nil || len(t.revisions) == maxSharedRevisions {
		t.revisions = map[string]desired.Revision{}
	}
	t.revisions[revision.ID] = revision
	return revision
}

// build returns nil for a cluster that is known not to be targeted.
func (t *targeting) build(m *clients.Management, b *fleet.Bundle, p *placement, groups []*fleet.ClusterGroup,
) *cachedDeployment {
	m.Metrics.DeploymentSteps(metrics.StepBuild, 1)
	var key *corev1.Secret
	cached := &cachedDeployment{}
	d, outcome := desired.DeploymentFor(b, t.inputs, t.files, desired.ClusterInputs{
		Cluster: p.cluster,
		Groups:  groups,
		RandomKey: func() (_ *corev1.Secret, err error) {
			cached.usesKey, cached.keyVersion = true, keyVersion(m, p.cluster)
			key, err = ensureRandomKey(m, p.cluster)
			return key, err
		},
		RunningValues: func() values.Tree { return runningValues(p) },
	})
	if d == nil {
		return nil
	}
	if d.KeptSeed != nil {
		if err := storeSeed(m, key, d.KeptSeed); err != nil {
			d = &desired.Deployment{Namespace: d.Namespace, Partition: d.Partition, Err: err}
		}
	}
	d.Revision = t.share(d.Revision)
	cached.Deployment = *d
	if d.Files != nil {
		cached.selection = bundledir.SelectionOf(outcome.Options)
	}
	return cached
}

// sameForTargeting reports whether two versions of a Cluster differ in their status at most.
func sameForTargeting(a, b *fleet.Cluster) bool {
	return a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

// keyRetry is how soon a cluster is tried again after a request for its key has failed.
const keyRetry = 2 * time.Second

// keyError is a failed request for a Cluster's random key. No watch says when it would succeed.
type keyError struct{ error }

func isKeyError(err error) bool { return errors.As(err, new(keyError)) }

func (p *placement) lacksKey() bool { return p.want != nil && isKeyError(p.want.Err) }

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

// runningValues returns the values that a cluster was last given, or nil.
func runningValues(p *placement) values.Tree {
	if p.bd == nil || p.bd.Spec.ValuesHash == "" {
		return nil
	}
	name := naming.ValuesSecret(p.bd.Name)
	tree, _ := values.Parse(name, p.secretData(name)[fleet.KeyValues]) // Missing or damaged values match nothing.
	return tree
}
