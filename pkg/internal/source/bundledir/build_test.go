package bundledir

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// repo maps paths to contents. "->x" is a link to x.
type repo map[string]string

func (r repo) fs() fs.FS {
	out := fstest.MapFS{}
	for name, content := range r {
		out[name] = &fstest.MapFile{Data: []byte(content)}
		if destination, ok := strings.CutPrefix(content, "->"); ok {
			out[name] = &fstest.MapFile{Data: []byte(destination), Mode: fs.ModeSymlink}
		}
	}
	return out
}

func (r repo) build(o Options) Result {
	o.Name = "repo"
	return Build(context.Background(), r.fs(), o)
}

func (r repo) one(t *testing.T, o Options) *fleet.Bundle {
	t.Helper()
	result := r.build(o)
	if result.Err() != nil || len(result.Bundles) != 1 {
		t.Fatalf("%d Bundles, and: %v", len(result.Bundles), result.Err())
	}
	return result.Bundles[0].Bundle
}

func (r repo) mustFail(t *testing.T, o Options, texts ...string) error {
	t.Helper()
	err := r.build(o).Err()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want an error with %q", err, text)
		}
	}
	return err
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func chartYAML(name, version string) string {
	return fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version)
}

func names(result Result) (out []string) {
	for _, b := range result.Bundles {
		out = append(out, b.Bundle.Name)
	}
	return out
}

