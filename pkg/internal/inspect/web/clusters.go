package web

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// clusterRow is a Cluster, as every view describes it.
type clusterRow struct {
	live.Ref
	// DisplayName is Rancher's, or empty.
	DisplayName string
	State       state
	Holds       []state
	Tally       tally
	Groups      []string
	Pushed      bool
	Status      *fleet.ClusterStatus
}

// connection says whether anything can be deployed to a cluster, and why not.
func connection(cluster *fleet.Cluster) (_ state, why string) {
	processed := status.Find(cluster.Status.Conditions, fleet.ConditionProcessed)
	switch {
	case cluster.Unreachable() != "":
		return stateUnreachable, cluster.Unreachable()
	case cluster.Held() != "":
		return stateHeld, cluster.Held()
	case processed != nil && processed.Reason == fleet.ReasonError:
		return stateFailed, processed.Message
	case cluster.Status.Agent.LastSeen == nil:
		return state{toneIdle, "Not seen yet"}, ""
	}
	return state{toneOK, "Connected"}, ""
}

func (r request) clusterRow(cluster *fleet.Cluster) clusterRow {
	ready := status.Find(cluster.Status.Conditions, fleet.ConditionReady)
	row := clusterRow{
		Ref: live.RefOf(cluster), DisplayName: cluster.Labels[fleet.LabelDisplayName], Status: &cluster.Status,
		Tally:  tallyOf(cluster.Status.Summary, ready != nil && ready.Reason == fleet.ReasonError),
		Groups: r.clusters.groupNames(cluster), Pushed: cluster.Spec.KubeConfigSecret != "",
	}
	if row.State, _ = connection(cluster); row.State.Tone == toneOK && len(row.Tally) > 0 {
		row.State = row.Tally.worst()
	} else if row.State == stateUnreachable {
		row.Tally = nil
		row.Tally.add(row.State, cluster.Status.Summary.DesiredReady)
	}
	if hold := cluster.Status.Hold; hold != nil {
		row.Holds = append(row.Holds, holdState(hold.Reason))
	}
	if cluster.Spec.Paused {
		row.Holds = append(row.Holds, statePaused)
	}
	if cluster.IsDrained() {
		row.Holds = append(row.Holds, state{toneHeld, "Drained"})
	}
	return row
}

// clusterList leads to the page of each cluster.
type clusterList struct {
	Counted            int
	Namespaces, Groups choice
	Rows               []clusterRow
	// Group is about the ClusterGroup that is chosen, if there is one of that name.
	Group []entry
}

func clustersPage(r request) (page, error) {
	clusters, err := live.List[fleet.Cluster](r.view, r.Namespace)
	if err != nil {
		return page{}, err
	}
	body, search := clusterList{Counted: len(clusters)}, r.search()
	var namespaces, names []string
	for _, cluster := range clusters {
		row := r.clusterRow(cluster)
		namespaces = append(namespaces, row.Namespace)
		texts := append([]string{row.Name, row.DisplayName, labels.Set(cluster.Labels).String()}, row.Groups...)
		found := func(s state) bool { return search.matches(s, row.Tally.Done() < row.Tally.Total(), texts...) }
		if cmp.Or(r.query("ns"), row.Namespace) == row.Namespace &&
			(r.query("group") == "" || slices.Contains(row.Groups, r.query("group"))) &&
			(found(row.State) || slices.ContainsFunc(row.Holds, found)) {
			body.Rows = append(body.Rows, row)
		}
	}
	// Without the right to list them, there is only no filter by group.
	groups, _ := live.List[fleet.ClusterGroup](r.view, r.Namespace)
	for _, group := range groups {
		names = append(names, group.Name)
		if group.Name == r.query("group") && cmp.Or(r.query("ns"), group.Namespace) == group.Namespace {
			e := entry{Ref: live.RefOf(group), Buttons: buttons{r.freezeButton(group)}, State: state{Tone: toneIdle}}
			if e.Text = count(group.Status.ClusterCount, "cluster"); isFrozen(group) {
				e.State, e.Text = stateFrozen, e.Text+" · Frozen: "+group.Annotations[fleet.AnnotationFreeze]
			}
			body.Group = append(body.Group, e)
		}
	}
	body.Namespaces, body.Groups = choiceOf("ns", "All namespaces", namespaces), choiceOf("group", "All groups", names)
	slices.SortStableFunc(body.Rows, func(a, b clusterRow) int { return a.State.compare(b.State) })
	return page{Title: "Clusters", Section: "clusters", template: "clusters", Body: body}, nil
}

