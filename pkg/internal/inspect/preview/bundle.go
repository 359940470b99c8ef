package preview

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/kinds"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Bundle is a Bundle that is ready to be targeted: values inline, versions pinned.
type Bundle struct {
	*fleet.Bundle
	// Ref is what the user wrote: the HelmOp, or else the Bundle.
	Ref kinds.Ref

	p        *Previewer
	rules    policy.Rules
	resolver *target.Resolver
	// spec has the values inline.
	spec *fleet.BundleSpec
	// selected holds the parts of files that clusters have been given.
	files    bundledir.Files
	selected map[bundledir.Selection]rendered
	// fromSecret says that the values were read from the Bundle's Secret.
	fromSecret bool
	// unresolved says why a target's chart has no version.
	unresolved map[target.ChartUse]error
}

// SourceError is a failure to ask a chart's repository.
type SourceError struct{ error }

// HelmOp returns the Bundle that the server writes for op.
func (p *Previewer) HelmOp(op *fleet.HelmOp) (*Bundle, error) {
	rules, err := p.rules(op.Namespace)
	if err != nil {
		return nil, err
	}
	allowed, err := rules.HelmOp(op)
	if err != nil {
		return nil, err
	}
	if refusals := target.Refusals(allowed); len(refusals) > 0 {
		return nil, refusals[0].Err
	}
	bundle := target.BundleOf(allowed)
	top := target.ChartOf(&bundle.Spec.BundleDeploymentOptions)
	if _, err := chartref.FleetRef(top.Repo, top.Chart, top.Version); err != nil {
		return nil, err
	}
	stored, err := live.Get[fleet.Bundle](p.Base, op.Namespace, op.Name)
	if err != nil {
		return nil, err
	}
	if stored != nil && stored.Spec.HelmOpOptions == nil {
		return nil, fmt.Errorf("a Bundle named %s exists and is not this HelmOp's: delete it, or give the HelmOp another name", op.Name)
	}
	versions, err := p.storedVersions(allowed, stored)
	if err != nil {
		return nil, err
	}
	unresolved := map[target.ChartUse]error{}
	for _, use := range target.Charts(&bundle.Spec) {
		ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version)
		if err != nil || ref.Pinned() || versions[use] != "" {
			continue
		}
		access, err := p.access(op.Namespace, bundle.Spec.HelmOpOptions)
		if err == nil {
			access.Addresses = source.ChartRule(rules.ChartRepoPatterns(), ref)
			versions[use], err = p.charts.Resolve(p.View.Context(), ref, access, indexAge)
		}
		if err == nil {
			continue
		}
		if err = (SourceError{fmt.Errorf("finding the version of %s: %w", ref, err)}); use == top {
			return nil, err
		}
		// As on the server, it holds that target's clusters and no others.
		versions[use] = cmp.Or(use.Version, "*")
		use.Version = versions[use]
		unresolved[use] = err
	}
	target.Pin(&bundle.Spec, versions)
	b, err := p.Bundle(bundle)
	if err == nil {
		b.unresolved = unresolved
	}
	return b, err
}

// storedVersions are those that the server keeps: it looks again only when the spec changes.
func (p *Previewer) storedVersions(op *fleet.HelmOp, stored *fleet.Bundle) (map[target.ChartUse]string, error) {
	versions := map[target.ChartUse]string{}
	old, err := live.Get[fleet.HelmOp](p.Base, op.Namespace, op.Name)
	if old == nil || stored == nil {
		return versions, err
	}
	rules, err := p.Before().rules(op.Namespace)
	if err != nil {
		return nil, err
	}
	generation := strconv.FormatInt(old.Generation, 10)
	if old, _ = rules.HelmOp(old); old == nil || cmp.Or(stored.Annotations[fleet.AnnotationOwnerGeneration], generation) != generation {
		return versions, nil
	}
	old.Spec.Paused = op.Spec.Paused
	wanted := &target.BundleOf(op).Spec
	if !equality.Semantic.DeepEqual(old.Spec, op.Spec) || len(wanted.Targets) != len(stored.Spec.Targets) {
		return versions, nil
	}
	last := func(spec *fleet.BundleSpec, targets int) target.ChartUse {
		uses := target.Charts(&fleet.BundleSpec{BundleDeploymentOptions: spec.BundleDeploymentOptions, Targets: spec.Targets[max(0, targets-1):targets]})
		return append([]target.ChartUse{{}}, uses...)[len(uses)]
	}
	for n := range len(wanted.Targets) + 1 {
		if pinned := last(&stored.Spec, n); source.Ref(pinned).Pinned() {
			versions[last(wanted, n)] = pinned.Version
		}
	}
	return versions, nil
}

