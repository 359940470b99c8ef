package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// outcomes checks the history in an object's status, as in "1:Ready 2:Failed".
func outcomes(w *framework.Workspace, kind, name, want string) framework.Check {
	return func() error {
		var object struct{ Status fleet.HistoryStatus }
		if err := w.Read(kind, name, &object); err != nil {
			return err
		}
		var got []string
		for _, e := range object.Status.History {
			got = append(got, fmt.Sprintf("%d:%s%s", e.Number, e.Outcome, e.Unavailable))
		}
		return framework.Expect(strings.Join(got, " ") == want, "the history of %s is %q, want %q", name, got, want)
	}
}

// rolledBackTo checks that an object is Ready with an earlier entry.
func rolledBackTo(w *framework.Workspace, kind, name string, entry int) framework.Check {
	return framework.AllOf(w.Field(kind, name, ".status.rollback.to", fmt.Sprint(entry)),
		w.Condition(kind, name, fleet.ConditionRollbackActive, corev1.ConditionTrue, fmt.Sprint("entry ", entry)),
		w.Ready(kind, name))
}

func notRolledBack(w *framework.Workspace, kind, name string) framework.Check {
	return framework.AllOf(w.Field(kind, name, `.metadata.annotations.drover\.io/rollback`, ""),
		w.Field(kind, name, ".status.rollback", ""), w.LacksCondition(kind, name, fleet.ConditionRollbackActive))
}

func historySecrets(w *framework.Workspace, want int) framework.Check {
	return func() error {
		got := len(framework.List[corev1.Secret](w, "drover.io/set=history"))
		return framework.Expect(got == want, "%d Secrets hold histories, want %d", got, want)
	}
}

// saysAll runs drover in the workspace, and fails the test unless it ends with the code and prints every text.
func saysAll(w *framework.Workspace, code int, command string, texts ...string) string {
	w.T.Helper()
	result := w.Drover(append(strings.Fields(command), "-n", w.NS)...).Run()
	output := result.Stdout + result.Stderr
	if result.Code != code || !w.Mentions(output, texts) {
		w.T.Fatalf("drover %s ended with %d, want %d and %q:\n%s", command, result.Code, code, texts, output)
	}
	return output
}

