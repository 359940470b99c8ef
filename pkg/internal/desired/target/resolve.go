// Package target decides which clusters a Bundle goes to, and with which options.
//
// It is pure, so the command line predicts with the code that the server runs.
package target

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Outcome is what a Bundle means for one cluster.
type Outcome struct {
	Deploy bool
	// Options are merged and templated. Helm.Values holds every value but those of
	// valuesFrom, and Helm.ValuesFiles and Helm.TemplateValues are empty.
	Options fleet.BundleDeploymentOptions
	// Steps are the entries that were tried, in order.
	Steps []Step
	// Applied are the steps whose options were merged, lowest first.
	Applied []Step
	// Layers flatten to Helm.Values. Outcomes share them: do not write to them.
	Layers []values.Layer
	// Seeded says that a template called a random or time function. Resolve's values
	// are then only a trial, and ResolveWith gives those that the cluster gets.
	Seeded bool
	// Random are the values that depend on the seed. Only a secret layer has them.
	Random values.Tree
	// Dropped says that a rollback targets the cluster, and the present spec no longer does.
	Dropped bool
}

// Resolve is Resolver.Resolve for a single cluster.
func Resolve(spec *fleet.BundleSpec, c *fleet.Cluster, groups []*fleet.ClusterGroup) (Outcome, error) {
	return NewResolver(spec).Resolve(c, groups)
}

// AllOptions returns the options of the top level, and then those of each target.
func AllOptions(spec *fleet.BundleSpec) []*fleet.BundleDeploymentOptions {
	all := []*fleet.BundleDeploymentOptions{&spec.BundleDeploymentOptions}
	for i := range spec.Targets {
		all = append(all, &spec.Targets[i].BundleDeploymentOptions)
	}
	return all
}

// KeepsResources reports whether spec asks for keepResources on a cluster, which it need not target.
func KeepsResources(spec *fleet.BundleSpec, c *fleet.Cluster, groups []*fleet.ClusterGroup) bool {
	keeps := func(t fleet.BundleTarget) bool { return t.KeepResources }
	if spec.KeepResources || !slices.ContainsFunc(spec.Targets, keeps) {
		return spec.KeepResources
	}
	walk := chooser{spec: spec, cluster: c, groups: groups}
	applied, err := walk.applied()
	// Where a broken selector leaves the targets unknown, keeping is the side that loses nothing.
	return err != nil || slices.ContainsFunc(applied, func(step Step) bool { return keeps(spec.Targets[step.Index]) })
}

// Resolver decides for many clusters, and merges each combination of targets
// once. It is not safe for concurrent use, and spec must not change under it.
type Resolver struct {
	spec   *fleet.BundleSpec
	merged map[string]*merged
	// otherwise, if set, decides for the clusters that spec does not target.
	otherwise *Resolver
}

// merged is the part of an Outcome that is the same for every cluster to which
// the same targets apply.
type merged struct {
	options   fleet.BundleDeploymentOptions
	layers    []values.Layer
	tree      values.Tree
	templates map[string]string
	// Without these and without templates, the values are final already.
	hasLabels, templated bool
	err                  error
}

func NewResolver(spec *fleet.BundleSpec) *Resolver {
	return &Resolver{spec: spec, merged: map[string]*merged{}}
}

// Resolve decides for one cluster. groups are the ClusterGroups of its namespace.
//
// After an error the cluster must be left as it is. Deploy is then true if the
// cluster is targeted and its values failed, and false if a broken selector
// leaves that unknown.
func (r *Resolver) Resolve(c *fleet.Cluster, groups []*fleet.ClusterGroup) (Outcome, error) {
	return r.resolve(c, groups, TrialSeed(c, ""))
}

// ResolveWith is Resolve with the seed of the cluster's release.
func (r *Resolver) ResolveWith(c *fleet.Cluster, groups []*fleet.ClusterGroup, seed Seed) (Outcome, error) {
	out, err := r.resolve(c, groups, seed)
	if err != nil || !out.Seeded {
		return out, err
	}
	// What is random shows in what another seed changes. Should that one fail, everything counts as random.
	trial, _ := r.resolve(c, groups, Seed{Now: seed.Now})
	out.Random = values.Changes(values.Flatten(trial.Layers), values.Flatten(out.Layers))
	for i, layer := range out.Layers {
		if layer.Rewrite || layer.Replace {
			out.Layers[i].Values = values.Blank(layer.Values, out.Random)
		}
	}
	out.Layers = append(out.Layers, values.Layer{Name: randomLayer, Values: out.Random, Secret: true})
	return out, nil
}

func (r *Resolver) resolve(c *fleet.Cluster, groups []*fleet.ClusterGroup, seed Seed) (Outcome, error) {
	if c.IsDrained() {
		return Outcome{Steps: []Step{{Role: RoleRestriction, Name: fleet.AnnotationDrain, result: drained}}}, nil
	}
	walk := chooser{spec: r.spec, cluster: c, groups: groups}
	applied, err := walk.applied()
	out := Outcome{Deploy: len(applied) > 0, Steps: walk.steps, Applied: applied}
	if !out.Deploy && err == nil && r.otherwise != nil {
		return r.otherwise.resolve(c, groups, seed)
	}
	if !out.Deploy {
		return out, err
	}
	if r.otherwise != nil {
		present, err := (&chooser{spec: r.otherwise.spec, cluster: c, groups: groups}).applied()
		out.Dropped = err == nil && len(present) == 0
	}
	var key []byte
	for _, step := range applied {
		key = append(strconv.AppendInt(key, int64(step.Index), 10), ',')
	}
	m := r.merged[string(key)]
	if m == nil {
		m = &merged{}
		m.err = m.fill(r.spec, applied)
		r.merged[string(key)] = m
	}
	out.Options, out.Layers, err = *m.options.DeepCopy(), slices.Clip(m.layers), m.err
	if err == nil && (m.hasLabels || m.templated || len(m.templates) > 0) {
		err = m.template(&out, c, seed)
	}
	if err == nil {
		err = resolveCopies(out.Options.DownstreamResources, c)
	}
	if err != nil {
		return out, fault.Permanent("%w", err)
	}
	return out, nil
}

