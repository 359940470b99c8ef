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
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/lint"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

func isDrovers(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), fleet.Finalizer)
}

// ignoredLabels are those that Fleet acts on and Drover does not, with what follows from that.
var ignoredLabels = map[string]string{
	lint.LabelShardRef:                   lint.NoShards,
	"fleet.cattle.io/cluster-management": "Drover manages no agent, and deploys to this Cluster as to any other",
}

func checkLabels(f *findings, object metav1.Object) {
	for label, consequence := range ignoredLabels {
		if object.GetLabels()[label] != "" {
			f.add(&f.Differences, object, "the label %s has no effect: %s", label, consequence)
		}
	}
}

// checkBundle compares the clusters that Drover would target with those that have a deployment.
func checkBundle(f *findings, view *live.View, object metav1.Object, bundle *preview.Bundle, refusal error) {
	if refusal != nil {
		f.add(&f.Differences, object, "Drover refuses it, and leaves its releases as they are: %v", refusal)
		return
	}
	for _, err := range bundle.TryDownloads() {
		f.add(&f.Unreachable, object, "%v", err)
	}
	if isDrovers(object) {
		return
	}
	checkOptions(f, object, &bundle.Spec)
	clusters, err := bundle.Candidates()
	f.readFailed(err)
	deployments, err := view.Deployments(bundle.Namespace, bundle.Name)
	f.readFailed(err)
	affected := map[string][]string{}
	for _, cluster := range clusters {
		id := cluster.Namespace + "/" + cluster.Name
		for _, text := range changesOn(f, bundle, bundle.Decide(cluster), deployments[id] != nil) {
			affected[text] = append(affected[text], id)
		}
	}
	for _, text := range slices.Sorted(maps.Keys(affected)) {
		f.add(&f.Differences, object, "on %s: %s", console.Clusters(affected[text], bundle.Namespace, 10), text)
	}
}

func changesOn(f *findings, bundle *preview.Bundle, d preview.Decision, deployed bool) (changes []string) {
	switch {
	case d.Err != nil:
		return []string{fmt.Sprintf("Drover reports an error, and changes nothing: %v", d.Err)}
	case !d.Deploy && deployed:
		if missing := removalAwaits(bundle.Bundle, d); len(missing) > 0 {
			return []string{"no target matches, but the release stays while the targets name a ClusterGroup " +
				"that does not exist: " + strings.Join(missing, ", ")}
		}
		return []string{"no target matches any more, so Drover uninstalls the release"}
	case !d.Deploy:
		return nil
	case !deployed:
		changes = append(changes, "there is no deployment yet, so Drover installs the release")
	}
	strategy := cmp.Or(bundle.Spec.RolloutStrategy, &fleet.RolloutStrategy{})
	// A selector that cannot be read is in d.Err.
	partition, _ := desired.PartitionOf(strategy, desired.ClusterInputs{Cluster: d.Cluster, Groups: d.Groups})
	if len(strategy.Partitions) > 0 && partition == rollout.Unlisted {
		changes = append(changes, "no partition matches; Fleet never updates such a cluster, and Drover does so last")
	}
	if len(d.Cluster.Labels) == 0 && len(d.Layers) > 0 &&
		(d.Layers[len(d.Layers)-1].Rewrite || d.Layers[len(d.Layers)-1].Replace) {
		changes = append(changes, "Fleet skips templating for a Cluster without labels, and Drover does not, so the values change")
	}
	for _, c := range d.Release.Copies {
		if c.Unread != nil {
			f.readFailed(c.Unread)
		} else if c.Source == nil {
			changes = append(changes, fmt.Sprintf("the release waits: %v", c.Err))
		}
	}
	return changes
}

// removalAwaits returns the ClusterGroups for whose lack the server keeps Fleet's deployment on a cluster that
// is not targeted. For one of Fleet's, any group that a target names counts, even if it could not hold the cluster.
func removalAwaits(bundle *fleet.Bundle, d preview.Decision) []string {
	if d.Cluster.IsDrained() {
		return nil
	}
	missing, _ := target.RemovalAwaits(bundle, d.Cluster, d.Groups)
	for _, t := range bundle.Spec.Targets {
		named := func(group *fleet.ClusterGroup) bool { return group.Name == t.ClusterGroup }
		if t.ClusterGroup != "" && !slices.ContainsFunc(d.Groups, named) {
			missing = append(missing, t.ClusterGroup)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// checkOptions lists the options that mean something else to Drover.
func checkOptions(f *findings, object metav1.Object, spec *fleet.BundleSpec) {
	note := func(applies bool, format string, args ...any) {
		if applies && !isDrovers(object) {
			f.add(&f.Differences, object, format, args...)
		}
	}
	for i := range spec.Targets {
		t := &spec.Targets[i]
		name := cmp.Or(t.Name, fmt.Sprintf("target%03d", i))
		dropped := droppedByFleet(&t.BundleDeploymentOptions)
		note(len(dropped) > 0, "target %s sets %s, which Fleet drops and Drover applies", name, strings.Join(dropped, ", "))
		note(len(t.NamespaceLabels)+len(t.NamespaceAnnotations) > 0 && len(spec.Targets) > 1,
			"Fleet gives the namespaceLabels and namespaceAnnotations of target %s to every cluster, "+
				"and Drover only to those that it matches", name)
		note(len(t.DownstreamResources) > 0, "target %s lists downstreamResources, which Fleet 0.14 drops and Drover copies", name)
	}
	for _, o := range target.AllOptions(spec) {
		note(o.DeleteNamespace, "deleteNamespace deletes the namespace on the downstream cluster; "+
			"Fleet deletes the one on the management cluster")
		note(len(o.NamespaceLabels)+len(o.NamespaceAnnotations) > 0,
			"labels and annotations of the namespace that are not declared stay; Fleet deletes them")
		note(o.CorrectDrift != nil && o.CorrectDrift.Enabled,
			"correctDrift writes the drifted object alone, and adds no revision; Fleet rolls the release back")
		note(len(o.DownstreamResources) > 0, "a copy is pruned when its entry goes, "+
			"and an object that is not a copy is never overwritten; Fleet leaves the first and overwrites the second")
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

func checkHelmOpLogin(f *findings, view *live.View, op *fleet.HelmOp) {
	secret, _ := live.Get[corev1.Secret](view, op.Namespace, op.Spec.HelmSecretName)
	if !isDrovers(op) && secret != nil && secret.Data[corev1.DockerConfigJsonKey] != nil && secret.Data["username"] == nil {
		f.add(&f.Differences, op, "Drover logs in with the .dockerconfigjson of Secret %s; Fleet pulls anonymously", secret.Name)
	}
}

func checkUnsupported(f *findings, object metav1.Object) {
	for _, fault := range lint.Object(object) {
		if fault.Unsupported {
			f.add(&f.Unsupported, object, "%s", fault.Message)
		} else if fault.Copies {
			f.add(&f.Mistakes, object, "%s", fault.Message)
		}
	}
}
