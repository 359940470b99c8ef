package action

import (
	"fmt"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Drain has everything uninstalled from a cluster. Its details list the releases, dependants first.
func Drain(view *live.View, cluster *fleet.Cluster) (*Action, error) {
	bundles, err := inventory.ReadBundles(view, cluster)
	if err != nil {
		return nil, err
	}
	groups, err := live.List[fleet.ClusterGroup](view, cluster.Namespace)
	if err != nil {
		return nil, err
	}
	bundleOf, deployments := map[live.Ref]*fleet.Bundle{}, map[live.Ref]*fleet.BundleDeployment{}
	for _, b := range bundles {
		bundleOf[live.RefOf(b)], deployments[live.RefOf(b)] = b, desired.Outline(b, cluster)
	}
	report := inventory.ClusterOf(cluster, bundles)

	a := newAction("drain", "DrainRequested", cluster)
	for _, release := range dependantsFirst(report.Releases, deployments) {
		detail := release.Bundle.String()
		if b := bundleOf[release.Bundle]; b != nil {
			detail += ", running " + inventory.Describe(release.Running)
			if target.KeepsResources(&b.Spec, cluster, groups) {
				detail += "; its objects stay, since it has keepResources"
			}
			if live.IsFrozen(b) {
				detail += "; it is frozen, and stays until that ends"
			}
		}
		a.Details = append(a.Details, detail)
	}
	for _, mark := range report.Marks {
		if mark != status.MarkDrained && mark != status.MarkPaused {
			a.Warnings = append(a.Warnings, fmt.Sprintf("the cluster is %s, so the removals wait until that ends", mark))
		}
	}
	releases := console.Count(len(a.Details), "release")
	a.Summary = fmt.Sprintf(`Uninstall %s from %s, which then gets nothing until "drover resume".`, releases, a.Object)
	if a.Result = "drained already, with " + releases + " left"; !cluster.IsDrained() {
		a.annotate(fleet.AnnotationDrain, time.Now().UTC().Format(time.RFC3339))
		a.Result = fmt.Sprintf("draining %s; its condition %s says when all are gone", releases, fleet.ConditionDrained)
	}
	return a, nil
}

// dependantsFirst puts each release after those that depend on it. Within a cycle the order is arbitrary.
func dependantsFirst(
	releases []inventory.Installed, deployments map[live.Ref]*fleet.BundleDeployment,
) (sorted []inventory.Installed) {
	visited := map[live.Ref]bool{}
	var visit func(inventory.Installed)
	visit = func(release inventory.Installed) {
		if visited[release.Bundle] {
			return
		}
		visited[release.Bundle] = true
		for _, other := range releases {
			dependant, bd := deployments[other.Bundle], deployments[release.Bundle]
			if dependant != nil && bd != nil && target.DependsOn(dependant, bd) {
				visit(other)
			}
		}
		sorted = append(sorted, release)
	}
	for _, release := range releases {
		visit(release)
	}
	return sorted
}
