package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestDirectoriesAreReadAsFleetReadsThem(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	const absent = "{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{name: db, version: 1.0.0, repository: $REPO, condition: db.enabled}]}"
	commit := git.Push(framework.GitFiles{
		".fleetignore":          "kept.yaml",
		"apps/web/fleet.yaml":   inNS,
		"apps/web/.fleetignore": "ignored.yaml",
		"apps/web/kept.yaml":    framework.GitConfigMap("kept", "1"),
		"apps/web/other.yaml":   framework.GitConfigMap("other", "1"),
		"apps/web/ignored.yaml": framework.GitConfigMap("ignored", "1"),
		"apps/.old/fleet.yaml":  inNS,
		"apps/.old/cm.yaml":     framework.GitConfigMap("hidden", "1"),
		".named/fleet.yaml":     inNS,
		".named/cm.yaml":        framework.GitConfigMap("named", "1"),

		"apps/remote/fleet.yaml":  inNS + "helm: {repo: $REPO, chart: app}",
		"apps/remote/beside.yaml": framework.GitConfigMap("beside", "1"),

		"apps/several/fleet.yaml":                 inNS + "yaml: {overlays: [a]}",
		"apps/several/both.yaml":                  framework.GitConfigMap("first", "1") + "---\n" + framework.GitConfigMap("second", "1"),
		"apps/several/overlays/a/both_patch.yaml": "data: {v: patched}",

		"apps/disabled/fleet.yaml":        inNS + "helm: {disableDependencyUpdate: true, values: {db: {enabled: false}}}",
		"apps/disabled/Chart.yaml":        absent,
		"apps/disabled/templates/cm.yaml": framework.GitConfigMap("without-db", "1"),
		"enabled/fleet.yaml":              inNS + "helm: {disableDependencyUpdate: true, values: {db: {enabled: true}}}",
		"enabled/Chart.yaml":              absent,
	})
	w.GitRepo("apps", "paths: [apps, .named]")
	w.GitRepo("enabled", "paths: [enabled]")
	w.Eventually(w.Synced("apps", commit), w.NotReady("GitRepo", "enabled", "dependencies", "db"),
		w.Event("GitRepo", "apps", "apps/remote/beside.yaml", "not deployed"), w.Event("GitRepo", "apps", "apps/several/both.yaml", "first document"))
	w.Now(one.Exists("ConfigMap", "kept"), one.Exists("ConfigMap", "named"), one.Exists("ConfigMap", "without-db"),
		one.Data("ConfigMap", "first", "v", "patched"), one.Absent("ConfigMap", "second"),
		one.Absent("ConfigMap", "ignored"), one.Absent("ConfigMap", "hidden"), one.Absent("ConfigMap", "beside"))

	for _, command := range []*framework.Command{
		w.Drover("check", "-n", "$NS"), framework.DroverCommand(t, "check", "-f", "apps/remote"), framework.DroverCommand(t, "render", "apps/remote"),
	} {
		command.Dir = git.Dir
		if result := command.Run(); !strings.Contains(result.Stdout+result.Stderr, "apps/remote/beside.yaml: this manifest is not deployed") {
			t.Errorf("drover %q does not name the manifest:\n%s%s", command.Args, result.Stdout, result.Stderr)
		}
	}
}