// TopLevel returns a Resolver that gives a cluster the options outside any target.
func TopLevel(spec *fleet.BundleSpec, c *fleet.Cluster) *Resolver {
	return NewResolver(&fleet.BundleSpec{
		BundleDeploymentOptions: spec.BundleDeploymentOptions,
		Targets:                 []fleet.BundleTarget{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: c.Name}}},
	})
}

func (m *merged) fill(spec *fleet.BundleSpec, applied []Step) error {
	top, err := m.takeValues("helm.values", spec.BundleDeploymentOptions)
	if err != nil {
		return err
	}
	m.options = *top.DeepCopy()
	refusals := CheckPatchesAndRules("", top.Patches, top.Readiness)
	for _, step := range applied {
		over, err := m.takeValues(step.String(), spec.Targets[step.Index].BundleDeploymentOptions)
		if err != nil {
			return err
		}
		if m.options, err = Merge(m.options, over); err != nil {
			return err
		}
		refusals = append(refusals, CheckPatchesAndRules(step.String()+": ", over.Patches, over.Readiness)...)
	}
	if err := FirstRefusal(refusals); err != nil {
		return err
	}
	if err := patch.CheckLimits(m.options.Patches); err != nil {
		return fmt.Errorf("patches, with those of the targets: %w", err)
	}
	helm := m.options.Helm
	if helm == nil {
		return nil
	}
	if !helm.DisablePreProcess {
		m.templates = helm.TemplateValues
	}
	helm.ValuesFiles, helm.TemplateValues, helm.TimeoutSeconds = nil, nil, max(helm.TimeoutSeconds, 0)
	m.tree = values.Flatten(m.layers)
	if helm.Values, err = values.ToJSON(m.tree); err != nil {
		return err
	}
	m.templated = !helm.DisablePreProcess && values.Templated(m.tree)
	m.hasLabels = helm.Values != nil && bytes.Contains(helm.Values.Raw, []byte(values.LabelPrefix))
	return nil
}

// takeValues moves the values of options into a layer.
func (m *merged) takeValues(name string, options fleet.BundleDeploymentOptions) (fleet.BundleDeploymentOptions, error) {
	if options.Helm == nil || options.Helm.Values == nil {
		return options, nil
	}
	tree, err := values.Parse(name, options.Helm.Values.Raw)
	if err != nil {
		return options, err
	}
	m.layers = append(m.layers, values.Layer{Name: name, Values: tree})
	helm := *options.Helm
	helm.Values = nil
	options.Helm = &helm
	return options, nil
}

func (m *merged) template(out *Outcome, c *fleet.Cluster, seed Seed) error {
	helm := out.Options.Helm
	cluster, err := templateInputs(c)
	if err != nil {
		return err
	}
	cluster.Seed, cluster.Now, cluster.OneSequence, cluster.Seeded = seed.Text, seed.Now, seed.FirstRelease, &out.Seeded
	tree := m.tree
	if m.hasLabels {
		tree = values.Copy(tree)
		values.SubstituteLabels(tree, cluster.Labels)
	}
	if m.templated {
		if tree, err = values.Template(tree, cluster); err != nil {
			return err
		}
	}
	if m.hasLabels || m.templated {
		out.Layers = append(out.Layers, values.Layer{Name: "templating", Values: tree, Rewrite: true})
	}
	if len(m.templates) > 0 {
		rendered, err := values.TemplateValues(m.templates, cluster)
		if err != nil {
			return err
		}
		out.Layers = append(out.Layers, values.Layer{Name: "helm.templateValues", Values: rendered, Replace: true})
		tree = values.Flatten(out.Layers)
	}
	helm.Values, err = values.ToJSON(tree)
	return err
}

// templateInputs returns what a template knows of a cluster, apart from the seed.
func templateInputs(c *fleet.Cluster) (cluster values.Cluster, err error) {
	cluster = values.Cluster{
		Name: c.Name, Namespace: c.Namespace,
		Labels: visible(c.Labels, "fleet.cattle.io/", "management.cattle.io/"), Annotations: visible(c.Annotations),
	}
	if c.Spec.TemplateValues != nil {
		cluster.Values, err = values.Parse("the Cluster's templateValues", c.Spec.TemplateValues.Raw)
	}
	return cluster, err
}

var hiddenFromTemplates = []string{
	fleet.AnnotationRandomKey, fleet.AnnotationSync, fleet.AnnotationDrain, fleet.AnnotationFreeze,
}

// visible drops the keys that tools write for themselves. They change often, and
// each change would reach a template that ranges over the map.
func visible(in map[string]string, keepPrefixes ...string) map[string]string {
	out := make(map[string]string, len(in))
	for key, value := range in {
		internal := strings.Contains(key, "cattle.io/") || strings.HasPrefix(key, "kubectl.kubernetes.io/") ||
			slices.Contains(hiddenFromTemplates, key)
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		if !internal || slices.ContainsFunc(keepPrefixes, hasPrefix) {
			out[key] = value
		}
	}
	return out
}
