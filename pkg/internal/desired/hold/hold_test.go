package hold

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

var noon = time.Date(2027, time.January, 5, 12, 0, 0, 0, time.UTC)

func schedule(name, hour string, matcher fleet.ClusterMatcher) *fleet.Schedule {
	return &fleet.Schedule{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}, Spec: fleet.ScheduleSpec{
		Schedule: "0 0 " + hour + " * * ?", Duration: "2h", Location: "UTC",
		Targets: fleet.ScheduleTargets{Clusters: []fleet.Selection{{ClusterMatcher: matcher}}},
	}}
}

func TestWhatHoldsACluster(t *testing.T) {
	ours, other := fleet.ClusterMatcher{ClusterName: "one"}, fleet.ClusterMatcher{ClusterName: "two"}
	unreadable := fleet.ClusterMatcher{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"a b": "c"}}}
	frozen := &fleet.ClusterGroup{Spec: fleet.ClusterGroupSpec{Selector: &metav1.LabelSelector{}}}
	frozen.Namespace, frozen.Name, frozen.Annotations = "ns", "all", map[string]string{fleet.AnnotationFreeze: ""}
	for name, c := range map[string]struct {
		schedules []*fleet.Schedule
		groups    []*fleet.ClusterGroup
		by        string
		recheck   time.Duration
	}{
		"another's Schedule": {schedules: []*fleet.Schedule{schedule("a", "20", other)}},
		"the next to open": {
			schedules: []*fleet.Schedule{schedule("a", "20", ours), schedule("b", "15", ours),
				schedule("c", "x", ours)},
			by: "Schedule ns/b", recheck: 3 * time.Hour,
		},
		"any open window": {
			schedules: []*fleet.Schedule{schedule("a", "10", ours), schedule("b", "11", ours),
				schedule("c", "x", ours)},
			recheck: time.Hour,
		},
		"an invalid Schedule":    {schedules: []*fleet.Schedule{schedule("a", "x", ours)}, by: "Schedule ns/a"},
		"an unreadable selector": {schedules: []*fleet.Schedule{schedule("a", "11", unreadable)}, by: "Schedule ns/a"},
		"a freeze in a window": {
			schedules: []*fleet.Schedule{schedule("a", "11", ours)}, groups: []*fleet.ClusterGroup{frozen},
			by: "ClusterGroup ns/all", recheck: time.Hour,
		},
	} {
		cluster := &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "one"}}
		got := Workspace{Groups: c.groups, Schedules: c.schedules}.Of(cluster, noon)
		var by string
		if got.Hold != nil {
			by = got.Hold.By
		}
		if recheck := max(0, got.Recheck.Sub(noon)); by != c.by || recheck != c.recheck {
			t.Errorf("%s: held by %q with a recheck in %s, want %q and %s", name, by, recheck, c.by, c.recheck)
		}
	}
}

func TestAWindowClosesWithoutTheServer(t *testing.T) {
	cluster := &fleet.Cluster{Status: fleet.ClusterStatus{Scheduled: true, ActiveSchedule: true,
		WindowCloses: Time(noon)}}
	if before, after := Reported(cluster, noon.Add(-time.Second)), Reported(cluster, noon); before != nil ||
		after == nil {
		t.Errorf("the hold is %v before the window closes, and %v then", before, after)
	}
}

func TestAnOldAgentStandsByDuringAFreeze(t *testing.T) {
	freeze := &fleet.Hold{Reason: fleet.HoldFrozen}
	for _, c := range []struct {
		format            int
		rollback, applied string
		want              bool
	}{
		{fleet.AgentFormatHolds, "", "bad", false},
		{fleet.AgentFormatCopies, "", "bad", true},
		{fleet.AgentFormatCopies, "to=1", "bad", false},
		{fleet.AgentFormatCopies, "to=1", "good", true},
	} {
		spec := fleet.BundleDeploymentSpec{DeploymentID: "good", Rollback: c.rollback}
		if Mark(&spec, freeze, c.format, c.applied); spec.OffSchedule != c.want {
			t.Errorf("%+v: offSchedule is %t", c, spec.OffSchedule)
		}
	}
}