func TestHelmOpIsRolledBackToItsExactChart(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Placement = framework.Pulled
	two := w.Cluster("two")
	declare := func(targets, values string) {
		t.Helper()
		w.HelmOp("web", fmt.Sprintf("{pollingInterval: 1s, rolloutStrategy: {maxUnavailable: 1}, targets: [%s], "+
			"helm: {version: 1.x, values: %s}}", targets, values))
	}
	const good, bad = "{workload: ready, db: {password: hush-1}}", "{workload: unready, db: {password: hush-2}}"
	declare("{clusterName: one}", good)
	w.Eventually(outcomes(w, "HelmOp", "web", "1:Ready"))
	saysAll(w, 1, "rollback web", "no earlier entry")

	// A poll finds a version, and then an edit breaks the release and adds a cluster.
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	w.Eventually(outcomes(w, "HelmOp", "web", "1:Ready 2:Ready"))
	w.Patch("HelmOp", "web", "spec: {paused: true}")
	w.Patch("HelmOp", "web", "spec: {paused: null}")
	declare("{clusterName: one}, {clusterName: two}", bad)
	w.Eventually(outcomes(w, "HelmOp", "web", "1:Ready 2:Ready 3:Progressing"), haveValues("web", bad, two))
	table := saysAll(w, 0, "history web", "1.0.0", "options: helm.version", "values: db.password, workload",
		"targets: +target001", "Progressing (current)")
	var report struct{ Entries []fleet.HistoryEntry }
	asJSON := saysAll(w, 0, "history bundle/web -o json")
	framework.NoError(t, json.Unmarshal([]byte(asJSON), &report))
	if len(report.Entries) != 3 || report.Entries[2].Manager == "" || strings.Contains(table+asJSON, "hush") {
		t.Errorf("want three entries with a manager and no value:\n%s", asJSON)
	}

	saysAll(w, 0, "rollback web --dry-run", "to entry 2 (version 1.1.0)", "Undoes entry 3: values: db.password")
	saysAll(w, 1, "rollback web --to 9", "entries 1 to 3")
	w.Now(notRolledBack(w, "HelmOp", "web"))
	generation := w.Meta("HelmOp", "web").Generation
	saysAll(w, 0, "rollback web", "entry 2")
	w.Eventually(rolledBackTo(w, "HelmOp", "web", 2), w.Event("HelmOp", "web", "rolling back to entry 2"))
	w.Now(haveValues("web", good, one, two), one.Deployed("web", 2), outcomes(w, "HelmOp", "web", "1:Ready 2:Ready 3:RolledBack"))

	// A second rollback goes further back, past what the range allows now, and polls leave it alone.
	saysAll(w, 0, "rollback web", "entry 1")
	w.Eventually(rolledBackTo(w, "HelmOp", "web", 1), runVersion("web", "1.0.0", one, two))
	polls := len(w.Repo.Requests("index.yaml"))
	w.Eventually(func() error { return framework.Expect(len(w.Repo.Requests("index.yaml")) > polls+1, "no poll yet") })
	w.Now(rolledBackTo(w, "HelmOp", "web", 1), w.Field("HelmOp", "web", ".metadata.generation", fmt.Sprint(generation)))
	saysAll(w, 0, "explain web --cluster two", "1.0.0")

	saysAll(w, 0, "resume web", "the rollback")
	w.Eventually(notRolledBack(w, "HelmOp", "web"), haveValues("web", bad, one), runVersion("web", "1.1.0", one))

	// A request that names nothing changes nothing, and says so.
	w.Annotate("HelmOp", "web", fleet.AnnotationRollback, "yesterday")
	w.Eventually(w.NotReady("HelmOp", "web", `"yesterday" does not name an earlier entry`))
	saysAll(w, 0, "rollback web --to 2")
	w.Eventually(rolledBackTo(w, "HelmOp", "web", 2))

	// A spec that is refused is no fix, and the next one that is accepted ends the rollback.
	w.Patch("HelmOp", "web", "spec: {pollingInterval: -1s}")
	w.Eventually(w.NotReady("HelmOp", "web", "negative"))
	w.Now(w.Field("HelmOp", "web", ".status.rollback.to", "2"), w.Field("Bundle", "web", ".spec.helm.values.workload", "ready"))
	w.Patch("HelmOp", "web", "spec: {pollingInterval: 1s, helm: {values: {workload: ready}}}")
	w.Eventually(notRolledBack(w, "HelmOp", "web"), outcomes(w, "HelmOp", "web", "1:Ready 2:Ready 3:RolledBack 4:Ready"),
		haveValues("web", "{workload: ready, db: {password: hush-2}}", one, two))

	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"))
	w.Now(historySecrets(w, 0))
}