func TestHooksOfManifestsAndKustomizations(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		commit := git.Push(framework.GitFiles{
			"raw/fleet.yaml": inNS,
			"raw/cm.yaml":    framework.GitConfigMap("raw", "1"),
			"raw/hooks.yaml": hookYAML("raw-goodbye", "pre-delete", sandbox.Ready) + "\n---\n" + hookYAML("raw-hello", "pre-install", sandbox.Ready),

			"built/fleet.yaml":         inNS,
			"built/kustomization.yaml": "{namePrefix: built-, resources: [cm.yaml, hook.yaml]}",
			"built/cm.yaml":            framework.GitConfigMap("cm", "1"),
			"built/hook.yaml":          hookYAML("goodbye", "pre-delete", sandbox.Ready),

			"both/fleet.yaml":          inNS,
			"both/Chart.yaml":          "{apiVersion: v2, name: both, version: 1.0.0}",
			"both/templates/cm.yaml":   framework.GitConfigMap("cm", "1"),
			"both/templates/hook.yaml": hookYAML("hello", "post-install", sandbox.Ready),
			"both/kustomization.yaml":  "namePrefix: both-",
		})
		w.GitRepo("apps", "")
		w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: written}, spec: {defaultNamespace: $NS,
  targets: [{clusterSelector: {}}], resources: [{content: ` + framework.ToJSON(hookYAML("written-goodbye", "pre-delete", sandbox.Ready)) + `}]}}`)
		w.Eventually(w.Synced("apps", commit), w.Ready("Bundle", "written"))
		w.Now(one.Absent("Job", "raw-goodbye"), one.Absent("Job", "built-goodbye"), one.Absent("Job", "written-goodbye"),
			one.Exists("Job", "raw-hello"), one.Exists("Job", "both-hello"), one.Absent("Job", "hello"))

		w.Delete("GitRepo", "apps")
		w.Eventually(w.Absent("GitRepo", "apps"), one.Exists("Job", "raw-goodbye"), one.Exists("Job", "built-goodbye"), one.Absent("ConfigMap", "raw"))
	})
}

// bundleAsFleetBuiltIt writes a GitRepo's Bundle with these files, and its deployment to the Cluster "edge".
func bundleAsFleetBuiltIt(w *framework.Workspace, name string, files framework.GitFiles, running ...string) {
	w.T.Helper()
	var resources []fleet.BundleResource
	for file, content := range files {
		resources = append(resources, fleet.BundleResource{Name: file, Content: content})
	}
	w.Set("NAME", name)
	w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: $NAME, labels: {fleet.cattle.io/repo-name: apps}}
spec: {defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: ` + framework.ToJSON(resources) + `}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleDeployment
metadata:
  name: $NAME
  labels: {fleet.cattle.io/bundle-name: $NAME, fleet.cattle.io/bundle-namespace: $NS, fleet.cattle.io/repo-name: apps,
    fleet.cattle.io/cluster: edge, fleet.cattle.io/cluster-namespace: $NS}
spec: {deploymentID: "s-$NAME:abc", options: {defaultNamespace: $NS}}`)
	var listed []string
	for _, object := range running {
		listed = append(listed, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, namespace: $NS, name: %s}", object))
	}
	w.Patch("BundleDeployment", name, "status: {resources: ["+strings.Join(listed, ", ")+"]}", "status")
}

func TestCheckListsWhatATakeoverWouldChange(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.StopServer()
	git := w.Git()
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {kubeConfigSecret: edge}}")
	w.GitRepo("apps", "")
	deployed := framework.GitFiles{"a.yaml": framework.GitConfigMap("a", "1"), "b.yaml": framework.GitConfigMap("b", "1")}
	bundleAsFleetBuiltIt(w, "apps-web", deployed, "a", "b")
	git.Push(framework.GitFiles{"web/fleet.yaml": inNS, "web/a.yaml": deployed["a.yaml"], "web/b.yaml": deployed["b.yaml"], "web/README.md": "New."})
	c := framework.NewTerminal(w)
	c.Run(0, "", "check")

	unbuilt := framework.GitFiles{"kustomization.yml": "resources: [listed.yaml]", "listed.yaml": framework.GitConfigMap("listed", "1"), "extra.yaml": framework.GitConfigMap("extra", "1")}
	bundleAsFleetBuiltIt(w, "apps-yml", unbuilt, "listed", "extra")
	bundleAsFleetBuiltIt(w, "apps-gone", framework.GitFiles{"c.yaml": framework.GitConfigMap("c", "1")}, "c", "left-over")
	next := framework.GitFiles{
		"web/a.yaml": framework.GitConfigMap("a", "2"), "web/b.yaml": framework.GitConfigMap("shared", "1"),
		"yml/fleet.yaml": inNS, "second/fleet.yaml": inNS + "helm: {takeOwnership: true}", "second/cm.yaml": framework.GitConfigMap("shared", "2"),
	}
	for name, content := range unbuilt {
		next["yml/"+name] = content
	}
	git.Push(next)
	result := c.Run(1, "", "check")
	for _, line := range []string{
		"release $NS/apps-web on edge\n    prune ConfigMap $NS/b\n    change ConfigMap $NS/a\n    add ConfigMap $NS/shared\n",
		"release $NS/apps-yml on edge\n    prune ConfigMap $NS/extra\n\n",
		"release $NS/apps-gone on edge\n    prune ConfigMap $NS/c\n    prune ConfigMap $NS/left-over\n",
		"Bundle $NS/apps-yml: Drover builds its kustomization.yml",
		"Bundle $NS/apps-web: on edge: ConfigMap $NS/shared is also in Bundle $NS/apps-second",
	} {
		if !strings.Contains(result.Stdout, w.Expand(line)) {
			t.Errorf("the report lacks %q:\n%s", w.Expand(line), result.Stdout)
		}
	}
}