// clusterDetails is the page of one cluster.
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
	body := clusterDetails{clusterRow: r.clusterRow(cluster), Counted: len(report.Releases), Events: r.eventsOf(cluster)}
	body.Buttons = buttons{r.button(syncNow, body.Ref)}
	if !cluster.Spec.Paused {
		body.Buttons = append(body.Buttons, r.button(pause, body.Ref))
	}
	if cluster.Spec.Paused || cluster.IsDrained() {
		body.Buttons = append(body.Buttons, r.button(resume, body.Ref))
	}
	body.Buttons = append(body.Buttons, r.freezeButton(cluster))
	var why string
	body.Connection, why = connection(cluster)
	for _, note := range report.Notes {
		e := entry{State: state{Tone: toneWarn}, Text: sentence(note)}
		if note == why {
			e.State = body.Connection
		} else if len(body.Holds) > 0 {
			e.State = body.Holds[0]
		}
		body.Notices = append(body.Notices, e)
	}
	for _, key := range slices.Sorted(maps.Keys(cluster.Labels)) {
		body.Labels = append(body.Labels, key+"="+cluster.Labels[key])
	}
	body.addHolds(r, cluster)
	body.addReleases(r, cluster, report.Releases)
	return page{Title: cluster.Name, Section: "clusters", template: "cluster", Body: body}, nil
}

func (d *clusterDetails) addHolds(r request, cluster *fleet.Cluster) {
	groups := r.clusters.groupsIn(cluster.Namespace)
	// What the user may not list is still told by the Cluster's own status.
	schedules, _ := live.List[fleet.Schedule](r.view, cluster.Namespace)
	for _, schedule := range schedules {
		if slices.ContainsFunc(schedule.Spec.Targets.Clusters, func(selection fleet.Selection) bool {
			matches, _ := target.Matches(selection.ClusterMatcher, cluster, groups)
			return matches
		}) {
			d.Schedules = append(d.Schedules, schedule)
		}
	}
	if isFrozen(cluster) {
		d.Freezes = append(d.Freezes, entry{Ref: d.Ref, Text: cluster.Annotations[fleet.AnnotationFreeze]})
	}
	for _, group := range groups {
		if isFrozen(group) && slices.Contains(d.Groups, group.Name) {
			d.Freezes = append(d.Freezes, entry{Ref: live.RefOf(group), Text: group.Annotations[fleet.AnnotationFreeze]})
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
		if bundle, _ := live.Get[fleet.Bundle](r.view, installed.Bundle.Namespace, installed.Bundle.Name); bundle != nil {
			group := fleet.RunningGroup{Running: installed.Running, State: installed.State}
			row.State = onCluster(runningState(bundle, group, r.clusters), cluster)
			if freeze := bundle.Status.Waits.Freeze; freeze != nil {
				d.Freezes = append(d.Freezes, entry{Ref: installed.Owner, Text: freeze.Message})
			}
		}
		if seen := described[installed.Bundle]; row.State != stateUnreachable {
			row.Message = cmp.Or(installed.Message, seen.Message, status.ObjectsMessage(seen.Modified, seen.NonReady))
		}
		if search.matches(row.State, row.Behind, row.Release.Name, row.Version) {
			d.Releases = append(d.Releases, row)
		}
	}
	d.Freezes = slices.CompactFunc(d.Freezes, func(a, b entry) bool { return a.Ref == b.Ref && a.Text == b.Text })
	slices.SortStableFunc(d.Releases, func(a, b installedRow) int { return a.State.compare(b.State) })
}
