package web

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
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
		Groups: r.clusters.GroupNames(cluster), Pushed: cluster.Spec.KubeConfigSecret != "",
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
			if e.Text = count(group.Status.ClusterCount, "cluster"); live.IsFrozen(group) {
				e.State, e.Text = stateFrozen, e.Text+" · Frozen: "+group.Annotations[fleet.AnnotationFreeze]
			}
			body.Group = append(body.Group, e)
		}
	}
	body.Namespaces, body.Groups = choiceOf("ns", "All namespaces", namespaces), choiceOf("group", "All groups", names)
	slices.SortStableFunc(body.Rows, func(a, b clusterRow) int { return a.State.compare(b.State) })
	return page{Title: "Clusters", Section: "clusters", template: "clusters", Body: body}, nil
}
