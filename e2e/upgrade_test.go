package e2e

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// upgradeChart renders something new each time, and has a hook for every event. So any needless run of Helm shows.
var upgradeChart = sandbox.App("app", "1.0.0").
	With("templates/random.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-random}, stringData: {token: {{ randAlpha 20 }} }}").
	With("templates/hook.yaml", hookYAML("'{{ .Release.Name }}-hook'", "pre-install,post-upgrade,pre-rollback", sandbox.Ready)).
	With("templates/goodbye.yaml", hookYAML("'{{ .Release.Name }}-goodbye'", "pre-delete", sandbox.Ready))

// An upgrade is an installation that the first release has filled, and that today's binary takes over.
type upgrade struct {
	*framework.Workspace
	git    *framework.GitRemote
	commit string
	// first gets a rollout before second does.
	first, second *framework.Cluster
	// charts is where the HelmCharts' releases are.
	charts framework.Client
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	released, err := sandbox.BuildCommit(t.Context(), sandbox.FirstRelease, os.Stderr)
	framework.NoError(t, err)
	u := &upgrade{Workspace: framework.NewInstallationOf(t, released, framework.NewCluster(t)).Workspace(t)}
	u.Repo.Publish(upgradeChart)
	u.first = u.Cluster("a")
	u.Placement = framework.Pulled
	u.second = u.Cluster("b")
	u.charts = u.In("$NS-charts")
	u.deployEverything()
	untouched := u.unchanged()

	// The manual's order: the server first, and then each agent.
	u.StopServer()
	u.Server.Path = framework.Binary(t)
	u.StartServer()
	u.Eventually(append(u.asBefore(), u.git.Polled(3))...)
	u.Eventually(outcomes(u.Workspace, "HelmOp", "web", "1:Ready"), outcomes(u.Workspace, "HelmOp", "failed", "1:Failed"),
		outcomes(u.Workspace, "GitRepo", "shop", "1:Ready"), outcomes(u.Workspace, "Bundle", "shop-raw", "1:Ready"))
	u.Consistently(untouched)
	u.editWithTheOldAgent()

	untouched = u.unchanged()
	u.second.Agent.Path = framework.Binary(t)
	u.second.Agent.Launch()
	u.Eventually(append(u.asBefore(), u.second.Agent.Serving)...)
	u.Consistently(untouched)

	// What today's binary has made of the stored objects must open as well.
	u.RestartServer()
	u.Eventually(append(u.asBefore(), u.git.Polled(3))...)
	u.Consistently(untouched)

	u.editEverything()
	u.deleteEverything()
}

func (u *upgrade) helmOp(name string, round int, values, more string) {
	u.T.Helper()
	u.HelmOp(name, fmt.Sprintf("%shelm: {values: {round: %d, %s}}\n%s", copying("login"), round, values, more))
}

const (
	upgradeRandom  = `workload: ready, token: "${ randAlphaNum 32 }"`
	upgradeRollout = "rolloutStrategy: {maxUnavailable: 1}"
)

func upgradeFiles() framework.GitFiles {
	return withChart(framework.GitFiles{
		"raw/fleet.yaml":         inNS + copying("login"),
		"raw/settings.yaml":      framework.GitConfigMap("raw", "1"),
		"raw/secret.yaml":        "{apiVersion: v1, kind: Secret, metadata: {name: from-git}, stringData: {password: plain}}",
		"raw/README.md":          "Not deployed.",
		"raw/nested/fleet.yaml":  inNS + "helm: {repo: $REPO, chart: app, version: 1.0.0, valuesFiles: [values.yaml]}",
		"raw/nested/values.yaml": "round: 1",

		"kustomized/fleet.yaml":         inNS,
		"kustomized/kustomization.yaml": "{resources: [settings.yaml], secretGenerator: [{name: generated, literals: [a=b]}]}",
		"kustomized/settings.yaml":      framework.GitConfigMap("kustomized", "1"),

		"chart/fleet.yaml":  inNS + "targetCustomizations: [{clusterName: b, helm: {values: {only: b}}}]",
		"chart/values.yaml": "round: 1",

		// The first release read these otherwise than their own tools do. That may change with a commit, and never with an upgrade.
		"chart/.helmignore":            "templates/draft.yaml",
		"chart/templates/draft.yaml":   framework.GitConfigMap("draft", "1"),
		"yml/fleet.yaml":               inNS,
		"yml/kustomization.yml":        "resources: [listed.yaml]",
		"yml/listed.yaml":              framework.GitConfigMap("listed", "1"),
		"yml/unlisted.yaml":            framework.GitConfigMap("unlisted", "1"),
		"raw/annotated-as-a-hook.yaml": hookYAML("raw-hook", "pre-delete", sandbox.Ready),
	}, "chart")
}

