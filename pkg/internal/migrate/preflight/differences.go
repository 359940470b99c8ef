package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

func ours(object metav1.Object) bool { return slices.Contains(object.GetFinalizers(), fleet.Finalizer) }

// ignoredLabels are those that Fleet acts on and Drover does not, with what follows from that.
var ignoredLabels = map[string]string{
	"fleet.cattle.io/shard-ref":          "Drover has no shards, and one server handles every object",
	"fleet.cattle.io/cluster-management": "Drover manages no agent, and deploys to this Cluster as to any other",
}

func (s *surveyor) labels(object metav1.Object) {
	for label, consequence := range ignoredLabels {
		if object.GetLabels()[label] != "" {
			s.add(&s.report.Differences, object, "the label %s has no effect: %s", label, consequence)
		}
	}
}

// bundle compares the clusters that Drover would target with those that have a deployment.
func (s *surveyor) bundle(object metav1.Object, bundle *preview.Bundle, refusal error) {
	if refusal != nil {
		s.add(&s.report.Differences, object, "Drover refuses it, and leaves its releases as they are: %v", refusal)
		return
	}
	for _, err := range bundle.TryDownloads() {
		s.add(&s.report.Unreachable, object, "%v", err)
	}
	if ours(object) {
		return
	}
	s.differences(object, &bundle.Spec)
	clusters, err := bundle.Candidates()
	s.failed(err)
	deployments, err := s.View.Deployments(bundle.Namespace, bundle.Name)
	s.failed(err)
	deployed := map[string]bool{}
	for _, bd := range deployments {
		deployed[status.ClusterID(bd)] = true
	}
	affected := map[string][]string{}
	for _, cluster := range clusters {
		id := cluster.Namespace + "/" + cluster.Name
		for _, text := range changesOn(bundle, bundle.Decide(cluster), deployed[id]) {
			affected[text] = append(affected[text], id)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(affected)) {
		s.add(&s.report.Differences, object, "on %s: %s", console.Clusters(affected[text], bundle.Namespace, 10), text)
	}
}

func changesOn(bundle *preview.Bundle, d preview.Decision, deployed bool) (changes []string) {
	switch {
	case d.Err != nil:
		return []string{fmt.Sprintf("Drover reports an error, and changes nothing: %v", d.Err)}
	case !d.Deploy && deployed:
		return []string{"no target matches any more, so Drover uninstalls the release"}
	case !d.Deploy:
		return nil
	case !deployed:
		changes = append(changes, "there is no deployment yet, so Drover installs the release")
	}
	if strategy := bundle.Spec.RolloutStrategy; strategy != nil && len(strategy.Partitions) > 0 && !slices.ContainsFunc(strategy.Partitions, func(p fleet.Partition) bool {
		matches, _ := target.Matches(p.ClusterMatcher, d.Cluster, d.Groups)
		return matches
	}) {
		changes = append(changes, "no partition matches; Fleet never updates such a cluster, and Drover does so last")
	}
	if len(d.Cluster.Labels) == 0 && len(d.Layers) > 0 && (d.Layers[len(d.Layers)-1].Rewrite || d.Layers[len(d.Layers)-1].Replace) {
		changes = append(changes, "Fleet skips templating for a Cluster without labels, and Drover does not, so the values change")
	}
	for _, c := range d.Release.Copies {
		if c.Source == nil {
			changes = append(changes, fmt.Sprintf("the release waits: %v", c.Err))
		}
	}
	return changes
}

// differences lists the options that mean something else to Drover.
func (s *surveyor) differences(object metav1.Object, spec *fleet.BundleSpec) {
	if ours(object) {
		return
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			s.add(&s.report.Differences, object, format, args...)
		}
	}
	all := []*fleet.BundleDeploymentOptions{&spec.BundleDeploymentOptions}
	for i := range spec.Targets {
		t := &spec.Targets[i]
		all = append(all, &t.BundleDeploymentOptions)
		name := cmp.Or(t.Name, fmt.Sprintf("target%03d", i))
		dropped := droppedByFleet(&t.BundleDeploymentOptions)
		note(len(dropped) > 0, "target %s sets %s, which Fleet drops and Drover applies", name, strings.Join(dropped, ", "))
		note(len(t.NamespaceLabels)+len(t.NamespaceAnnotations) > 0 && len(spec.Targets) > 1,
			"Fleet gives the namespaceLabels and namespaceAnnotations of target %s to every cluster, and Drover only to those that it matches", name)
		note(len(t.DownstreamResources) > 0, "target %s lists downstreamResources, which Fleet 0.14 drops and Drover copies", name)
	}
	for _, o := range all {
		note(o.DeleteNamespace, "deleteNamespace deletes the namespace on the downstream cluster; Fleet deletes the one on the management cluster")
		note(len(o.NamespaceLabels)+len(o.NamespaceAnnotations) > 0, "labels and annotations of the namespace that are not declared stay; Fleet deletes them")
		note(o.CorrectDrift != nil && o.CorrectDrift.Enabled, "correctDrift writes the drifted object alone, and adds no revision; Fleet rolls the release back")
		note(len(o.DownstreamResources) > 0, "a copy is pruned when its entry goes, and an object that is not a copy is never overwritten; Fleet leaves the first and overwrites the second")
	}
}

