package bundle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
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

	// topology and labels are what the deployments were last checked against.
	topology uint64
	labels   map[string]string
	// namespaces are the Bundle's own, and those mapped to it that have Clusters.
	namespaces  []string
	deployments map[cache.ObjectName]*cachedDeployment
	// retry says that some deployment has to be built again, whether or not anything changes.
	retry bool
}

// cachedDeployment is one cluster's deployment, with what it was built from.
type cachedDeployment struct {
	desired.Deployment
	// selection picks its files from the Bundle's.
	selection bundledir.Selection

	cluster       *fleet.Cluster
	groupsVersion string
	// usesKey says that the values depend on the Cluster's random key, of which keyVersion was used.
	usesKey    bool
	keyVersion string
}

// target brings st.targeting up to date, and reports whether it had to match the clusters again.
func (r *reconciler) target(ctx context.Context, b *fleet.Bundle, inputs *desired.BundleInputs, st *state,
	existing []*placement, out *report,
) (bool, error) {
	topology := r.topology.Load()
	t := cmp.Or(st.targeting, &targeting{})
	if inputs != t.inputs {
		download := b.Spec.HelmOpOptions != nil
		t = &targeting{inputs: inputs, unsupported: target.Unsupported(&b.Spec, download)}
		if !download {
			var err error
			if t.files, err = r.filesOf(ctx, b, inputs); err != nil {
				return false, err
			}
		}
		st.targeting = t
	}
	if t.deployments != nil && !t.retry && t.topology == topology && maps.Equal(t.labels, b.Labels) {
		return false, nil
	}
	if err := t.matchClusters(r.Management, b, indexByNamespace(existing)); err != nil {
		return false, err
	}
	t.topology, t.labels = topology, b.Labels
	if t.retry {
		out.recheckIn(keyRetry)
	}
	return true, nil
}

// matchClusters matches every candidate, and builds the deployments of those whose own inputs have changed.
func (t *targeting) matchClusters(m *clients.Management, b *fleet.Bundle, existing map[string]*placement) error {
	namespaces, err := desired.ReadClusterNamespaces(m.Reader(), b)
	if err != nil {
		return err
	}
	before := t.deployments
	t.namespaces, t.deployments, t.retry = nil, make(map[cache.ObjectName]*cachedDeployment, len(before)), false
	for _, namespace := range namespaces {
		clusters, groups := m.Clusters.In(namespace), m.Groups.In(namespace)
		if len(clusters) > 0 || namespace == b.Namespace {
			t.namespaces = append(t.namespaces, namespace)
		}
		groupsVersion := desired.VersionOf(groups)
		for _, cluster := range clusters {
			name := cache.MetaObjectToName(cluster)
			d := before[name]
			if d == nil || d.groupsVersion != groupsVersion || !sameForTargeting(d.cluster, cluster) ||
				d.usesKey && (d.keyVersion != keyVersion(m, cluster) || isKeyError(d.Err)) {
				d = t.build(m, b, cluster, groups, existing)
			}
			if d != nil {
				d.cluster, d.groupsVersion = cluster, groupsVersion
				t.deployments[name], t.retry = d, t.retry || isKeyError(d.Err)
			}
		}
	}
	return nil
}

// build returns nil for a cluster that is known not to be targeted.
func (t *targeting) build(m *clients.Management, b *fleet.Bundle, cluster *fleet.Cluster, groups []*fleet.ClusterGroup,
	existing map[string]*placement,
) *cachedDeployment {
	var key *corev1.Secret
	var usesKey bool
	var version string
	d, outcome := desired.DeploymentFor(b, t.inputs, t.files, desired.ClusterInputs{
		Cluster: cluster,
		Groups:  groups,
		RandomKey: func() (_ *corev1.Secret, err error) {
			usesKey, version = true, keyVersion(m, cluster)
			key, err = ensureRandomKey(m, cluster)
			return key, err
		},
		RunningValues: func() values.Tree {
			return runningValues(existing[naming.ClusterNamespace(cluster.Namespace, cluster.Name)], cluster)
		},
	})
	if d == nil {
		return nil
	}
	if d.KeptSeed != nil {
		if err := storeSeed(m, key, d.KeptSeed); err != nil {
			d = &desired.Deployment{Namespace: d.Namespace, Partition: d.Partition, Err: err}
		}
	}
	cached := &cachedDeployment{Deployment: *d, usesKey: usesKey, keyVersion: version}
	if d.Files != nil {
		cached.selection = bundledir.SelectionOf(outcome.Options)
	}
	return cached
}

// place gives each targeted cluster's placement its deployment, and adds the placements that have nothing yet.
func (t *targeting) place(m *clients.Management, b *fleet.Bundle, placements []*placement) (_ []*placement, err error) {
	existing := indexByNamespace(placements)
	for name, d := range t.deployments {
		p := existing[d.Namespace]
		if p == nil {
			p = newPlacement(d.Namespace, m.Clusters.Cached(name.Namespace, name.Name))
			placements = append(placements, p)
		}
		if p.clusterGone() {
			continue
		}
		if p.want, err = t.files.continueFirstRelease(m, b, p, d); err != nil {
			break
		}
		// The cache may show a change before the watch has counted it. The reconcile that follows releases the cluster.
		p.held = !sameForTargeting(p.cluster, d.cluster)
	}
	if len(placements) > len(existing) {
		slices.SortFunc(placements, byClusterName)
	}
	return placements, err
}

// sameForTargeting reports whether two versions of a Cluster differ in their status at most.
func sameForTargeting(a, b *fleet.Cluster) bool {
	return a == b || a.UID == b.UID && a.Generation == b.Generation &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations)
}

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
