package e2e

import (
	"crypto/sha1"
	"fmt"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// installAsFleetsManifests leaves the release that Fleet makes of a directory without a chart: it has a chart of the Bundle's name.
func installAsFleetsManifests(w *framework.Workspace, at framework.Client, bundle string, data map[string]string) {
	w.T.Helper()
	chart := sandbox.Chart{Name: bundle, Version: "v0.0.0+git-0123456789ab"}.With("Chart.yaml", fmt.Sprintf(
		"{apiVersion: v2, name: %s, version: v0.0.0+git-0123456789ab, annotations: {fleet.cattle.io/bundle-id: %[1]s}}", bundle))
	for name, value := range data {
		chart = chart.With("templates/"+name+".yaml", fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, data: {v: %q}, metadata: {name: %s,
  labels: {objectset.rio.cattle.io/hash: "%x"}, annotations: {objectset.rio.cattle.io/id: default-%s}}}`,
			value, name, sha1.Sum([]byte("default-"+bundle)), bundle))
	}
	path, err := framework.Sandbox(w.T).WriteFile("fleet.tgz", chart.Archive())
	framework.NoError(w.T, err)
	at.Helm4("install", bundle, path, "--create-namespace").Output()
}

func TestFleetsManifestsAreAdoptedWithoutARevision(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		installAsFleetsManifests(w, one.Client, "site-raw", map[string]string{"a": "1", "b": "2"})
		installAsFleetsManifests(w, one.Client, "site-built", map[string]string{"built-c": "3"})
		installAsFleetsManifests(w, one.Client, "site-edited", map[string]string{"d": "old", "dropped": "4"})
		untouched := framework.AllOf(one.Untouched("ConfigMap", "a"), one.Untouched("ConfigMap", "b"), one.Untouched("ConfigMap", "built-c"))

		remote := w.Git()
		commit := remote.Push(framework.GitFiles{
			"raw/fleet.yaml": inNS, "raw/all.yaml": framework.GitConfigMap("b", "2") + "---\n" + framework.GitConfigMap("a", "1"),
			"built/fleet.yaml": inNS, "built/c.yaml": framework.GitConfigMap("c", "3"), "built/kustomization.yaml": "{namePrefix: built-, resources: [c.yaml]}",
			"edited/fleet.yaml": inNS, "edited/d.yaml": framework.GitConfigMap("d", "new"),
		})
		w.GitRepo("site", "paths: [raw, built, edited]")
		w.Eventually(w.Synced("site", commit), one.Deployed("site-edited", 2), one.Data("ConfigMap", "d", "v", "new"), one.Absent("ConfigMap", "dropped"))
		w.Now(one.Deployed("site-raw", 1), one.Deployed("site-built", 1), untouched)

		w.Delete("GitRepo", "site")
		w.Eventually(w.Absent("GitRepo", "site"), one.Absent("ConfigMap", "a"), one.Absent("ConfigMap", "built-c"))
	})
}
