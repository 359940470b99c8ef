package bundle

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// wanted is what the Bundle means for one cluster.
type wanted struct {
	// cluster and groups are what it was computed from.
	cluster *fleet.Cluster
	groups  string

	namespace string
	revision  desired.Revision
	partition int
	// files is nil for a chart that is downloaded.
	files *clusterFiles
	// seeded says that the values depend on the Cluster's random key, of which keyVersion was used.
	seeded     bool
	keyVersion string
	// err holds the cluster as it is.
	err error
}

// targeting is kept for as long as its inputs stay the same, since merging and
// templating for every cluster is the dearest part of a pass.
type targeting struct {
	inputs   string
	resolver *target.Resolver
	rules    policy.Rules
	salt     []byte
	// files is nil, and sha256sum empty, for a chart that is downloaded.
	files       *bundleFiles
	sha256sum   string
	unsupported []string

	// topology and labels are what wanted was last checked against.
	topology   uint64
	labels     map[string]string
	namespaces []string
	wanted     map[string]*wanted
	// retry says that some cluster has to be resolved again, whether or not anything changes.
	retry bool
}

// target finds the clusters that should run the Bundle, and what each should run.
func (p *pass) target() error {
	topology := p.topology.Load()
	t, err := p.targeting()
	if err != nil {
		return err
	}
	if t.wanted == nil || t.retry || t.topology != topology || !maps.Equal(t.labels, p.bundle.Labels) {
		if err := p.walkClusters(t); err != nil {
			return err
		}
		t.topology, t.labels, p.thorough = topology, p.bundle.Labels, true
	}
	known := make(map[string]*site, len(p.sites))
	for _, s := range p.sites {
		known[s.namespace] = s
	}
	for _, want := range t.wanted {
		s := known[want.namespace]
		if s == nil {
			s = p.newSite(want.namespace, p.Clusters.Cached(want.cluster.Namespace, want.cluster.Name))
		}
		if !s.departed() {
			if s.want, err = p.continued(t.files, s, want); err != nil {
				return err
			}
			// The cache may show a change before the watch has counted it. The pass that follows will see to it.
			s.held = !sameForTargeting(s.cluster, want.cluster)
		}
	}
	if len(p.sites) > len(known) {
		p.sortSites()
	}
	p.targeted = slices.DeleteFunc(slices.Clone(p.sites), func(s *site) bool { return s.want == nil })
	return nil
}

func (p *pass) targeting() (*targeting, error) {
	b := p.bundle
	policies, restrictions := p.Policies.In(b.Namespace), p.Restrictions.In(b.Namespace)
	inputs := fmt.Sprint(b.Generation, b.Labels[fleet.LabelRepo] != "", stamp(policies), stamp(restrictions)) +
		naming.Hash(b.Annotations[fleet.AnnotationRenewRandom])
	var secret *corev1.Secret
	if b.Spec.ValuesHash != "" {
		if secret = p.Secrets.Cached(b.Namespace, b.Name); secret != nil {
			inputs += secret.ResourceVersion
		}
	}
	if t := p.memory.targeting; t != nil && t.inputs == inputs {
		return t, nil
	}
	p.memory.targeting = nil

	spec := &b.Spec
	if spec.ContentsID != "" && spec.HelmOpOptions == nil {
		// Its resources are empty, and deploying that would remove everything.
		return nil, fault.Permanent("the Bundle's content is in an OCI registry (contentsId), which is unsupported: write it again with its resources inline")
	}
	t := &targeting{
		inputs:      inputs,
		rules:       policy.Combine(policies, restrictions).For(b),
		unsupported: target.Unsupported(spec, spec.HelmOpOptions != nil),
	}
	var packed []byte
	if spec.ValuesHash != "" {
		var err error
		if t.salt, err = desired.BundleSalt(b, secret); err != nil {
			return nil, err
		}
		if spec, err = target.WithValues(spec, secret.Data); err != nil {
			return nil, fault.Permanent("%w", err)
		}
		packed = secret.Data[fleet.KeySecretFiles]
	}
	if spec.HelmOpOptions == nil {
		t.files = newBundleFiles(b, packed, t.salt)
		t.sha256sum = t.files.sha256sum
	}
	// The resolver outlives this version of the Bundle, and should not keep its files alive.
	bare := *spec
	bare.Resources = nil
	t.resolver = target.NewResolver(&bare)
	p.memory.targeting = t
	return t, nil
}

// stamp changes when any of the objects does, but for its status.
func stamp[T metav1.Object](objects []T) string {
	if len(objects) == 0 {
		return ""
	}
	parts := make([]string, len(objects))
	for i, obj := range objects {
		parts[i] = fmt.Sprint(obj.GetUID(), obj.GetGeneration(), obj.GetLabels())
	}
	slices.Sort(parts)
	return naming.Hash(parts...)
}

