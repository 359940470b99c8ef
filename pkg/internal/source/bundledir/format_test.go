package bundledir

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestCommitOfTheFirstReleaseIsBuiltAsBefore(t *testing.T) {
	r := repo{
		".fleetignore":               "inherited.yaml",
		"raw/fleet.yaml":             "",
		"raw/a.yaml":                 configMap("a"),
		"raw/inherited.yaml":         configMap("inherited"),
		".old/fleet.yaml":            "",
		".old/a.yaml":                configMap("old"),
		"yml/fleet.yaml":             "",
		"yml/kustomization.yml":      "resources: [a.yaml]",
		"yml/a.yaml":                 configMap("a"),
		"chart/fleet.yaml":           "",
		"chart/Chart.yaml":           chartYAML("a", "1.0.0"),
		"chart/.helmignore":          "draft.yaml",
		"chart/templates/draft.yaml": configMap("draft"),
	}
	gitRepo := &fleet.GitRepo{Status: fleet.GitRepoStatus{PollingCommit: "abc", Handled: fleet.GitRepoHandled{Request: "v1:a/"}}}
	built := func(commit string) (all []string) {
		o := ForGitRepo(gitRepo)
		o.Commit = commit
		for _, b := range r.build(o).Bundles {
			all = append(all, b.Source+": "+strings.Join(resourceNames(b.Bundle), " "))
		}
		return all
	}
	equal(t, built("abcdef"), []string{
		".old/fleet.yaml: a.yaml", "chart/fleet.yaml: Chart.yaml templates/draft.yaml", "raw/fleet.yaml: a.yaml", "yml/fleet.yaml: a.yaml kustomization.yml",
	})
	current := []string{
		"chart/fleet.yaml: .helmignore Chart.yaml", "raw/fleet.yaml: a.yaml inherited.yaml", "yml/fleet.yaml: .drover/format a.yaml kustomization.yml",
	}
	equal(t, built("fedcba"), current)
	gitRepo.Status.Handled.Request = "v2:a/"
	equal(t, built("abcdef"), current)
}

func TestStoredBundleKeepsItsFormat(t *testing.T) {
	r := repo{"kustomization.yml": "resources: [a.yaml]", "a.yaml": configMap("a"), "b.yaml": configMap("b")}
	r.renders(t, "", "{kind:ConfigMap,metadata:{name:a}}", "{kind:ConfigMap,metadata:{name:b}}")
	takesHooks := func(resources []fleet.BundleResource) bool {
		rendering, err := renderingOf("bundle", "", resources, Selection{})
		if err != nil {
			t.Fatal(err)
		}
		return rendering.PostRenderHooks
	}
	equal(t, takesHooks(r.resources()), true)
	equal(t, takesHooks(InFirstFormat(r.resources())), false)

	r[formatFile] = "2"
	r.renders(t, "", "{kind:ConfigMap,metadata:{name:a}}")
	equal(t, takesHooks(InFirstFormat(r.resources())), true)
	r[formatFile] = "3"
	r.refuses(t, "", `format "3"`)
}

func TestKustomizationReachesOutOfItsDirectory(t *testing.T) {
	r := repo{
		"envs/app/fleet.yaml":               "targets: [{clusterName: raw, kustomize: {dir: .}}, {clusterName: prod, kustomize: {dir: .prod}}]",
		"envs/app/a.yaml":                   configMap("a"),
		"envs/app/.hidden.yaml":             configMap("hidden"),
		"envs/app/.prod/kustomization.yaml": "resources: [../../../base]",
		"base/kustomization.yaml":           "{resources: [b.yaml], transformers: [plugins/patch.yaml]}",
		"base/b.yaml":                       configMap("b"),
		"base/unlisted.yaml":                configMap("unlisted"),
		"base/plugins/patch.yaml":           "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: data.yaml}",
		"base/data.yaml":                    configMap("b") + "data: {k: v}",
	}
	o := Options{Paths: []string{"envs/app"}}
	equal(t, r.deployed(t, o), []string{"{kind:ConfigMap,metadata:{name:a}}", "{data:{k:v},kind:ConfigMap,metadata:{name:b}}"})
	if names := resourceNames(r.one(t, o)); slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, "unlisted") }) {
		t.Errorf("the Bundle holds a file that nothing refers to: %v", names)
	}
	equal(t, r.build(o).Warnings[0].String(), "envs/app/.hidden.yaml: this manifest is not deployed, since its name starts with a dot, as in Fleet")

	loop := repo{"app/kustomization.yaml": "resources: [../other]", "other/kustomization.yaml": "resources: [self]", "other/self": "->."}
	_ = loop.mustFail(t, Options{Paths: []string{"app"}}, "form a loop")
	ignored := repo{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a"), ".fleetignore": "a.yaml"}
	_ = ignored.mustFail(t, Options{}, `"a.yaml" is neither a file of the Bundle`)
}

func TestChartHasTheHiddenFilesThatItCanRead(t *testing.T) {
	r := repo{
		"fleet.yaml": "helm: {chart: .helm}", ".env": "TOKEN=a",
		".helm/Chart.yaml": chartYAML("a", "1.0.0"), ".helm/.env": "TOKEN=b", ".helm/files/.htaccess": "deny",
		".helm/templates/a.yaml": `{apiVersion: v1, kind: {{ .Files.Get "files/.htaccess" }} }`,
	}
	equal(t, resourceNames(r.one(t, Options{})), []string{".helm/Chart.yaml", ".helm/files/.htaccess", ".helm/templates/a.yaml"})
	equal(t, r.deployed(t, Options{}), []string{"{kind:deny}"})
}