func droppedByFleet(o *fleet.BundleDeploymentOptions) (fields []string) {
	helm := cmp.Or(o.Helm, &fleet.HelmOptions{})
	for field, set := range map[string]bool{
		"createNamespace":                o.CreateNamespace != nil,
		"deleteNamespace":                o.DeleteNamespace,
		"deleteCRDResources":             o.DeleteCRDResources,
		"ignore.conditions":              o.Ignore != nil && len(o.Ignore.Conditions) > 0,
		"allowedTargetNamespaceSelector": o.AllowedTargetNamespaceSelector != nil,
		"helm.maxHistory":                helm.MaxHistory > 0,
		"helm.skipSchemaValidation":      helm.SkipSchemaValidation,
	} {
		if set {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

func (s *surveyor) helmOpLogin(op *fleet.HelmOp) {
	secret, _ := live.Get[corev1.Secret](s.View, op.Namespace, op.Spec.HelmSecretName)
	if !ours(op) && secret != nil && secret.Data[corev1.DockerConfigJsonKey] != nil && secret.Data["username"] == nil {
		s.add(&s.report.Differences, op, "Drover logs in with the .dockerconfigjson of Secret %s; Fleet pulls anonymously", secret.Name)
	}
}

func (s *surveyor) helmChart(chart *helmv1.HelmChart) {
	if preview.Ignored(chart) != "" {
		return
	}
	if owner := preview.OtherManager(chart, ""); owner != "" {
		s.add(&s.report.Differences, chart, "is managed by %q; Drover serves it only when it runs under that controller name", owner)
		return
	}
	r, err := s.RunningHelmChart(chart)
	if err != nil {
		s.add(&s.report.Differences, chart, "Drover reports an error, and leaves its release as it is: %v", err)
	} else if _, err = r.Defaults(s.View.Context()); err != nil {
		s.add(&s.report.Unreachable, chart, "%v", err)
	}
	release := helmchart.Namespace(chart) + "/" + chart.Name
	if chart.Status.ObservedGeneration > 0 {
		s.add(&s.report.Adopt, chart, "is Drover's already, with release %s", release)
		return
	}
	if err == nil {
		s.mu.Lock()
		s.helmCharts = append(s.helmCharts, chart)
		s.mu.Unlock()
	}
	s.jobEnvironment(chart)
	s.add(&s.report.Adopt, chart, "release %s, with no new revision if chart and values are the same", release)
	config, err := preview.ConfigOf(s.View, chart)
	s.failed(err)
	if config != nil {
		s.lint(config)
	}
	in := helmchart.Inputs{Chart: chart, Config: config}
	if options, err := in.Options(); err == nil && options.FailurePolicy == helmv1.FailurePolicyReinstall {
		s.add(&s.report.Differences, chart, "failurePolicy reinstall applies only while the release has never deployed; a failed upgrade leaves it running")
	}
}
