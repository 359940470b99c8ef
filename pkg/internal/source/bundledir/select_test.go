package bundledir

import (
	"maps"
	"slices"
	"strings"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func secretManifest(name string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\nstringData: {v: hush}\n"
}

// given returns what a cluster gets of resources, by way of a Content and a Secret.
func given(resources []fleet.BundleResource, options fleet.BundleDeploymentOptions) ([]fleet.BundleResource, error) {
	f, err := Open(resources, nil)
	if err == nil {
		f, err = f.Select(SelectionOf(options))
	}
	if err != nil {
		return nil, err
	}
	return WithSecretFiles(f.Split())
}

func TestAClusterGetsTheFilesThatItRenders(t *testing.T) {
	raw := repo{
		"a.yaml": configMap("a"), "b.yaml": configMap("b"), "README.md": "", "mkdocs.yml": "site: a",
		"sub/fleet.yaml": "", "sub/c.yaml": configMap("c"),
		"overlays/dev/a.yaml": configMap("dev"), "overlays/prod/a_patch.yaml": "data: {k: v}",
	}
	built := repo{
		"base/kustomization.yaml": "{resources: [a.yaml], configMapGenerator: [{name: g, files: [k=g.txt]}]}",
		"base/a.yaml":             configMap("a"), "base/g.txt": "g", "base/unlisted.yaml": configMap("u"),
		"dev/kustomization.yaml": "{bases: [../base], patchesStrategicMerge: [p.yaml]}", "dev/p.yaml": configMap("a") + "data: {k: dev}",
		"prod/kustomization.yaml": "{resources: [../base], transformers: [t.yaml]}", "prod/p.yaml": configMap("a") + "data: {k: prod}",
		"prod/t.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: p.yaml}",
	}
	chart := func(expression string) repo {
		return repo{
			"Chart.yaml": chartYAML("c", "1.0.0"), "README.md": "r", "files/a": `{{ .Files.Get "other/b" }}`, "other/b": "b",
			"templates/a.yaml": configMap("a") + "data: {k: {{ " + expression + " | toJson | quote }} }",
		}
	}
	const whole = "Chart.yaml README.md files/a other/b templates/a.yaml"
	for _, c := range []struct {
		files         repo
		options, want string
	}{
		{raw, "{}", "a.yaml b.yaml"},
		{raw, "yaml: {overlays: [dev]}", "b.yaml overlays/dev/a.yaml"},
		{raw, "yaml: {overlays: [dev, prod]}", "b.yaml overlays/dev/a.yaml overlays/prod/a_patch.yaml"},
		{raw, "yaml: {overlays: [prod, dev]}", "b.yaml overlays/dev/a.yaml"},
		{built, "kustomize: {dir: dev}", "base/a.yaml base/g.txt base/kustomization.yaml dev/kustomization.yaml dev/p.yaml"},
		{built, "kustomize: {dir: prod}", "base/a.yaml base/g.txt base/kustomization.yaml prod/kustomization.yaml prod/p.yaml prod/t.yaml"},
		{chart("1"), "{}", "Chart.yaml templates/a.yaml"},
		{chart(`(.Files.Glob "other/*").AsConfig`), "{}", "Chart.yaml other/b templates/a.yaml"},
		{chart(`tpl (.Files.Get "files/a") .`), "{}", "Chart.yaml files/a other/b templates/a.yaml"},
		{chart(`.Files.Get (print "READ" "ME.md")`), "{}", whole},
		{chart(`tpl "" .`), "helm: {valuesFrom: [{secretKeyRef: {name: a}}]}", whole},
		{chart("1"), `helm: {values: {a: '{{ .Files.Get "README.md" }}'}}`, whole},
	} {
		options := optionsOf(t, c.options)
		part, err := given(c.files.resources(), options)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, strings.Join(resourceNames(&fleet.Bundle{Spec: fleet.BundleSpec{Resources: part}}), " "), c.want)
		want, errWhole := render(c.files.resources(), options)
		got, errPart := render(part, options)
		if errWhole != nil || errPart != nil {
			t.Fatal(errWhole, errPart)
		}
		equal(t, got, want)
	}
}

func TestSecretDataIsMaskedInEachFormOfFile(t *testing.T) {
	_, packed, err := SplitBundle(repo{
		"secret.yaml":                  "kind: Secret\ndata: {a: Zmlyc3Q=}\n---\nkind: ConfigMap\ndata: {a: open}",
		"overlays/a/secret_patch.yaml": "[{op: add, path: /stringData/b, value: second}]",
	}.resources())
	if err != nil {
		t.Fatal(err)
	}
	// A chart's files are searched for the data, so it has to be there as it is written too.
	equal(t, slices.Sorted(slices.Values(SecretValues(packed))), []string{"Zmlyc3Q=", "first", "second"})
}