func TestGitRepoIsRolledBackWithoutGit(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	secret := func(password string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: " + password + "}\n"
	}
	first := git.Push(withChart(framework.GitFiles{
		"app/fleet.yaml": inNS + "helm: {values: {round: 1}}",
		"raw/fleet.yaml": inNS, "raw/cm.yaml": framework.GitConfigMap("raw", "$NS-1"), "raw/secret.yaml": secret("hush-1"),
		"gone/fleet.yaml": inNS, "gone/cm.yaml": framework.GitConfigMap("gone", "1"),
		"same/fleet.yaml": inNS, "same/cm.yaml": framework.GitConfigMap("same", "1"),
	}, "app"))
	w.GitRepo("shop", "{}")
	w.Eventually(w.Synced("shop", first), outcomes(w, "GitRepo", "shop", "1:Ready"))
	second := git.Push(framework.GitFiles{
		"app/fleet.yaml": inNS + "helm: {values: {round: 2}}",
		"raw/cm.yaml":    framework.GitConfigMap("raw", "$NS-2"), "raw/secret.yaml": secret("hush-2"),
		"gone": gitserver.Removed, "new/fleet.yaml": inNS, "new/cm.yaml": framework.GitConfigMap("new", "1"),
	})
	w.Eventually(w.Synced("shop", second), one.Absent("ConfigMap", "gone"), w.Absent("Bundle", "shop-gone"),
		outcomes(w, "GitRepo", "shop", "1:Ready 2:Ready"))
	saysAll(w, 0, "history shop", second[:12], "test", "change", "bundles: -shop-gone, +shop-new",
		"values in shop-app: round", "files in shop-raw: cm.yaml, secret.yaml")
	saysAll(w, 0, "rollback shop --dry-run", "shop-new was added since, and stays", "shop-gone was removed since")

	reachGit := func(reachable bool) {
		git.Server.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
			if !reachable {
				rw.WriteHeader(http.StatusBadGateway)
			}
			return !reachable
		})
	}
	untouched := framework.AllOf(one.Deployed("shop-same", 1), one.Deployed("shop-new", 1))
	atFirst := framework.AllOf(one.Values("shop-app", "round: 1"), one.Data("ConfigMap", "raw", "v", "$NS-1"),
		one.Data("Secret", "login", "password", "hush-1"), one.Exists("ConfigMap", "gone"), untouched)
	reachGit(false)
	w.KillServer()
	saysAll(w, 0, "rollback shop", first[:12])
	w.StartServer()
	w.Eventually(atFirst, w.Field("GitRepo", "shop", ".status.rollback.commit", first))

	saysAll(w, 0, "resume shop")
	w.Eventually(one.Values("shop-app", "round: 2"), one.Data("Secret", "login", "password", "hush-2"),
		one.Absent("ConfigMap", "gone"), notRolledBack(w, "GitRepo", "shop"))

	// It passes a freeze, also with the Bundle that was removed.
	// Neither a poll, a restart nor a commit that does not build undoes it.
	w.Eventually(w.Absent("Bundle", "shop-gone"))
	saysAll(w, 0, "freeze shop --reason incident")
	saysAll(w, 0, "rollback shop --to 1")
	reachGit(true)
	w.Eventually(atFirst, rolledBackTo(w, "GitRepo", "shop", 1))
	w.RestartServer()
	w.Eventually(git.Polled(2))
	w.Now(atFirst, rolledBackTo(w, "GitRepo", "shop", 1), outcomes(w, "GitRepo", "shop", "1:Ready 2:RolledBack"))
	saysAll(w, 1, "rollback bundle/shop-raw", "gitrepo/shop")
	git.Push(framework.GitFiles{"same/cm.yaml": "kind: [ConfigMap"})
	w.Eventually(w.NotReady("GitRepo", "shop", "same/cm.yaml"))
	w.Consistently(atFirst, w.Field("GitRepo", "shop", ".status.rollback.to", "1"))

	saysAll(w, 0, "unfreeze shop")
	third := git.Push(framework.GitFiles{
		"same/cm.yaml": framework.GitConfigMap("same", "1"), "raw/cm.yaml": framework.GitConfigMap("raw", "$NS-3"),
	})
	w.Eventually(w.Synced("shop", third), notRolledBack(w, "GitRepo", "shop"), one.Data("ConfigMap", "raw", "v", "$NS-3"),
		one.Absent("ConfigMap", "gone"), outcomes(w, "GitRepo", "shop", "1:Ready 2:RolledBack 3:Ready"), untouched)

	// One Bundle goes back by itself, and the others follow Git.
	w.Eventually(outcomes(w, "Bundle", "shop-raw", "1:Ready 2:Ready 3:Ready"))
	saysAll(w, 0, "rollback shop-raw --to 1", first[:12])
	w.Eventually(rolledBackTo(w, "Bundle", "shop-raw", 1), one.Data("Secret", "login", "password", "hush-1"),
		w.Condition("GitRepo", "shop", fleet.ConditionRollbackActive, corev1.ConditionTrue, "bundle/shop-raw"))
	w.Now(one.Values("shop-app", "round: 2"), one.Data("ConfigMap", "raw", "v", "$NS-1"))
	saysAll(w, 0, "resume shop-raw")
	w.Eventually(one.Data("ConfigMap", "raw", "v", "$NS-3"), notRolledBack(w, "Bundle", "shop-raw"))

	// A removal that a freeze holds is taken back for good.
	kept := one.SameUID("ConfigMap", "new", one.UID("ConfigMap", "new"))
	saysAll(w, 0, "freeze shop --reason incident")
	w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "shop-new", ".spec.hold.reason", string(fleet.HoldFrozen)))
	git.Push(framework.GitFiles{"new": gitserver.Removed})
	w.Eventually(w.NotReady("GitRepo", "shop", "shop-new has left the repository", "incident"))
	saysAll(w, 0, "rollback shop --to 3")
	w.Eventually(rolledBackTo(w, "GitRepo", "shop", 3))
	saysAll(w, 0, "unfreeze shop")
	w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "shop-new", ".spec.hold", ""))
	w.Consistently(kept, untouched)

	w.Delete("GitRepo", "shop")
	w.Eventually(w.Absent("GitRepo", "shop"))
	w.Now(historySecrets(w, 0))
}

