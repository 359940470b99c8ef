package web

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

type clusterDetails struct {
	clusterRow
	Connection state
	Buttons    buttons
	Notices    []entry
	Labels     []string
	Schedules  []*fleet.Schedule
	Freezes    []entry
	// Releases are those that the search finds, of Counted.
	Releases []installedRow
	Counted  int
	Events   answer[[]*corev1.Event]
}

type installedRow struct {
	Release link
	State   state
	Version string
	Behind  bool
	Message string
}

func clusterPage(r request) (page, error) {
	object, err := r.named(live.KindFor[fleet.Cluster]())
	if err != nil {
		return page{}, err
	}
	cluster := object.(*fleet.Cluster)
	report, err := inventory.ReadCluster(r.view, cluster)
	if err != nil {
		return page{}, err
	}
	body := clusterDetails{
		clusterRow: r.clusterRow(cluster), Counted: len(report.Releases), Events: r.eventsOf(cluster),
	}
	body.Buttons = buttons{r.button(syncNow, body.Ref)}
	if !cluster.Spec.Paused {
		body.Buttons = append(body.Buttons, r.button(pause, body.Ref))
	}
	if cluster.Spec.Paused || cluster.IsDrained() {
		body.Buttons = append(body.Buttons, r.button(resume, body.Ref))
	}
	body.Buttons = append(body.Buttons, r.freezeButton(cluster))
	body.Connection, _ = connection(cluster)
	body.Notices = clusterNotices(cluster)
	for _, key := range slices.Sorted(maps.Keys(cluster.Labels)) {
		body.Labels = append(body.Labels, key+"="+cluster.Labels[key])
	}
	body.addHolds(r, cluster)
	body.addReleases(r, cluster, report.Releases)
	return page{Title: cluster.Name, Section: "clusters", template: "cluster", Body: body}, nil
}

// clusterTones are those of a Cluster's conditions. Any other is a warning.
var clusterTones = map[string]tone{
	fleet.ConditionReachable: toneAway, fleet.ConditionHeld: toneAway, fleet.ConditionProcessed: toneBad,
	fleet.ConditionFrozen: toneFrozen, fleet.ConditionOffSchedule: toneHeld, fleet.ConditionDrained: toneHeld,
}

func clusterNotices(cluster *fleet.Cluster) (list []entry) {
	// These only repeat another condition, or the releases' trouble.
	repeating := []string{fleet.ConditionReady, fleet.ConditionImported, fleet.ConditionReconciled}
	for _, c := range cluster.Status.Conditions {
		if c.Message != "" && !slices.Contains(repeating, c.Type) {
			shade := cmp.Or(clusterTones[c.Type], toneWarn)
			list = append(list, entry{State: state{Tone: shade}, Text: sentence(c.Message)})
		}
	}
	return list
}

func (d *clusterDetails) addHolds(r request, cluster *fleet.Cluster) {
	groups := r.clusters.GroupsIn(cluster.Namespace)
	// What the user may not list is still told by the Cluster's own status.
	schedules, _ := live.List[fleet.Schedule](r.view, cluster.Namespace)
	for _, schedule := range schedules {
		if covers, _ := hold.Covers(schedule, cluster, groups); covers {
			d.Schedules = append(d.Schedules, schedule)
		}
	}
	if live.IsFrozen(cluster) {
		d.Freezes = append(d.Freezes, entry{Ref: d.Ref, Text: cluster.Annotations[fleet.AnnotationFreeze]})
	}
	for _, group := range groups {
		if live.IsFrozen(group) && slices.Contains(d.Groups, group.Name) {
			reason := group.Annotations[fleet.AnnotationFreeze]
			d.Freezes = append(d.Freezes, entry{Ref: live.RefOf(group), Text: reason})
		}
	}
}

func (d *clusterDetails) addReleases(r request, cluster *fleet.Cluster, releases []inventory.Installed) {
	// A status has room for a few causes. Whoever may read the deployments sees each.
	described := map[live.Ref]status.Deployment{}
	if cluster.Status.Namespace != "" {
		deployments, _ := live.List[fleet.BundleDeployment](r.view, cluster.Status.Namespace)
		for _, bd := range deployments {
			namespace, name := bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName]
			described[live.Ref{Kind: "Bundle", Namespace: namespace, Name: name}] = status.Of(bd, cluster)
		}
	}
	search := r.search()
	for _, installed := range releases {
		row := installedRow{
			Release: linkTo(installed.Bundle), State: stateUnknown,
			Version: versionText(installed.Running), Behind: installed.Behind,
		}
		if installed.Owner.Kind == "HelmOp" {
			row.Release = linkTo(installed.Owner)
		}
		bundle, _ := live.Get[fleet.Bundle](r.view, installed.Bundle.Namespace, installed.Bundle.Name)
		if bundle != nil {
			group := fleet.RunningGroup{Running: installed.Running, State: installed.State}
			row.State = onCluster(runningState(bundle, group, r.clusters), cluster)
			if freeze := bundle.Status.Waits.Freeze; freeze != nil {
				d.Freezes = append(d.Freezes, entry{Ref: installed.Owner, Text: freeze.Message})
			}
		}
		if row.State != stateUnreachable {
			row.Message = cmp.Or(installed.Message, described[installed.Bundle].Cause())
		}
		if search.matches(row.State, row.Behind, row.Release.Name, row.Version) {
			d.Releases = append(d.Releases, row)
		}
	}
	d.Freezes = slices.CompactFunc(d.Freezes, func(a, b entry) bool { return a.Ref == b.Ref && a.Text == b.Text })
	slices.SortStableFunc(d.Releases, func(a, b installedRow) int { return a.State.compare(b.State) })
}