func (u *upgrade) deployEverything() {
	u.T.Helper()
	u.Secret("login", "password", "first")
	u.helmOp("web", 1, upgradeRandom, "")
	u.helmOp("mixed", 1, "", "")
	u.helmOp("failed", 1, "", "")
	u.helmOp("paused", 1, "", "")
	u.helmOp("rolling", 1, "workload: ready", upgradeRollout)
	u.git = u.Git()
	u.commit = u.git.Push(upgradeFiles())
	u.GitRepo("shop", "paths: [raw, kustomized, chart, yml]")
	u.Secret("settings", "values.yaml", "password: first")
	u.ChartConfig("chart", "valuesContent: 'round: 1'")
	u.HelmChart("chart", "{targetNamespace: $NS-charts, createNamespace: true, set: {hash: a$$b}, valuesSecrets: [{name: settings, keys: [values.yaml]}]}")
	for _, name := range []string{"failed", "paused", "rolling"} {
		u.Eventually(u.Ready("HelmOp", name))
	}
	u.helmOp("failed", 2, "objects: ["+invalidService+"]", "")
	u.helmOp("paused", 2, "", "paused: true")
	u.helmOp("rolling", 2, "workload: unready", upgradeRollout)
	u.Eventually(u.asBefore()...)
}

// asBefore checks the state in which the first release has left each object.
func (u *upgrade) asBefore() []framework.Check {
	checks := []framework.Check{
		u.Ready("HelmOp", "web"), u.Ready("HelmOp", "mixed"), u.Synced("shop", u.commit), u.Ready("HelmChart", "chart"),
		u.NotReady("HelmOp", "failed", "99999"), u.Field("HelmOp", "paused", ".status.summary.outOfSync", "2"),
		u.Condition("HelmOp", "rolling", fleet.ConditionRolloutHeld, "True"), u.first.Deployed("rolling", 2), u.second.Deployed("rolling", 1),
	}
	for _, s := range u.Clusters {
		checks = append(checks, s.Revisions("failed", "1:deployed 2:failed"), u.Condition(framework.FleetCluster, s.Name, fleet.ConditionReachable, "True"))
	}
	return checks
}

// unchanged checks that no object comes, goes, is replaced or gets other data, and so that no revision is added and no hook runs.
func (u *upgrade) unchanged() framework.Check {
	u.T.Helper()
	before := u.inventory()
	if len(before) < 60 {
		u.T.Fatalf("the inventory has only %d objects: %v", len(before), before)
	}
	return func() error {
		difference := cmp.Diff(before, u.inventory())
		return framework.Expect(difference == "", "objects have changed (-before +now):\n%s", difference)
	}
}

func (u *upgrade) inventory() map[string]string {
	inventory := map[string]string{}
	add := func(at framework.Client, kinds ...string) {
		for _, object := range backUp(at, kinds...) {
			state := string(object.GetUID())
			if labels := object.GetLabels(); labels["owner"] == "helm" {
				state += " " + labels["status"]
			} else if data, found, _ := unstructured.NestedStringMap(object.Object, "data"); found {
				state += " " + framework.ToJSON(data)
			}
			inventory[at.Title(object.GetKind(), object.GetName())] = state
		}
	}
	for _, at := range []framework.Client{u.first.Client, u.second.Client, u.charts} {
		add(at, "Secret", "ConfigMap", "Deployment", "Job")
	}
	add(u.Client, "Bundle")
	for _, s := range u.Clusters {
		add(u.In(s.ClusterNS), "BundleDeployment")
	}
	return inventory
}

