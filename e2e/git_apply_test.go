package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestApplyPrintsWithoutACluster(t *testing.T) {
	t.Parallel()
	checkout := gitserver.New(t).Repo("shop")
	commit := checkout.Commit(framework.GitFiles{
		"web/fleet.yaml": "helm: {values: {big: 9007199254740993}}\npasued: true", "web/prod.yaml": "defaultNamespace: prod",
		"web/cm.yaml": framework.GitConfigMap("a", "1"), "web/odd.txt": "\x7f\u0085\u2028 \r\n",
		"bad/fleet.yaml": "a: b\n c: d", "targets.txt": "{targets: [{clusterName: a}], targetRestrictions: [{clusterName: a}]}",
	})
	run := func(stdin string, args ...string) (fleet.Bundle, framework.CommandResult) {
		command := framework.DroverCommand(t, append([]string{"apply", "-o", "-"}, args...)...)
		command.Dir, command.Stdin = checkout.Dir, stdin
		result := command.Run()
		var b fleet.Bundle
		framework.NoError(t, yaml.UnmarshalStrict([]byte(result.Stdout), &b))
		return b, result
	}

	b, printed := run("", "-l", "team=a", "--targets-file", "targets.txt", "-a", "deployer", "--target-namespace", "forced", "--paused",
		"--sync-generation", "3", "--keep-resources", "--correct-drift", "shop", "web")
	resources := b.Spec.Resources
	b.Spec.Resources = nil
	want := `{"kind":"Bundle","apiVersion":"fleet.cattle.io/v1alpha1","metadata":{"name":"shop-web","namespace":"fleet-local",` +
		`"labels":{"fleet.cattle.io/commit":"` + commit + `","fleet.cattle.io/repo-name":"shop","team":"a"}},` +
		`"spec":{"namespace":"forced","serviceAccount":"deployer","keepResources":true,"forceSyncGeneration":3,"correctDrift":{"enabled":true},` +
		`"helm":{"values":{"big":9007199254740993}},"paused":true,"targets":[{"clusterName":"a","namespace":"forced"}],"targetRestrictions":[{"clusterName":"a"}]}}`
	if got := framework.ToJSON(b); got != want || printed.Code != 0 || len(resources) != 3 || resources[1].Content != "\x7f\u0085\u2028 \r\n" {
		t.Errorf("got %s\nwant %s\nwith %q and %+v", got, want, resources, printed)
	}
	if !strings.Contains(printed.Stderr, `web/fleet.yaml:2: unknown key "pasued" is ignored; did you mean "paused"?`) {
		t.Errorf("the warning is not in %q", printed.Stderr)
	}

	if b, _ := run("", "-c", "--driven-scan", "--driven-scan-sep", ",", "shop", "web,prod.yaml"); b.Name != "shop-web-prod" ||
		b.Spec.DefaultNamespace != "prod" || b.Spec.Resources[0].Encoding != "base64+gz" {
		t.Errorf("a driven scan gives %s", framework.ToJSON(b))
	}
	if b, _ := run(printed.Stdout, "-f", "-", "-n", "other", "shop"); b.Namespace+"/"+b.Name != "other/shop-web" || len(b.Spec.Resources) != 3 {
		t.Errorf("a finished Bundle gives %s", framework.ToJSON(b))
	}
	for want, args := range map[string][]string{
		"bad/fleet.yaml: line 2": {"shop"}, "no resource found": {"shop", "absent"}, "a NAME is needed": nil,
		"give one of them": {"--oci-registry-secret", "x", "shop"}, "--bundle-file": {"-f", "web/prod.yaml", "shop"},
	} {
		if _, result := run("", args...); result.Code == 0 || result.Stdout != "" || !strings.Contains(result.Stderr, want) {
			t.Errorf("%q gives %+v, want a failure with %q", args, result, want)
		}
	}
}

func TestApplyWritesAndPrunes(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, dir := w.Cluster("one"), t.TempDir()
	apply := func(files framework.GitFiles) framework.CommandResult {
		framework.NoError(t, w.ExpandFiles(files).Write(dir))
		command := w.Drover("apply", "-n", "$NS", "shop")
		command.Dir = dir
		return command.Run()
	}
	says := func(result framework.CommandResult, texts ...string) framework.Check {
		return func() error {
			return framework.Expect(w.Mentions(result.Stdout+result.Stderr, texts), "%+v lacks one of %q", result, texts)
		}
	}
	const everywhere = inNS + "targets: [{clusterSelector: {}}]\n"

	result := apply(withChart(framework.GitFiles{
		"a/fleet.yaml": everywhere + "helm: {values: {a: 1}}", "b/fleet.yaml": everywhere, "b/cm.yaml": framework.GitConfigMap("b", "1"),
	}, "a"))
	w.Eventually(says(result, "shop-a created"), w.Ready("Bundle", "shop-a"), w.Ready("Bundle", "shop-b"), one.Values("shop-a", "a: 1"))
	w.Now(w.Field("Bundle", "shop-a", ".spec.helm.values", ""))
	unchanged := []framework.Check{w.Untouched("Secret", "shop-a"), w.Field("Bundle", "shop-a", ".metadata.generation", "1"), one.SameUID("ConfigMap", "b", one.UID("ConfigMap", "b"))}
	w.Now(says(apply(nil), "shop-a unchanged", "shop-b unchanged"))

	framework.NoError(t, os.Rename(filepath.Join(dir, "b"), filepath.Join(dir, "moved")))
	w.Eventually(says(apply(nil), "shop-b retiring"), w.Absent("Bundle", "shop-b"), w.Ready("Bundle", "shop-moved"))
	w.Now(unchanged...)

	// A move in two steps: the copy, which clashes, then the removal.
	w.Now(says(apply(framework.GitFiles{"copy/fleet.yaml": everywhere, "copy/cm.yaml": framework.GitConfigMap("b", "1")}), "shop-copy created"))
	w.Eventually(says(apply(framework.GitFiles{"moved": gitserver.Removed}), "shop-moved retiring"), w.Absent("Bundle", "shop-moved"), w.Ready("Bundle", "shop-copy"))
	w.Now(unchanged...)

	if result = apply(framework.GitFiles{"a": gitserver.Removed, "copy/fleet.yaml": "["}); result.Code == 0 {
		t.Errorf("a broken file gives %+v", result)
	}
	w.Consistently(unchanged...)
	w.Eventually(says(apply(framework.GitFiles{"copy/fleet.yaml": everywhere}), "shop-a deleted"), one.NoRelease("shop-a"), w.Absent("Secret", "shop-a"))
}