func resourceNames(b *fleet.Bundle) (out []string) {
	for _, r := range b.Spec.Resources {
		out = append(out, r.Name)
	}
	return out
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestDiscovery(t *testing.T) {
	r := repo{
		"README.md": "", ".git/fleet.yaml": "", ".git/a.yaml": configMap("a"),
		"apps/my_app/fleet.yaml": "", "apps/my_app/a.yaml": configMap("a"),
		"apps/my_app/inner/fleet.yml": "name: custom", "apps/my_app/inner/b.yaml": configMap("b"),
		"apps/empty/fleet.yaml": "",
		"plain/deep/c.yml":      configMap("c"), "plain/prod.yaml": "defaultNamespace: prod",
	}
	for _, c := range []struct {
		o    Options
		want []string
	}{
		{Options{}, []string{"repo", "repo-apps-my-app-d9b93c17", "custom"}},
		{Options{Paths: []string{"/apps/"}}, []string{"repo-apps-my-app-d9b93c17", "custom"}},
		{Options{Paths: []string{"apps/my*", "./apps/my_app/inner", "p*", "gone"}}, []string{"repo-apps-my-app-d9b93c17", "custom", "repo-plain"}},
		{Options{Paths: []string{"plain"}, OptionsFile: "prod.yaml"}, []string{"repo-plain-prod"}},
		{Options{Paths: []string{"apps"}, Bundles: []fleet.BundlePath{{Base: "plain"}, {Base: "plain", Options: "prod.yaml"}}}, []string{"repo-plain", "repo-plain-prod"}},
	} {
		result := r.build(c.o)
		if result.Err() != nil {
			t.Error(result.Err())
		}
		equal(t, names(result), c.want)
	}
	_ = r.mustFail(t, Options{Paths: []string{"gone"}}, "no resource found", "gone")
	_ = r.mustFail(t, Options{Paths: []string{"../x"}}, "leaves the repository")
	_ = r.mustFail(t, Options{Bundles: []fleet.BundlePath{{Base: "plain", Options: "dev.yaml"}}}, "plain/dev.yaml")
	clash := repo{"a/b/fleet.yaml": "", "a/b/x.yaml": "", "a-b/fleet.yaml": "", "a-b/x.yaml": ""}
	_ = clash.mustFail(t, Options{}, "a/b/fleet.yaml", "a-b/fleet.yaml", "same Bundle name")
	equal(t, names(clash.build(Options{})), nil)
}

func TestContents(t *testing.T) {
	r := repo{
		"app/fleet.yaml":   "helm: {valuesFiles: [./v.yaml]}\ntargetCustomizations: [{clusterName: a, helm: {valuesFiles: [sub/w.yaml]}}]",
		"app/.fleetignore": "\ufeff# note\r\n*.md  # docs\r\ntmp/*\r\nspace\\ \r\n!keep.md\r\nsub/b.yaml\r\n\\#hash\r\n",
		"app/v.yaml":       "", "app/sub/w.yaml": "", "app/.hidden": "", "app/.dir/a.yaml": "",
		"app/keep.md": "", "app/sub/tmp/x.yaml": "", "app/tmp": "a file", "app/space ": "", "app/#hash": "",
		"app/sub/.fleetignore": "a.yaml", "app/sub/a.yaml": "", "app/sub/b.yaml": "", "app/a.yaml": configMap("a"),
		"app/logo.png": "\x89PNG\xff", "app/link.txt": "->sub/../tmp", "app/mirror": "->sub", "app/out.md": "->/etc/hosts",
	}
	b := r.one(t, Options{Paths: []string{"app"}})
	equal(t, resourceNames(b), []string{"a.yaml", "link.txt", "logo.png", "mirror/b.yaml", "mirror/w.yaml", "sub/b.yaml", "tmp"})
	equal(t, b.Spec.Resources[1], fleet.BundleResource{Name: "link.txt", Content: "a file"})
	equal(t, b.Spec.Resources[2].Encoding, "base64+gz")
	equal(t, fmt.Sprint(r.build(Options{Paths: []string{"app"}}).Warnings),
		`[app/.fleetignore:5: "!keep.md" has no effect: a pattern cannot be negated app/.fleetignore:6: "sub/b.yaml" has no effect: patterns match base names only, as in "b.yaml"]`)

	below := repo{".fleetignore": "a.yaml", "app/fleet.yaml": "", "app/a.yaml": configMap("a"), "app/b.yaml": configMap("b")}
	equal(t, resourceNames(below.one(t, Options{})), []string{"a.yaml", "b.yaml"})
}

func TestNothingLeavesTheRepository(t *testing.T) {
	for name, r := range map[string]repo{
		"app/x.yaml: a symbolic link that leaves":  {"app/x.yaml": "->/etc/hosts"},
		"app/y.yaml: a symbolic link that leaves":  {"app/y.yaml": "->../../other.txt"},
		"app/z: a symbolic link that leaves":       {"app/z": "->../../.."},
		"app/d/up: symbolic links form a loop":     {"app/d/up": "->.."},
		"app/gone: the symbolic link is broken":    {"app/gone": "->nothing"},
		`helm.chart "../.git": it leads into .git`: {"app/fleet.yaml": "targets: [{clusterName: a}, {clusterName: b, helm: {chart: ../.git}}]"},
		"valuesFiles: .git/config: it leads into":  {"app/fleet.yaml": "helm: {valuesFiles: [../.git/config]}"},
		"app/g: a symbolic link into .git":         {"app/g": "->../.git/config"},
		`helm.chart "../d" holds no Chart.yaml`:    {"app/fleet.yaml": "targets: [{clusterName: a}, {clusterName: b, helm: {chart: ../d}}]", "d/key": ""},
		"app/fleet.yaml: it leaves":                {"app/fleet.yaml": "->../../x"},
		"valuesFiles: ../v.yaml: it leaves":        {"app/fleet.yaml": "helm: {valuesFiles: [../../v.yaml]}"},
		`helm.chart "../../c": it leaves`:          {"app/fleet.yaml": "helm: {chart: ../../c}"},
		`helm.chart "/srv/c" is not in the repo`:   {"app/fleet.yaml": "helm: {chart: /srv/c}"},
		"never from a path or file:// URL":         {"app/fleet.yaml": "helm: {chart: 'file:///srv/c.tgz'}"},
		"a file:// repository is refused":          {"app/fleet.yaml": "helm: {chart: 'git::file:///srv/c'}"},
		"file:///srv/c: it leaves":                 {"app/Chart.yaml": chartYAML("a", "1.0.0") + "dependencies: [{name: c, repository: 'file:///srv/c'}]"},
		"../c: it leaves the repository":           {"app/Chart.yaml": chartYAML("a", "1.0.0") + "dependencies: [{name: c, repository: 'file://../../c'}]"},
		`"../../base": it leaves the repository`:   {"app/kustomization.yaml": "resources: [../../base]"},
		"dependencies form a loop, or nest deeper": {"app/Chart.yaml": chartYAML("a", "1.0.0") + "dependencies: [{name: a, repository: 'file://.'}]"},
	} {
		r["other.txt"], r["app/a.yaml"], r[".git/config"] = "", configMap("a"), "token: x"
		if err := r.mustFail(t, Options{Paths: []string{"app"}}, name); !fault.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
}

func TestTargetsAndSettings(t *testing.T) {
	r := repo{"a.yaml": configMap("a"), "one.yaml": "a: {x: file, big: 9007199254740993}", "two.yaml": "a: {x: null}", "fleet.yaml": `
labels: {team: file, fleet.cattle.io/repo-name: other, fleet.cattle.io/fleet-helm-name: other, country: NO, release: 1.10}
annotations: {drover.io/retiring: "true", drover.io/max-removals: 9, note: kept}
serviceAccount: file
forceSyncGeneration: 9
helm: {values: {a: {x: inline, z: yes}}, valuesFiles: [one.yaml]}
targetCustomizations:
- {clusterName: b, namespace: b, serviceAccount: own, helm: {valuesFiles: [one.yaml, two.yaml]}}
targets:
- {name: first, clusterName: a}
`}
	gitRepo := &fleet.GitRepo{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": "repo", "own": "repo"}, Annotations: map[string]string{"drover.io/max-removals": "1", "other": "x"}},
		Spec:       fleet.GitRepoSpec{TargetNamespace: "forced", ServiceAccount: "repo", KeepResources: true, CorrectDrift: &fleet.CorrectDrift{Force: true}},
	}
	b := r.one(t, ForGitRepo(gitRepo))
	equal(t, b.Labels, map[string]string{"team": "file", "own": "repo", fleet.LabelRepo: "repo", "country": "NO", "release": "1.10"})
	equal(t, b.Annotations, map[string]string{"drover.io/max-removals": "1", "note": "kept"})
	b.Spec.Resources = nil
	got, _ := json.Marshal(b.Spec)
	equal(t, string(got), `{"namespace":"forced","serviceAccount":"repo","keepResources":true,`+
		`"helm":{"values":{"a":{"big":9007199254740993,"x":"file","z":true}}},`+
		`"targets":[{"name":"first","clusterName":"a","namespace":"forced"},`+
		`{"name":"target001","clusterName":"b","namespace":"forced","serviceAccount":"own","helm":{"values":{"a":{"big":9007199254740993,"x":null}}}},`+
		`{"name":"default","clusterGroup":"default","namespace":"forced"}],"targetRestrictions":[{"name":"default","clusterGroup":"default"}]}`)

	r["fleet.yaml"] = "overrideTargets: [{clusterName: only}]"
	b = r.one(t, ForGitRepo(&fleet.GitRepo{}))
	only := []fleet.Selection{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: "only"}}}
	equal(t, b.Spec.TargetRestrictions, only)
	equal(t, b.Spec.Targets, asTargets(only))

	r["fleet.yaml"] = ""
	b = r.one(t, Options{})
	equal(t, b.Spec.Targets, asTargets([]fleet.Selection{defaultSelection}))
	equal(t, b.Spec.TargetRestrictions, nil)
}