func TestHooksWithoutANameOfTheirOwnPassThroughKustomize(t *testing.T) {
	const hook = "  annotations: {helm.sh/hook: pre-install}\n"
	repo{
		"Chart.yaml": chartYAML("a", "1.0.0"), "kustomization.yaml": "namePrefix: x-",
		"templates/a.yaml": configMap("a"), "templates/b.yaml": configMap("a") + hook,
		"templates/c.yaml": strings.Replace(configMap("c-"), "name", "generateName", 1) + hook,
	}.renders(t, "", "{kind:ConfigMap,metadata:{name:x-a}}", "{kind:ConfigMap,metadata:{annotations:{helm.sh/hook:pre-install},name:x-a}}",
		"{kind:ConfigMap,metadata:{annotations:{helm.sh/hook:pre-install},generateName:x-c-}}")
}

func TestLockFileMustFitTheChart(t *testing.T) {
	server := newChartServer(t)
	r := repo{
		"Chart.yaml": chartYAML("top", "1.0.0") + "dependencies: [{name: app, version: 1.x, repository: " + server.URL + "}]",
		"Chart.lock": "dependencies: [{name: app, version: 1.1.0, repository: " + server.URL + "/}]",
	}
	equal(t, r.deployed(t, Options{}), []string{"{kind:app,version:v1.1.0}"})
	r["Chart.yaml"] = strings.Replace(r["Chart.yaml"], "1.x", "2.x", 1)
	_ = r.mustFail(t, Options{}, "Chart.lock is out of sync", "helm dependency update")
}

func TestOnlyCiphertextThatWouldBeDeployedIsRefused(t *testing.T) {
	const encrypted = "token: ENC[AES256_GCM,data:YQ==,iv:YQ==,tag:YQ==,type:str]\nsops: {version: 3.9.0}\n"
	repo{"other-tool.yaml": encrypted, "a.yaml": configMap("a") + "sops: {version: 3.9.0}"}.
		renders(t, "", "{kind:ConfigMap,metadata:{name:a},sops:{version:3.9.0}}")
	forOperator := repo{"a.yaml": strings.Replace(configMap("a"), "ConfigMap", "SopsSecret", 1) + encrypted}
	equal(t, resourceNames(forOperator.one(t, Options{})), []string{"a.yaml"})

	repo{"a.yaml": configMap("a") + "---\n" + configMap("b") + encrypted}.refuses(t, "", "a.yaml: it is encrypted with SOPS")
	repo{"a.yaml": utf16LE(configMap("a") + encrypted)}.refuses(t, "", "a.yaml: it is encrypted with SOPS")
	repo{"a.yaml": configMap("a"), "overlays/x/a_patch.yaml": encrypted}.refuses(t, "yaml: {overlays: [x]}", "a_patch.yaml: it is encrypted with SOPS")
	repo{"kustomization.yaml": "secretGenerator: [{name: a, files: [a=a.ini]}]", "a.ini": "[a]\nb = ENC[x]\n\n[sops]\nversion = 3.9.0\nmac = ENC[y]\n"}.
		refuses(t, "", "a.ini: it is encrypted with SOPS")
	for _, reformatted := range []string{
		"A=\"ENC[x]\"\nsops_mac=\"ENC[y]\"\n", "export A=ENC[x]\nexport sops_mac=ENC[y]\n", "A = ENC[x]\nsops_mac = ENC[y]\n",
		"[a]\nb = 'ENC[x]'\n[sops] \n\nMAC = 'ENC[y]'\n",
	} {
		repo{"kustomization.yaml": "secretGenerator: [{name: a, files: [a]}]", "a": reformatted}.
			refuses(t, "", "a: it is encrypted with SOPS")
	}
	_ = repo{"kustomization.yaml": "configMapGenerator: [{name: a, files: [a.py]}]", "a.py": "sops_mac = 'ENC[AES256_GCM,'\n"}.
		one(t, Options{})
	repo{"a.yaml": configMap("a") + "data:\n  env: |-\n    sops_mac=ENC[y]\n"}.
		renders(t, "", "{data:{env:sops_mac=ENC[y]},kind:ConfigMap,metadata:{name:a}}")
	_ = repo{"fleet.yaml": encrypted, "a.yaml": configMap("a")}.mustFail(t, Options{}, "fleet.yaml: it is encrypted with SOPS")
}

func TestManifestsInOtherEncodingsAreRefused(t *testing.T) {
	const manifest = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: é😀\uFFFD}}\n"
	for _, in := range []encoding.Encoding{
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		saved, _ := in.NewEncoder().String(manifest)
		for _, r := range []repo{
			{"a.yaml": saved}, {"templates/a.yaml": saved}, {"a.yaml": saved, "kustomization.yaml": "resources: [a.yaml]"},
		} {
			objects, err := render(r.resources(), fleet.BundleDeploymentOptions{})
			if err == nil || !strings.Contains(err.Error(), "a.yaml: the data has zero bytes") {
				t.Errorf("%s: got %q, %v", in, objects, err)
			}
		}
		if !declaresSecret([]byte(saved)) {
			t.Errorf("%s: the Secret is not found", in)
		}
	}
}