func TestFilesWithSecretDataAreFound(t *testing.T) {
	r := repo{
		"secret.yaml": secretManifest("a"), "list.json": `{"kind":"List","items":[{"kind":"Secret","data":{"v":"hush"}}]}`,
		"broken.yaml": secretManifest("b") + "[", "overlays/a/secret_patch.yaml": "[{op: add, path: /data/v, value: hush}]",
		"k/kustomization.yaml": "{secretGenerator: [{name: a, literals: [v=hush], envs: [a.env], files: [k=key.pem]}], " +
			"patches: [{path: p.yaml, target: {kind: Secret}}], generators: [g.yaml]}",
		"k/a.env": "v=hush", "k/key.pem": "hush", "k/p.yaml": "[hush]", "k/g.txt": "hush",
		"k/g.yaml":           "{apiVersion: builtin, kind: SecretGenerator, files: [g.txt], literals: [v=hush]}",
		"c/templates/s.yaml": secretManifest("{{ .Values.name }}") + `data: {k: {{ .Files.Get "tls.key" }} }`,
		"c/values.yaml":      "password: hush", "c/tls.key": "hush",
		"d/charts/sub/templates/s.yaml": secretManifest("{{ .Values.name }}"), "d/values.yaml": "sub: {password: hush}",
		".chart/a/templates/s.yaml": "kind: Secret\nmetadata: {name: {{ .Release.Name }} }\nstringData:\n  a: {{ .Values.a }}\n  b: hush\n",

		".chart/b/templates/s.yaml": "kind: Secret\nstringData:\n  a: {{ .Values.a }}\ntype: Opaque\n", ".chart/b/values.yaml": "a: open",
		"c/README.md": "open", "config.yaml": configMap("open") + "data: {}", "route.yaml": "refs: [{kind: Secret, name: open}]",
		"overlays/a/config_patch.yaml": "data: {k: open}",
	}
	rest, packed, err := SplitBundle(r.resources())
	if err != nil {
		t.Fatal(err)
	}
	for _, resource := range rest {
		if IsPlaceholder(resource) != strings.Contains(r[resource.Name], "hush") || strings.Contains(resource.Content, "hush") {
			t.Errorf("%s is stored as %+v", resource.Name, resource)
		}
	}
	whole, err := WithSecretFiles(rest, packed)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, whole, r.resources())

	if masked := SecretValues(packed).Text("the value hush of a"); strings.Contains(masked, "hush") {
		t.Errorf("got %q", masked)
	}

	// Without its secret files a Bundle must not render, since that would prune their objects.
	if _, err := renderingOf("a", "", rest, Selection{}); err == nil {
		t.Error("placeholders are rendered")
	}
	if _, err := Open(rest, nil); err == nil || !strings.Contains(err.Error(), "not in the Bundle's Secret") {
		t.Errorf("got %v", err)
	}
}

func TestABundleLacksWhatConfiguresOthers(t *testing.T) {
	const other = "helm: {values: {a: hush}, valuesFiles: [v.yaml, ../shared.yaml]}"
	for name, c := range map[string]struct {
		files   repo
		options Options
		want    []string
	}{
		"beside manifests": {files: repo{"a.yaml": configMap("a")}, want: []string{"a.yaml"}},
		"alone":            {want: []string{"sub/fleet.yaml"}},
		"in a kustomization": {
			files: repo{"kustomization.yaml": "resources: [sub/b.yaml]"}, want: []string{"kustomization.yaml", "sub/b.yaml", "sub/fleet.yaml"},
		},
		"in a driven scan": {
			files:   repo{"a.yaml": configMap("a"), "prod.yaml": "helm: {valuesFiles: [p.yaml]}", "p.yaml": "a: hush"},
			options: Options{Bundles: []fleet.BundlePath{{Base: "."}, {Base: ".", Options: "prod.yaml"}}}, want: []string{"a.yaml"},
		},
	} {
		r := repo{"fleet.yaml": "", "sub/fleet.yaml": other, "sub/v.yaml": "a: hush", "shared.yaml": "a: hush", "sub/b.yaml": configMap("b")}
		maps.Copy(r, c.files)
		result := r.build(c.options)
		if result.Err() != nil {
			t.Fatal(name, result.Err())
		}
		parent := result.Bundles[0].Bundle
		equal(t, resourceNames(parent), c.want)
		if slices.ContainsFunc(parent.Spec.Resources, func(r fleet.BundleResource) bool { return strings.Contains(r.Content, "hush") }) {
			t.Errorf("%s: got %v", name, parent.Spec.Resources)
		}
	}
}
