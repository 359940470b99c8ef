package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// TestPipelineGuide runs the commands for a pipeline in docs/guides/git.md, with the account that they make.
func TestPipelineGuide(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Repo.Publish(sandbox.App("app", "2.0.0"))
	git, viewer := w.Git(), newPerson(w, "drover-view")
	const web = inNS + "helm: {repo: $REPO, chart: app, releaseName: web, version: %s, values: %s}\n" +
		"annotations: {drover.io/rollback-on-failure: 'true'}"
	first := git.Push(framework.GitFiles{
		"web/fleet.yaml":      fmt.Sprintf(web, "1.0.0", "{colour: blue}"),
		"settings/fleet.yaml": inNS, "settings/a.yaml": framework.GitConfigMap("a", "1"),
	})
	// Only "drover sync" makes it poll, so the test decides when the server learns of a push.
	w.GitRepo("apps", "disablePolling: true")
	w.Patch("GitRepo", "apps", "metadata: {annotations: {drover.io/rollback-on-failure: 'true'}}")
	w.Eventually(w.Synced("apps", first))

	kubeconfig, out := w.API.KubeconfigFile, t.TempDir()
	follow := func(heading string) string {
		t.Helper()
		commands := strings.Join(framework.ManualCommands(t, "guides/git.md", heading), "")
		prelude := fmt.Sprintf("cd %q; export KUBECONFIG=%q WORKSPACE=%s GITREPO=apps TMPDIR=%q\n", git.Dir, kubeconfig, w.NS, out)
		// The cluster is shared, so its ClusterRole has a name of the test's own.
		return framework.FollowManual(w.Client, framework.Binary(t), prelude, strings.ReplaceAll(commands, "drover-view", w.NS+"-drover-view"))
	}
	follow("Give the pipeline an account")
	token, err := w.API.AccountToken(t.Context(), w.NS, "pipeline")
	framework.NoError(t, err)
	kubeconfig = filepath.Join(out, "kubeconfig")
	framework.NoError(t, os.WriteFile(kubeconfig, w.API.KubeconfigFor(w.API.URL, token), 0o600))
	w.Eventually(person{w, kubeconfig}.says("status"))

	edit := framework.GitFiles{
		"web/fleet.yaml": fmt.Sprintf(web, "1.0.0", "{colour: green}"), "settings/a.yaml": framework.GitConfigMap("a", "@team"),
	}
	framework.NoError(t, w.ExpandFiles(edit).Write(git.Dir))
	follow("Check a pull request")
	comment, err := os.ReadFile(filepath.Join(out, "comment.md"))
	framework.NoError(t, err)
	framework.CommandResult{Stdout: string(comment)}.MustSay(t,
		"### Drover: 1 to upgrade, 1 unknown", "```diff", "+  v: '@team'", "the Bundle's values could not be read")
	admin := framework.NewTerminal(w)
	admin.Dir = git.Dir
	planned := admin.Run(1, "", "diff", ".")
	planned.MustSay(t, `-  values: '{"colour":"blue"}'`, `+  values: '{"colour":"green"}'`)
	admin.Run(0, "", "explain", "gitrepo/apps", "--key", "colour").MustSay(t, `colour = "blue"`)
	viewer.runs(0, "explain gitrepo/apps", "Could not read its deployments", "values could not be read", "nothing: it is Ready")

	second := git.Push(edit)
	viewer.runs(1, "status apps --commit "+second, "waiting for commit "+second[:7])
	w.Drover("sync", "-n", "$NS", "gitrepo/apps").Output()
	follow("Wait for the deployment")
	w.Now(one.Values("web", "{colour: green}"))

	// What is final fails long before the timeout, which would say so.
	fails := func(commit string, texts ...string) framework.CommandResult {
		t.Helper()
		w.Drover("sync", "-n", "$NS", "gitrepo/apps").Output()
		result := viewer.runs(1, "status apps --wait --timeout 2m --commit "+commit, texts...)
		result.MustNotSay(t, "timed out")
		return result
	}
	fails(git.Push(framework.GitFiles{"web/fleet.yaml": "helm: ["}), "fleet.yaml")
	const invalid = "{objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}]}"
	fails(git.Push(framework.GitFiles{"web/fleet.yaml": fmt.Sprintf(web, "2.0.0", invalid)}), "is RolledBack")
}

func TestStatusAndCheckSayWhatAPipelineMustKnow(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	w.Repo.Publish(sandbox.App("app", "2.0.0"))
	viewer, c := newPerson(w, "drover-view"), framework.NewTerminal(w)
	w.HelmOp("nowhere", "targets: [{clusterName: none}]")
	w.HelmOp("web", "helm: {version: 1.0.0}")
	w.Patch("HelmOp", "web", "metadata: {annotations: {drover.io/rollback-on-failure: 'true'}}")
	viewer.runs(0, "status --wait", "Warning: HelmOp $NS/nowhere is Ready on no cluster")
	viewer.runs(1, "status nowhere --wait --timeout 1s --min-clusters 1", "--min-clusters asks for 1")
	viewer.runs(0, "status web --wait --min-clusters 1").MustNotSay(t, "Warning")

	w.HelmOp("web", "helm: {version: 2.0.0, values: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}]}}")
	viewer.runs(1, "status web --wait --timeout 2m", "is RolledBack").MustNotSay(t, "timed out")
	w.Eventually(viewer.says("status", "web 0/1 RolledBack 1.0.0"))
	w.Patch(framework.FleetCluster, "one", "{metadata: {annotations: {drover.io/freeze: audit}}, spec: {paused: true}}")
	w.Eventually(viewer.says("status", "RolledBack (1 frozen, 1 paused)"),
		w.Field(framework.FleetCluster, "one", ".status.display.readyBundles", "0/1 (frozen, paused)"))
	w.Patch(framework.FleetCluster, "one", "{metadata: {annotations: null}, spec: {paused: false}}")

	w.Secret("login", "password", "not-for-viewers")
	w.HelmOp("mail", copying("login"))
	viewer.runs(0, "status mail --wait")
	mail := func(values string) string {
		return helmOpFile("mail", "{defaultNamespace: $NS, downstreamResources: [{kind: Secret, name: login}], "+
			"helm: {repo: $REPO, chart: app, version: 1.0.0, values: {"+values+"}}, targets: [{clusterSelector: {}}]}")
	}
	for code, values := range []string{"", "size: 2"} {
		diff := viewer.command("diff -f -")
		diff.Stdin = w.Expand(mail(values))
		framework.NoError(t, viewer.check(diff.Run(), code, "diff",
			[]string{values[:min(4, len(values))], "the deployments could not be read", "Secret $NS/login could not be read"}))
	}

	dependent := func(name string) string {
		return helmOpFile("after", "{helm: {repo: $REPO, chart: app}, dependsOn: [{name: "+name+"}], targets: [{clusterName: one}]}")
	}
	c.Run(0, dependent("web"), "check", "-f", "-")
	c.Run(1, dependent("wbe"), "check", "-f", "-").MustSay(t, `spec.dependsOn[0] names "wbe"`, `did you mean "web"?`)

	var failed struct{ Error string }
	if result := c.Run(2, "a: [", "diff", "-f", "-", "-o", "json"); json.Unmarshal([]byte(result.Stdout), &failed) != nil || failed.Error == "" {
		t.Errorf("an error is not JSON: %+v", result)
	}
	if flag := framework.DroverCommand(t, "--version").Output(); flag != framework.DroverCommand(t, "version").Output() {
		t.Errorf("--version prints %q", flag)
	}
}
