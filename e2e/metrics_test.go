package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// onMetricsPage checks the server's metrics.
func onMetricsPage(w *framework.Workspace, check func(page string) error) framework.Check {
	return func() error {
		page, err := w.Server.Fetch(w.T.Context(), "/metrics")
		if err != nil {
			return err
		}
		return check(page)
	}
}

// servesSeries checks that each of the lines is there, in which * stands for the value of a label.
func servesSeries(w *framework.Workspace, lines ...string) framework.Check {
	return onMetricsPage(w, func(page string) error {
		for _, line := range lines {
			pattern := strings.ReplaceAll(regexp.QuoteMeta(w.Expand(line)), `\*`, `[^"]*`)
			if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(page) {
				name, _, _ := strings.Cut(line, "{")
				return fmt.Errorf("%s is not among %q", line, regexp.MustCompile("(?m)^"+name+"{.*").FindAllString(page, -1))
			}
		}
		return nil
	})
}

// fleetMetricNames are all that Fleet has.
func fleetMetricNames() (names []string) {
	const ofOwners = "ready_clusters desired_ready_clusters resources_desired_ready resources_ready resources_missing " +
		"resources_modified resources_not_ready resources_orphaned resources_unknown resources_wait_applied"
	for kind, ends := range map[string]string{
		"gitrepo": ofOwners, "helmop": ofOwners, "bundledeployment": "state",
		"bundle": "desired_ready ready not_ready wait_applied err_applied out_of_sync modified pending state",
		"cluster": "state ready_git_repos desired_ready_git_repos ready_helm_ops desired_ready_helm_ops " +
			"resources_count_desiredready resources_count_ready resources_count_missing resources_count_modified " +
			"resources_count_notready resources_count_orphaned resources_count_unknown resources_count_waitapplied",
	} {
		for end := range strings.FieldsSeq(ends) {
			names = append(names, "fleet_"+kind+"_"+end)
		}
	}
	return names
}

func TestMetricsNameEachObject(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--fleet-metrics").Workspace(t)
	w.ClusterOn(w.API, "one", "management.cattle.io/cluster-name=c-1", "management.cattle.io/cluster-display-name=shop")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	git := w.Git()
	w.Set("COMMIT", git.Push(framework.GitFiles{"a/fleet.yaml": inNS, "a/map.yaml": configMapYAML("from-git", "a")}))
	withLogin := func(url string) string { return strings.Replace(url, "://", "://user:hunter2@", 1) }
	const onOne = "targets: [{clusterName: one}]"
	w.GitRepo("apps", "{paths: [a], "+onOne+"}")
	w.GitRepo("broken", "{repo: '"+withLogin(git.URL)+"', branch: none, paths: [a, b], "+onOne+"}")
	w.Secret("db", "password", "first")
	w.HelmOp("web", "{downstreamResources: [{kind: Secret, name: db, as: copy}], "+onOne+"}")
	w.HelmOp("slow", "{helm: {values: {workload: unready}}, "+onOne+"}")
	w.HelmOp("broken", "{helm: {repo: '"+withLogin(w.Repo.URL)+"', chart: none}, "+onOne+"}")
	w.HelmChart("addon", "")
	w.HelmChart("broken", "chart: none")
	declareRotation(w, "db", "Secret/db")

	var ready []string
	for _, series := range [][3]string{
		{"HelmOp", "web", "Ready"}, {"HelmOp", "slow", "NotReady"}, {"HelmOp", "broken", "Failed"},
		{"GitRepo", "apps", "Ready"}, {"GitRepo", "broken", "Failed"},
		{"HelmChart", "addon", "Ready"}, {"HelmChart", "broken", "Failed"}, {"Rotation", "db", "Ready"},
	} {
		ready = append(ready, fmt.Sprintf(`drover_ready{kind=%q,name=%q,namespace="$NS",state=%q} %d`,
			series[0], series[1], series[2], map[string]int{"Ready": 1}[series[2]]))
	}
	w.Eventually(servesSeries(w, ready...), servesSeries(w,
		`fleet_gitrepo_ready_clusters{branch="",name="apps",namespace="$NS",paths="a",repo="$GIT"} 1`,
		`fleet_gitrepo_resources_ready{branch="none",name="broken",namespace="$NS",paths="a;b",repo="$GIT"} 0`,
		`fleet_helmop_resources_not_ready{chart="app",name="slow",namespace="$NS",repo="$REPO",version="1.0.0"} 1`,
		`fleet_bundle_ready{commit="$COMMIT",generation="*",name="apps-a",namespace="$NS",repo="apps",state="Ready"} 1`,
		`fleet_bundle_state{commit="",generation="*",name="slow",namespace="$NS",repo="",state="NotReady"} 1`,
		`fleet_bundle_state{commit="",generation="*",name="slow",namespace="$NS",repo="",state="Ready"} 0`,
		`fleet_bundledeployment_state{bundle="apps-a",bundle_namespace="$NS",cluster_name="one",cluster_namespace="$NS",`+
			`commit="$COMMIT",generation="*",name="apps-a",namespace="*",repo="apps",state="Ready"} 1`,
		`fleet_cluster_ready_git_repos{cluster_display_name="shop",cluster_name="c-1",generation="*",name="one",namespace="$NS",state="NotReady"} 1`,
		`fleet_cluster_state{cluster_display_name="edge",cluster_name="edge",generation="*",name="edge",namespace="$NS",state="WaitCheckIn"} 1`,
	))

	named := fleetMetricNames()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile("../charts/drover/files/" + file)
		framework.NoError(t, err)
		named = append(named, regexp.MustCompile(`drover_[a-z_]+`).FindAllString(string(text), -1)...)
	}
	w.Now(onMetricsPage(w, func(page string) error {
		missing := slices.DeleteFunc(slices.Clone(named), func(name string) bool { return strings.Contains(page, "\n"+name+"{") })
		return framework.Expect(len(missing) == 0 && !strings.Contains(page, "hunter2"), "a password is served, or these are not: %q", missing)
	}))

	w.Delete("HelmOp", "slow")
	w.Delete("GitRepo", "apps")
	w.Delete("HelmChart", "addon")
	w.Delete("Rotation", "db")
	w.Eventually(onMetricsPage(w, func(page string) error {
		left := regexp.MustCompile(`(?m)^.*[{,]name="(slow|apps|apps-a|addon|db)".*`).FindString(page)
		return framework.Expect(left == "", "a deleted object has left %s", left)
	}))
}

func TestFleetsMetricsAreOffUnlessAskedFor(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	w.Eventually(servesSeries(w, `drover_cluster_reachable{cluster="one",namespace="$NS"} 1`))
	w.Now(onMetricsPage(w, func(page string) error {
		return framework.Expect(!strings.Contains(page, "\nfleet_"), "Fleet's metrics are served")
	}))

	result := renderChart(t, "drover", "metrics: {fleetNames: true, dashboard: {enabled: true, namespace: grafana}}")
	maps := slices.DeleteFunc(rendered[corev1.ConfigMap](t, result, "ConfigMap"), func(c corev1.ConfigMap) bool {
		return c.Labels["grafana_dashboard"] != "1" || c.Namespace != "grafana" || !json.Valid([]byte(c.Data["drover.json"]))
	})
	if len(maps) != 1 || !strings.Contains(result.Stdout, "- --fleet-metrics\n") {
		t.Errorf("the dashboard or the flag is missing:\n%s", result.Stdout)
	}
}