// Bundle prepares a Bundle as it is stored, or as a build gives it.
func (p *Previewer) Bundle(bundle *fleet.Bundle) (*Bundle, error) {
	rules, err := p.rules(bundle.Namespace)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Bundle: bundle, Ref: kinds.RefOf(bundle), p: p, rules: rules.For(bundle), fromSecret: bundle.Spec.ValuesHash != ""}
	if bundle.Labels[fleet.LabelHelmOp] == bundle.Name {
		b.Ref.Kind = "HelmOp"
	}
	if bundle.Spec.HelmOpOptions == nil && bundle.Spec.ContentsID != "" {
		return nil, errors.New("its content is in an OCI registry (contentsId), which is unsupported")
	}
	spec := &bundle.Spec
	var packed []byte
	if b.fromSecret {
		secret, err := live.Get[corev1.Secret](p.View, bundle.Namespace, bundle.Name)
		if err == nil {
			_, err = desired.BundleSalt(bundle, secret)
		}
		if err == nil {
			spec, err = target.WithValues(spec, secret.Data)
		}
		if err != nil {
			return nil, err
		}
		packed = secret.Data[fleet.KeySecretFiles]
	}
	if bundle.Spec.HelmOpOptions == nil {
		if b.files, err = bundledir.Open(spec.Resources, packed); err != nil {
			return nil, err
		}
	}
	b.spec, b.resolver, b.selected = spec, target.NewResolver(spec), map[bundledir.Selection]rendered{}
	return b, nil
}

// Reach downloads each chart that the Bundle's deployers would, and returns the failures.
func (b *Bundle) Reach() (failures []error) {
	if b.Spec.HelmOpOptions == nil {
		return nil
	}
	access, err := b.p.access(b.Namespace, b.Spec.HelmOpOptions)
	if err != nil {
		return []error{err}
	}
	for _, use := range target.Charts(&b.Spec) {
		access.Addresses = source.ChartRule(b.rules.ChartRepoPatterns(), source.Ref(use))
		if _, err := b.p.charts.Load(b.p.View.Context(), source.Ref(use), access); err != nil {
			failures = append(failures, err)
		}
	}
	return failures
}

// Candidates returns the Clusters that the Bundle may target.
func (b *Bundle) Candidates() ([]*fleet.Cluster, error) {
	mappings, err := live.List[fleet.BundleNamespaceMapping](b.p.View, b.Namespace)
	var all []*corev1.Namespace
	if len(mappings) > 0 {
		all, err = live.List[corev1.Namespace](b.p.View, "")
	}
	if err != nil {
		return nil, err
	}
	namespaces, err := target.Namespaces(b.Bundle, mappings, all)
	if err != nil {
		return nil, err
	}
	// The Bundle's own namespace comes first, so that a bare name means a Cluster there.
	namespaces = append([]string{b.Namespace}, slices.DeleteFunc(namespaces, func(n string) bool { return n == b.Namespace })...)
	var candidates []*fleet.Cluster
	for _, namespace := range namespaces {
		clusters, err := live.List[fleet.Cluster](b.p.View, namespace)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, slices.DeleteFunc(clusters, func(c *fleet.Cluster) bool { return c.DeletionTimestamp != nil })...)
	}
	return candidates, nil
}