// walkClusters matches every candidate, and resolves those whose own inputs have changed.
func (p *pass) walkClusters(t *targeting) error {
	var all []*corev1.Namespace
	mappings := p.Mappings.In(p.bundle.Namespace)
	if len(mappings) > 0 {
		all = p.Namespaces.In("")
	}
	namespaces, err := target.Namespaces(p.bundle, mappings, all)
	if err != nil {
		return err
	}
	before := t.wanted
	t.namespaces, t.wanted, t.retry = nil, make(map[string]*wanted, len(before)), false
	for _, namespace := range namespaces {
		clusters := p.Clusters.In(namespace)
		if len(clusters) > 0 || namespace == p.bundle.Namespace {
			t.namespaces = append(t.namespaces, namespace)
		}
		groups := p.Groups.In(namespace)
		groupsStamp := stamp(groups)
		for _, cluster := range clusters {
			id := cluster.Namespace + "/" + cluster.Name
			want := before[id]
			if want == nil || want.groups != groupsStamp || !sameForTargeting(want.cluster, cluster) ||
				want.seeded && (want.keyVersion != p.keyVersion(cluster) || isKeyError(want.err)) {
				want = p.resolve(t, cluster, groups)
			}
			if want != nil {
				want.cluster, want.groups = cluster, groupsStamp
				t.wanted[id], t.retry = want, t.retry || isKeyError(want.err)
			}
		}
	}
	if t.retry {
		p.again(keyRetry)
	}
	return nil
}

// resolve returns nil for a cluster that is known not to be targeted.
func (p *pass) resolve(t *targeting, cluster *fleet.Cluster, groups []*fleet.ClusterGroup) *wanted {
	outcome, err := t.resolver.Resolve(cluster, groups)
	if err == nil && !outcome.Deploy {
		return nil
	}
	want := &wanted{namespace: naming.ClusterNamespace(cluster.Namespace, cluster.Name)}
	salt := t.salt
	if want.seeded = outcome.Seeded; want.seeded {
		want.keyVersion = p.keyVersion(cluster)
		var seed target.Seed
		if outcome, seed, err = p.seeded(t, cluster, groups, outcome); salt == nil && !seed.FirstRelease && len(outcome.Random) > 0 {
			// Without a key, the digest of the values would let its readers test guesses at them.
			salt = []byte(naming.Hash("salt", seed.Text))
		}
	}
	want.partition, want.err = partitionOf(p.bundle.Spec.RolloutStrategy, cluster, groups)
	if err != nil {
		want.err = err
	}
	if want.err == nil {
		want.err = p.permit(t.rules, &outcome.Options)
	}
	if want.err == nil {
		want.revision, want.err = desired.NewRevision("", outcome.Options, salt)
	}
	if want.err == nil && t.files != nil {
		want.files = t.files.of(p.bundle, outcome.Options)
		want.revision, want.err = want.revision.With(want.files.RevisionFiles), want.files.err
	}
	return want
}

func (p *pass) permit(rules policy.Rules, options *fleet.BundleDeploymentOptions) error {
	download := p.bundle.Spec.HelmOpOptions
	if err := rules.Options(options, download != nil); err != nil {
		return err
	}
	if name := options.ServiceAccount; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		// The deployment keeps the account that it has, which can still uninstall it.
		return fault.Permanent("serviceAccount %.300q is not a name: use lower-case letters, digits, dashes and dots", name)
	}
	if download == nil {
		return nil
	}
	use := target.ChartOf(options)
	ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
	if err != nil {
		return err
	}
	if ref.Version != "" && !ref.Pinned() {
		// Left to the deployers, it could come out differently on each cluster.
		return fault.Permanent("chart %s has no exact version: a Bundle needs one, which a HelmOp finds once the repository lists a match", ref)
	}
	return rules.HelmSecret(download.SecretName)
}

func partitionOf(strategy *fleet.RolloutStrategy, cluster *fleet.Cluster, groups []*fleet.ClusterGroup) (int, error) {
	for i := 0; strategy != nil && i < len(strategy.Partitions); i++ {
		matches, err := target.Matches(strategy.Partitions[i].ClusterMatcher, cluster, groups)
		if err != nil {
			return i, fmt.Errorf("rolloutStrategy.partitions[%d]: %w", i, err)
		}
		if matches {
			return i, nil
		}
	}
	return rollout.Unlisted, nil
}

// missingGroups lists the ClusterGroups that targets name and the namespace's cache lacks.
func (p *pass) missingGroups(namespace string) (names []string) {
	for i := range p.bundle.Spec.Targets {
		if name := p.bundle.Spec.Targets[i].ClusterGroup; name != "" && p.Groups.Cached(namespace, name) == nil && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
