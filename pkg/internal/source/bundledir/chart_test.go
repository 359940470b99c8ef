package bundledir

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func (r repo) resources() []fleet.BundleResource {
	f := files{}
	for name, content := range r {
		f[name] = []byte(content)
	}
	return encode(f, false)
}

// render returns the objects that a Bundle deploys, as JSON, without apiVersion.
func render(resources []fleet.BundleResource, options fleet.BundleDeploymentOptions) ([]string, error) {
	r, err := renderingOf("bundle", "", resources, SelectionOf(options))
	if err != nil {
		return nil, err
	}
	top, err := chartutil.ToRenderValues(r.Chart, nil, chartutil.ReleaseOptions{Name: "release"}, nil)
	if err != nil {
		return nil, err
	}
	rendered, err := engine.Render(r.Chart, top)
	if err != nil {
		return nil, err
	}
	byName := files{}
	for name, text := range rendered {
		byName[name] = []byte(text)
	}
	var text []byte
	for _, name := range byName.names() {
		text = append(append(append(text, "---\n"...), byName[name]...), '\n')
	}
	if r.PostRender != nil {
		if text, err = r.PostRender(text); err != nil {
			return nil, err
		}
	}
	documents, err := values.Documents("output", text)
	var objects []string
	for _, document := range documents {
		if object, ok := document.(values.Tree); ok {
			delete(object, "apiVersion")
			data, _ := json.Marshal(object)
			objects = append(objects, strings.ReplaceAll(string(data), `"`, ""))
		}
	}
	return objects, err
}

func optionsOf(t *testing.T, text string) fleet.BundleDeploymentOptions {
	t.Helper()
	var options fleet.BundleDeploymentOptions
	if _, err := Decode("options", []byte(text), &options); err != nil {
		t.Fatal(err)
	}
	return options
}

func (r repo) renders(t *testing.T, options string, want ...string) {
	t.Helper()
	got, err := render(r.resources(), optionsOf(t, options))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got, want)

	// The part of the files that a cluster is given renders the same.
	part, err := given(r.resources(), optionsOf(t, options))
	if err == nil {
		got, err = render(part, optionsOf(t, options))
	}
	if err != nil {
		t.Fatal(err)
	}
	equal(t, got, want)
}