// editWithTheOldAgent shows that an agent of the first release works under today's server, and obeys a freeze.
func (u *upgrade) editWithTheOldAgent() {
	u.T.Helper()
	u.Annotate("HelmOp", "mixed", fleet.AnnotationFreeze, "not now")
	u.Eventually(u.Condition("HelmOp", "mixed", fleet.ConditionUnsupported, "True", "$NS/b", "too old for a full freeze"))
	u.Secret("login", "password", "second")
	u.helmOp("mixed", 2, "", "")
	u.helmOp("brief", 1, "", "")
	u.Eventually(waitsFor(u.Workspace, "mixed", fleet.HoldFrozen, fleet.WriteUpdate, fleet.WriteCopy),
		u.first.Deployed("brief", 1), u.second.Deployed("brief", 1))
	for _, s := range u.Clusters {
		u.Now(s.Data("Secret", "login", "password", "first"), s.Deployed("mixed", 1))
	}
	u.Patch("HelmOp", "mixed", "metadata: {annotations: {drover.io/freeze: null}}")
	for _, s := range u.Clusters {
		u.Eventually(s.Data("Secret", "login", "password", "second"), s.Deployed("mixed", 2), s.Deployed("brief", 1))
	}
	u.Delete("HelmOp", "brief")
	u.Eventually(u.Absent("HelmOp", "brief"), u.Ready("HelmOp", "mixed"), u.first.NoRelease("brief"), u.second.NoRelease("brief"))
}

func (u *upgrade) editEverything() {
	u.T.Helper()
	var done []framework.Check
	for _, s := range u.Clusters {
		values, err := s.ReadData("ConfigMap", "web")
		framework.NoError(u.T, err)
		// A random value that is deployed stays until its user renews it.
		done = append(done, s.Values("web", strings.Replace(values["values"], `"round":1`, `"round":2`, 1)), s.Deployed("web", 2),
			s.Values("paused", "round: 2"), s.Deployed("rolling", 2), s.Values("failed", "round: 3"),
			s.Data("ConfigMap", "raw", "v", "2"), s.Survives("Secret", "from-git"), s.Survives("ConfigMap", "kustomized"),
			s.Data("Secret", "login", "password", "third"))
		s.API.SetWorkloads(s.NS, "rolling", sandbox.Ready)
	}
	u.Secret("login", "password", "third")
	u.helmOp("web", 2, upgradeRandom, "")
	u.helmOp("paused", 2, "", "")
	u.helmOp("failed", 3, "", "")
	u.ChartConfig("chart", "valuesContent: 'round: 2'")
	u.commit = u.git.Push(framework.GitFiles{"raw/settings.yaml": framework.GitConfigMap("raw", "2")})
	u.Eventually(append(done, u.Synced("shop", u.commit), u.Ready("HelmOp", "rolling"), u.Ready("HelmChart", "chart"), u.charts.Deployed("chart", 2))...)
}

// deleteEverything includes the release "mixed", whose last record on the second cluster is the first release's work.
func (u *upgrade) deleteEverything() {
	u.T.Helper()
	var gone []framework.Check
	for kind, names := range map[string][]string{"HelmOp": {"web", "mixed", "failed", "paused", "rolling"}, "GitRepo": {"shop"}, "HelmChart": {"chart"}} {
		for _, name := range names {
			u.Delete(kind, name)
			gone = append(gone, u.Absent(kind, name))
		}
	}
	u.Eventually(append(gone, u.second.Exists("Job", "mixed-goodbye"), u.charts.Exists("Job", "chart-goodbye"), func() error {
		left := u.inventory()
		// Helm leaves hooks behind.
		maps.DeleteFunc(left, func(title, _ string) bool { return strings.Contains(title, ": Job ") })
		return framework.Expect(len(left) == 0, "left behind: %v", left)
	})...)
}