func TestHistoryKeepsTenChangesAtAConstantCost(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	// change returns the Content of the change, and how many writes its history took.
	change := func(round int) (content string, writes int) {
		t.Helper()
		ofHistory := func() int {
			return len(slices.DeleteFunc(w.Server.API.Writes("/namespaces/"+w.NS+"/secrets"), func(r sandbox.Request) bool {
				return r.Status >= http.StatusBadRequest
			}))
		}
		before := ofHistory()
		w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: files}, spec: "+
			"{defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: [{name: map.yaml, content: %q}]}}",
			framework.GitConfigMap("map", fmt.Sprint("$NS-", round))))
		w.Eventually(w.Ready("Bundle", "files"), one.Data("ConfigMap", "map", "v", fmt.Sprint("$NS-", round)))
		return w.In(one.ClusterNS).Meta("BundleDeployment", "files").Labels[fleet.LabelContent], ofHistory() - before
	}
	first, _ := change(1)
	second, withOne := change(2)
	var want []string
	for round := 3; round <= 10; round++ {
		change(round)
		want = append(want, fmt.Sprintf("%d:Ready", round))
	}
	w.Now(w.Exists("Content", first))
	two := w.Cluster("two")
	w.Eventually(two.Exists("ConfigMap", "map"))
	// From now on each change also prunes an entry.
	if _, withTwo := change(11); withOne != 2 || withTwo != 3 {
		t.Errorf("a change took %d writes with one cluster and %d with two, want 2 and 3", withOne, withTwo)
	}
	w.Eventually(outcomes(w, "Bundle", "files", "2:Ready "+strings.Join(want, " ")+" 11:Ready"), historySecrets(w, 11),
		w.Absent("Content", first))

	saysAll(w, 0, "rollback files --to 2")
	w.Eventually(rolledBackTo(w, "Bundle", "files", 2))
	w.Now(one.Data("ConfigMap", "map", "v", "$NS-2"), two.Data("ConfigMap", "map", "v", "$NS-2"),
		w.Field("Bundle", "files", ".metadata.generation", "11"))
	change(12)
	w.Eventually(notRolledBack(w, "Bundle", "files"), w.Absent("Content", second))

	// A finalizer that is forced off leaves no history behind either.
	w.Patch("Bundle", "files", "metadata: {finalizers: null}")
	w.Delete("Bundle", "files")
	w.Eventually(w.Absent("Bundle", "files"), historySecrets(w, 0))
}

func TestHelmChartHistoryComesFromHelmsRecords(t *testing.T) {
	w := framework.NewWorkspace(t)
	for round := 1; round <= 2; round++ {
		w.HelmChart("addon", fmt.Sprintf("valuesContent: 'password: hush-%d'", round))
		w.Eventually(w.Ready("HelmChart", "addon"), w.Deployed("addon", round))
	}
	if output := saysAll(w, 0, "history addon", "1.0.0", "values: password", "Ready (current)"); strings.Contains(output, "hush") {
		t.Errorf("the history shows a value:\n%s", output)
	}
	saysAll(w, 1, "rollback addon", "put the earlier version and values into its spec")
}