func (r repo) refuses(t *testing.T, options, want string) {
	t.Helper()
	if _, err := render(r.resources(), optionsOf(t, options)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestRawManifests(t *testing.T) {
	repo{
		"a.yaml":                 configMap("a") + "data: {t: '{{ .Literal }} <no value>', on: 'yes'}\n---\nno: kind\n---\n- a list\n",
		"json.yaml":              "{\n\t\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{\"apiVersion\": \"x/v1\", \"kind\": \"X\", \"metadata\": {\"name\": \"x\"}, \"big\": 9007199254740993, \"u\": \"a\\/b\"}]}",
		"z/ns.yml":               "apiVersion: v1\nkind: Namespace\nmetadata: {name: z}",
		"templates/t.yaml":       configMap(`{{ include "name" . }}`),
		"templates/_helpers.tpl": `{{ define "name" }}{{ .Release.Name }}{{ end }}`,
		"notes.txt":              configMap("no"), "overlays/x/o.yaml": configMap("no"),
		"nested/fleet.yaml": "", "nested/deep/n.yaml": configMap("no"), "chart/Chart.yaml": "", "chart/templates/x.yaml": "{{ broken",
	}.renders(t, "",
		"{kind:Namespace,metadata:{name:z}}",
		`{data:{t:{{ .Literal }} \u003cno value\u003e,true:yes},kind:ConfigMap,metadata:{name:a}}`,
		"{kind:ConfigMap,metadata:{name:release}}",
		"{big:9007199254740993,kind:X,metadata:{name:x},u:a/b}")

	for _, text := range saved(configMap("a")) {
		want := "{kind:ConfigMap,metadata:{name:a}}"
		repo{"a.yaml": text}.renders(t, "", want)
		repo{"Chart.yaml": chartYAML("c", "1.0.0"), "templates/a.yaml": text}.renders(t, "", want)
		for _, kustomization := range saved("resources:\n- a.yaml\n") {
			repo{"a.yaml": text, "kustomization.yaml": kustomization}.renders(t, "", want)
		}
	}
	repo{"sub/a.yaml": configMap("a") + "---\na: b\n c: d"}.refuses(t, "", "sub/a.yaml: line 7")
	repo{"a.yaml": configMap("")}.refuses(t, "", "a.yaml: a ConfigMap has no metadata.name")
}

func TestInlineResources(t *testing.T) {
	resources := []fleet.BundleResource{
		{Content: configMap("unnamed")},
		{Name: "./b.yaml", Encoding: "base64", Content: "e2FwaVZlcnNpb246\nIHYxLCBraW5kOiBCLCBtZXRhZGF0YToge25hbWU6IGJ9fQ=="},
	}
	got, err := render(resources, fleet.BundleDeploymentOptions{})
	equal(t, err, nil)
	equal(t, got, []string{"{kind:ConfigMap,metadata:{name:unnamed}}", "{kind:B,metadata:{name:b}}"})

	r, _ := renderingOf("bundle", "0123456789abcdef", resources, Selection{})
	equal(t, r.Chart.Name()+" "+r.Chart.Metadata.Version, "bundle v0.0.0+git-0123456789ab")
	r, _ = renderingOf("bundle", "", resources, Selection{})
	name, _ := Digest(resources)
	equal(t, r.Chart.Metadata.Version, "v0.0.0+"+name)

	for want, bad := range map[string][]fleet.BundleResource{
		"within the Bundle": {{Name: "../a"}}, "twice": {{Name: "a"}, {Name: "./a"}}, "both a file": {{Name: "a"}, {Name: "a/b"}},
		"is unknown": {{Encoding: "zip"}}, "not base64": {{Encoding: "base64", Content: "!"}}, "not gzip": {{Encoding: "base64+gz", Content: "AAAA"}},
	} {
		if _, err := render(bad, fleet.BundleDeploymentOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOverlays(t *testing.T) {
	r := repo{
		"pod.yaml":                      "---\n{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: one}, {name: b}]}}",
		"x/cr.yaml":                     "{apiVersion: x/v1, kind: X, metadata: {name: x}, list: [a], drop: 1}",
		"overlays/one/pod_patch.yaml":   "spec: {containers: [{name: a, image: two}]}",
		"overlays/one/x/cr_patch.yaml":  "{list: [b], drop: null}",
		"overlays/one/new.yaml":         configMap("new"),
		"overlays/two/x/cr_patch.yaml":  "- {op: add, path: /list/-, value: c}",
		"overlays/two/new.yaml":         configMap("newer"),
		"overlays/lost/gone_patch.yaml": "a: b",
		"overlays/many/pod.yaml":        configMap("a") + "---\n" + configMap("b"),
		"overlays/first/pod_patch.yaml": "data: {k: v}",
		"overlays/bad/x/cr_patch.yaml":  "- {op: remove, path: /gone}",
	}
	r.renders(t, "yaml: {overlays: [one, two]}",
		"{kind:ConfigMap,metadata:{name:newer}}", "{kind:Pod,metadata:{name:p},spec:{containers:[{image:two,name:a},{name:b}]}}", "{kind:X,list:[b,c],metadata:{name:x}}")
	r.refuses(t, "yaml: {overlays: [lost]}", "overlays/lost/gone_patch.yaml patches gone.yaml, which does not exist")
	r.renders(t, "yaml: {overlays: [many, first]}", "{data:{k:v},kind:ConfigMap,metadata:{name:a}}", "{drop:1,kind:X,list:[a],metadata:{name:x}}")
	r.refuses(t, "yaml: {overlays: [bad]}", "overlays/bad/x/cr_patch.yaml does not apply to x/cr.yaml")
}

func TestOverlayReplaceSetsAMissingKey(t *testing.T) {
	r := repo{
		"x.yaml": "{apiVersion: x/v1, kind: X, metadata: {name: x}, spec: {list: [a, b], old: 1}}",
		"overlays/set/x_patch.yaml": `
- {op: replace, path: /spec/replicas, value: 3}
- {op: replace, path: /spec/old, value: 2}
- {op: replace, path: /spec/list/0, value: c}`,
		"overlays/deep/x_patch.yaml": "- {op: replace, path: /gone/replicas, value: 3}",
		"overlays/end/x_patch.yaml":  "- {op: replace, path: /spec/list/-, value: c}",
	}
	r.renders(t, "yaml: {overlays: [set]}", "{kind:X,metadata:{name:x},spec:{list:[c,b],old:2,replicas:3}}")
	r.refuses(t, "yaml: {overlays: [deep]}", "/gone/replicas")
	r.refuses(t, "yaml: {overlays: [end]}", "does not apply")
}

func TestKustomize(t *testing.T) {
	r := repo{
		"base/kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: gen, files: [dos.txt], options: {disableNameSuffixHash: true}}]",
		"base/a.yaml":             configMap("a"), "base/dos.txt": "a\r\n", "read me.md": "",
		"prod/kustomization.yaml":      "resources: [../base]\ntransformers: [more]\npatches: [{target: {name: a}, patch: '- {op: add, path: /data, value: {u: \"https://example.com\"}}'}]",
		"prod/more/kustomization.yaml": "resources: [prefix.yaml]",
		"prod/more/prefix.yaml":        "{apiVersion: builtin, kind: PrefixTransformer, metadata: {name: p}, prefix: prod-, fieldSpecs: [{path: metadata/name}]}",
		"chart/Chart.yaml":             chartYAML("c", "1.0.0"), "chart/templates/t.yaml": configMap("{{ .Release.Name }}"),
		"after/kustomization.yaml": "nameSuffix: -x",
	}
	r.renders(t, "kustomize: {dir: ./prod/}",
		"{data:{u:https://example.com},kind:ConfigMap,metadata:{name:prod-a}}", `{data:{dos.txt:a\r\n},kind:ConfigMap,metadata:{name:prod-gen}}`)
	r.renders(t, "{helm: {chart: chart}, kustomize: {dir: after}}", "{kind:ConfigMap,metadata:{name:release-x}}")
	r.renders(t, "helm: {chart: ./chart}", "{kind:ConfigMap,metadata:{name:release}}")
	r.refuses(t, "helm: {chart: base}", `helm.chart "base" holds no Chart.yaml`)

	r["after/kustomization.yaml"] = "configMapGenerator: [{name: gen, files: [../base/dos.txt]}]"
	r.refuses(t, "kustomize: {dir: after}", "is not in or below")
}

func TestKustomizeStaysInMemory(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("kustomize fetched %s", r.URL) }))
	defer server.Close()
	plugin := "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, PATH: 'URL'}"
	for kustomization, want := range map[string]string{
		"resources: ['URL']": "remote", "Bases: ['URL/a/b.git']": "remote", "components: ['URL/a/b']": "remote",
		"resources: ['git@127.0.0.1:a/b']": "remote", "resources: ['file:///a/b']": "remote", "resources: [sub]": "remote",
		"crds: ['URL']": "remote", "configurations: ['URL']": "remote", "openapi: {path: 'URL'}": "remote",
		"patches: [{path: 'URL'}]": "remote", "patchesJson6902: [{path: 'URL'}]": "remote", "patchesStrategicMerge: ['URL']": "remote",
		"replacements: [{path: 'URL'}]": "remote", "configMapGenerator: [{name: a, files: ['k=URL']}]": "remote",
		"secretGenerator: [{name: a, env: 'URL'}]": "remote", "transformers: ['URL']": "remote",
		"transformers: [plugin.yaml]": "remote", `validators: ["` + plugin + `"]`: "remote",
		"generators: [exec.yaml]": "plugin Exec is unsupported", "helmCharts: [{name: a}]": "helmCharts is unsupported",
		"transformers: [patched]": "may only list resources", "resources: [/etc/hosts]": "neither a file of the Bundle",
	} {
		r := repo{
			"kustomization.yaml": kustomization, "sub/kustomization.yaml": "resources: ['URL']", "plugin.yaml": plugin,
			"exec.yaml": "{apiVersion: x/v1, kind: Exec, metadata: {name: e}}", "patched/kustomization.yaml": "namePrefix: a",
		}
		for name := range r {
			r[name] = strings.ReplaceAll(r[name], "URL", server.URL)
		}
		r.refuses(t, "", want)
	}
}

func TestABrokenStyleStopsTheBuildOnlyIfNoTargetWorks(t *testing.T) {
	r := repo{
		"app/fleet.yaml": "targets: [{name: bad, clusterName: a, yaml: {overlays: [x]}}, {clusterName: b}]",
		"app/a.yaml":     configMap("a"), "app/overlays/x/a_patch.yaml": "a: b\n c: d",
	}
	result := r.build(Options{})
	if len(result.Bundles) != 1 || len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0].Message, "app/overlays/x/a_patch.yaml: line 2") {
		t.Errorf("got %+v", result)
	}
	r["app/a.yaml"] = "a: b\n c: d"
	_ = r.mustFail(t, Options{}, "app/a.yaml: line 2")
	_ = repo{"app/fleet.yaml": "", "app/Chart.yaml": "name: a"}.mustFail(t, Options{}, "app/Chart.yaml", "version is required")
}

func FuzzRawManifests(f *testing.F) {
	f.Add(configMap("a")+"data: {a: \"---\\n\"}", "data: {b: 1}")
	f.Add("{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod}]}", "[{op: remove, path: /kind}]")
	f.Fuzz(func(t *testing.T, base, patch string) {
		options := fleet.BundleDeploymentOptions{YAML: &fleet.YAMLOptions{Overlays: []string{"x"}}}
		r, err := renderingOf("bundle", "", repo{"a.yaml": base, "overlays/x/a_patch.yaml": patch}.resources(), SelectionOf(options))
		if err != nil {
			return
		}
		text, _ := r.PostRender(nil)
		if _, err := values.Documents("output", text); err != nil {
			t.Errorf("%v in %q", err, text)
		}
	})
}