func TestFleetYAMLFaults(t *testing.T) {
	for content, want := range map[string]string{
		"helm:\n\tchart: x":                            "app/fleet.yaml: line 2: invalid YAML",
		"paused: false\ntargetCustomizations: {a: b}":  "app/fleet.yaml: line 2: targetCustomizations must be a list",
		"helm: {values: [a]}":                          "helm.values must be a map",
		"helm: {valuesFiles: [gone.yaml]}":             "app/gone.yaml: file does not exist",
		"helm: {releaseName: Bad_Name}":                "helm.releaseName",
		"imageScans: [{image: x}]":                     "imageScans is unsupported",
		"dependsOn: [{name: a, acceptedStates: [Up]}]": `"Up" is not one of`,
		"targets: [{namespace: My Shop}]":              `targets[0].namespace "My Shop"`,
		"name: Not_A_Name":                             `name "Not_A_Name"`,
		"labels: {a: b c}":                             "labels",
		"kustomize: {dir: gone}":                       `kustomize.dir "gone" holds no kustomization.yaml`,
		"targets: [{clusterSelector: {matchExpressions: [{key: a, operator: Is}]}}]": "targets[0].clusterSelector",
	} {
		r := repo{"app/fleet.yaml": content, "app/a.yaml": configMap("a"), "good/fleet.yaml": "", "good/a.yaml": configMap("a")}
		_ = r.mustFail(t, Options{}, "app/fleet.yaml", want)
		equal(t, names(r.build(Options{})), []string{"repo-good"})
	}

	result := repo{"a.yaml": configMap("a"), "fleet.yaml": `defaultNamspace: a
releaseName: b
targetCustomizations:
- name: x
  yaml: {overlays: [gone]}
---
paused: true
`}.build(Options{})
	var got []string
	for _, w := range result.Warnings {
		got = append(got, w.String())
	}
	equal(t, got, []string{
		`fleet.yaml:1: unknown key "defaultNamspace" is ignored; did you mean "defaultNamespace"?`,
		`fleet.yaml:2: misplaced key "releaseName" is ignored; did you mean "helm.releaseName"?`,
		`fleet.yaml:7: only the first document is read; this one is ignored`,
		`fleet.yaml: target "x" matches no cluster: give it a matcher, such as clusterSelector: {} for all`,
		`fleet.yaml: the overlay "gone" has no effect: there is no file in overlays/gone/`,
	})
}

func utf16LE(text string) string {
	out := []byte{0xff, 0xfe}
	for _, c := range []byte(text) {
		out = append(out, c, 0)
	}
	return string(out)
}

