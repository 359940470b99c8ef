package inventory

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
)

func on(version string, behind bool, clusters ...string) fleet.RunningGroup {
	running := fleet.Running{RunningVersion: fleet.RunningVersion{Version: version}, Behind: behind}
	return fleet.RunningGroup{Running: running, State: fleet.Ready, Count: len(clusters), Clusters: clusters}
}

func bundle(name string, groups ...fleet.RunningGroup) *fleet.Bundle {
	b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
	for _, group := range groups {
		b.Status.Running = append(b.Status.Running, group)
		b.Status.Summary.DesiredReady += group.Count
	}
	return b
}

func cluster(name string) *fleet.Cluster {
	return &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name}}
}

func printed(t *testing.T, report console.Report, wants ...string) {
	t.Helper()
	var text strings.Builder
	if err := console.New(&text).Write(report, ""); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(text.String()), " "), want) {
			t.Errorf("%q is missing in:\n%s", want, text.String())
		}
	}
}

func TestLikeClustersShareAColumn(t *testing.T) {
	drained := cluster("idle")
	drained.Annotations = map[string]string{fleet.AnnotationDrain: "now"}
	report := VersionsOf([]*fleet.Bundle{
		bundle("web", on("2", false, "a", "b", "c", "other/a"), on("1", true, "d")),
		bundle("db", on("9", false, "a", "c", "d")),
	}, []*fleet.Cluster{drained, cluster("a")})
	report.namespace = "shop"
	printed(t, report, "RELEASE other/a, b a, c d idle (drained) db - 9 9 - web 2 2 1 (lags) -")
}

func TestManyColumnsBecomeAList(t *testing.T) {
	var groups []fleet.RunningGroup
	var all []string
	for i := range maxColumns + 1 {
		groups, all = append(groups, on(fmt.Sprint(i), i > 0, fmt.Sprint("c", i))), append(all, fmt.Sprint("c", i))
	}
	report := VersionsOf([]*fleet.Bundle{bundle("web", groups...), bundle("db", on("9", false, all...))}, nil)
	report.namespace = "shop"
	printed(t, report, "9 on "+strings.Join(all, ", "), "6 (lags) on c6")
}

func TestWhatIsNotKnownIsSaid(t *testing.T) {
	cut := bundle("cut", on("1", false, "b", "a"))
	cut.Status.Running[0].Clusters = []string{"b"}
	a := cluster("a")
	a.Status.KnownBundles = map[string]string{"shop/cut": "cut", "other/theirs": "theirs", "shop/gone": "gone"}
	report := ClusterOf(a, []*fleet.Bundle{cut, bundle("gone", on("1", false, "b")), bundle("web", on("2", false, "a"))})
	printed(t, report, "3 releases", "other/theirs bundle/theirs Unknown", "cut bundle/cut Unknown", "web bundle/web Ready 2")
	if warnings := VersionsOf([]*fleet.Bundle{cut}, nil).Warnings; len(warnings) != 1 {
		t.Errorf("the warnings are %q", warnings)
	}
}

func TestHelmChartsRunOnTheLocalCluster(t *testing.T) {
	chart := &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "dns", Generation: 1}}
	chart.Status.Version, chart.Status.Revision = "3", 1
	chart.Status.Conditions = []helmv1.Condition{{Type: fleet.ConditionReady, Status: "True", ObservedGeneration: 1}}
	report := ClusterOf(cluster("local"), nil)
	report.AddHelmCharts([]*helmv1.HelmChart{chart})
	printed(t, report, "1 release", "kube-system/dns helmchart/dns Ready 3")

	chart.Generation++
	printed(t, VersionsOf([]*fleet.Bundle{bundle("web", on("2", false, "a"))}, nil, chart),
		"RELEASE fleet-local/local shop/a shop/web - 2 kube-system/dns (HelmChart) 3 (lags) -")
}