// Decision is what a Bundle means for one cluster.
type Decision struct {
	target.Outcome
	Cluster *fleet.Cluster
	Groups  []*fleet.ClusterGroup
	// Release is nil unless the cluster is targeted, and Err is nil.
	Release *Release
	// Err is why the server would leave the cluster as it is.
	Err error

	unknown []string
}

// Decide decides for one cluster.
func (b *Bundle) Decide(cluster *fleet.Cluster) Decision {
	d := Decision{Cluster: cluster}
	if d.Groups, d.Err = live.List[fleet.ClusterGroup](b.p.View, cluster.Namespace); d.Err == nil {
		b.resolve(b.resolver, &d)
	}
	b.finish(&d)
	return d
}

// TopLevel is Decide without any target.
func (b *Bundle) TopLevel(cluster *fleet.Cluster) Decision {
	d := Decision{Cluster: cluster}
	b.resolve(target.TopLevel(b.spec, cluster), &d)
	b.finish(&d)
	return d
}

func (b *Bundle) finish(d *Decision) {
	if b.fromSecret {
		d.Layers = slices.Clone(d.Layers)
		for i := range d.Layers {
			d.Layers[i].Secret = true
		}
	}
	if d.Err != nil || !d.Deploy {
		return
	}
	if d.Err = b.rules.Options(&d.Options, b.Spec.HelmOpOptions != nil); d.Err != nil {
		return
	}
	use := target.ChartOf(&d.Options)
	if ref, err := chartref.FleetRef(use.Repo, use.Chart, use.Version); b.Spec.HelmOpOptions != nil && err == nil && ref.Version != "" && !ref.Pinned() {
		d.Err = cmp.Or(b.unresolved[use], fmt.Errorf("chart %s has no exact version, which a Bundle needs", ref))
		return
	}
	var files rendered
	if b.Spec.HelmOpOptions == nil {
		if files = b.filesFor(d.Options); files.err != nil {
			d.Err = files.err
			return
		}
	}
	d.Release, d.Err = b.p.fleetRelease(deployed{
		namespace: b.Namespace, bundle: b.Name, deployment: b.deploymentName(d.Cluster), meta: b.ObjectMeta, inbox: d.Cluster.Status.Namespace,
		options: d.Options, layers: d.Layers, download: b.Spec.HelmOpOptions, content: files.digest, unknown: d.unknown,
		resources: func() ([]fleet.BundleResource, error) { return files.resources, nil },
	})
}

// deploymentName is the name that the server has given, or would give, the Bundle's deployment on a cluster.
func (b *Bundle) deploymentName(cluster *fleet.Cluster) string {
	// Rendering needs no right to read deployments, and the plain name is the usual one.
	namesakes, _ := live.List[fleet.BundleDeployment](b.p.Base, "", fleet.LabelBundleName, b.Name)
	name, namespace := b.Name, naming.ClusterNamespace(cluster.Namespace, cluster.Name)
	for _, bd := range namesakes {
		switch {
		case bd.Namespace != namespace:
		case bd.Labels[fleet.LabelBundleNamespace] == b.Namespace:
			return bd.Name
		case bd.Name == b.Name:
			name = naming.SecondDeployment(b.Namespace, b.Name)
		}
	}
	return name
}

// Why says why a cluster is not targeted.
func (d Decision) Why() []string {
	var reasons []string
	for _, step := range d.Steps {
		switch {
		case !step.Matched():
			reasons = append(reasons, fmt.Sprintf("%s: %s", step, step.Why(d.Cluster, d.Groups)))
		case step.DoNotDeploy:
			return []string{fmt.Sprintf("%s matches, and has doNotDeploy", step)}
		}
	}
	if len(reasons) == 0 {
		return []string{"there are no targets"}
	}
	return reasons
}