// saved returns a YAML text as editors save it.
func saved(text string) []string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	return []string{"\ufeff" + text, crlf, utf16LE(crlf), "# note\n---\n" + text + "---\n", strings.TrimSpace(text)}
}

func TestFleetYAMLAsPeopleSaveIt(t *testing.T) {
	clean := "defaultNamespace: web\nhelm:\n  values:\n    n: 1\n    text: |\n      a\n      b\n  version: 1.10\n"
	want := repo{"fleet.yaml": clean, "a.yaml": ""}.one(t, Options{})
	equal(t, want.Spec.Helm.Version, "1.10")
	for _, text := range append(saved(clean),
		"{\n\t\"defaultNamespace\": \"web\",\n\t\"helm\": {\"version\": \"1.10\", \"values\": {\"false\": 1, \"text\": \"a\\nb\\n\"}}\n}",
		"x-base: &b {version: &v 1.10, values: {n: 1, text: \"a\\nb\\n\"}}\nDefaultNamespace: web\nhelm:\n  <<: *b\n") {
		equal(t, repo{"fleet.yaml": text, "a.yaml": ""}.one(t, Options{}), want)
	}
}

func TestSize(t *testing.T) {
	noise := make([]byte, 1_100_000)
	_, _ = rand.Read(noise)
	r := repo{"a.yaml": configMap("a"), "text.txt": strings.Repeat("text ", 250_000)}
	equal(t, r.one(t, Options{}).Spec.Resources[0].Encoding, "base64+gz")
	r["data/noise.bin"] = string(noise)
	_ = r.mustFail(t, Options{}, "too large: 1.5 MB", "limit is 1.4 MB", "largest files are data/noise.bin (1.5 MB), text.txt")
}

func TestContent(t *testing.T) {
	resources := repo{"a.yaml": configMap("a"), "b.bin": "\xff"}.one(t, Options{}).Spec.Resources
	content, err := Pack(resources)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Unpack(content)
	if err != nil || len(content.Name) != 63 || content.Name != "s-"+content.SHA256Sum[:61] {
		t.Fatalf("%s: %v", content.Name, err)
	}
	equal(t, got, resources)

	forged, _ := Pack(resources[:1])
	forged.Name = content.Name
	if _, err := Unpack(forged); !fault.IsPermanent(err) {
		t.Errorf("a forged Content gives %v", err)
	}
}

func TestBuildLocal(t *testing.T) {
	root := t.TempDir()
	if err := os.CopyFS(root, repo{
		"checkout/.git/HEAD": "", "checkout/shared.yaml": "a: 1", "outside.yaml": "a: 2",
		"checkout/apps/a/fleet.yaml": "helm: {valuesFiles: [../../shared.yaml]}", "checkout/apps/a/a.yaml": configMap("a"),
		"checkout/apps/b/fleet.yaml": "helm: {valuesFiles: [../../../outside.yaml]}", "checkout/apps/b/a.yaml": configMap("a"),
		"elsewhere/fleet.yaml": "name: far", "elsewhere/a.yaml": configMap("a"),
	}.fs()); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Join(root, "checkout", "apps"))
	result := BuildLocal(t.Context(), Options{Name: "repo", Paths: []string{"*", "/a", filepath.Join(root, "checkout/apps/a"), filepath.Join(root, "elsewhere")}})
	equal(t, names(result), []string{"repo-a", "far"})
	equal(t, fmt.Sprint(result.Err()), "b/fleet.yaml: valuesFiles: ../../outside.yaml: it leaves the repository, which is refused")
}

func FuzzDecode(f *testing.F) {
	f.Add("helm: {version: &a 1.10, chart: *a}\nlabels: {é: no,   b: 1}")
	f.Add("name:\n  !!str 1\ntargets: [{name: y}]")
	f.Fuzz(func(t *testing.T, text string) {
		var file FleetFile
		if _, err := Decode("fleet.yaml", []byte(text), &file); err != nil && !strings.HasPrefix(err.Error(), "fleet.yaml: ") {
			t.Errorf("%q does not name the file", err)
		}
	})
}

func FuzzIgnore(f *testing.F) {
	f.Add("*.md # docs\ntmp/*\n\\ a\\ \n[", "a.md")
	f.Fuzz(func(t *testing.T, text, name string) {
		rules, err := parseIgnore(ignoreFile, []byte(text), func(Warning) {})
		if err == nil && ignored(rules, name, false) && !ignored(rules, name, true) {
			t.Errorf("%q hides the file %q but not the directory", text, name)
		}
		if slices.ContainsFunc(rules, func(r ignoreRule) bool { return strings.HasPrefix(r.pattern, "#") }) {
			t.Errorf("%q has a comment as a rule", text)
		}
	})
}
