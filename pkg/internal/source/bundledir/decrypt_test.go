package bundledir

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// encrypter returns the options with a new key, and a function that has the real sops encrypt to it.
func encrypter(t *testing.T) (Options, func(name, plain string, flags ...string) string) {
	t.Helper()
	program, err := sandbox.SOPS.Find(t.Context(), os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	identity, _ := age.GenerateX25519Identity()
	keys, _ := sops.KeysFromSecret("keys", map[string][]byte{"a.agekey": []byte(identity.String())})
	return Options{Name: "repo", Keys: keys}, func(name, plain string, flags ...string) string {
		t.Helper()
		args := []string{"encrypt", "--age", identity.Recipient().String(), "--filename-override", name}
		cmd := exec.Command(program, append(args, flags...)...)
		cmd.Dir, cmd.Stdin, cmd.Stderr = t.TempDir(), strings.NewReader(plain), os.Stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
}

const hiddenMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {v: hunter2}\n"

func TestDecryptedFilesTravelInSecrets(t *testing.T) {
	o, encrypt := encrypter(t)
	const reader = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: '{{ .Files.Get \"key\" }}'}}"
	for name, r := range map[string]repo{
		"manifest":         {"a.yaml": encrypt("a.yaml", hiddenMap)},
		"manifest as data": {"a.yaml": encrypt("a", hiddenMap)},
		"overlay patch": {
			"fleet.yaml": "yaml: {overlays: [o]}", "a.yaml": configMap("a"),
			"overlays/o/a_patch.yaml": encrypt("a.yaml", "data: {v: hunter2}"),
		},
		"generator": {
			"kustomization.yaml": "configMapGenerator: [{name: a, envs: [.env]}]", ".env": encrypt(".env", "v=hunter2"),
		},
		"base outside": {
			"app/fleet.yaml": "", "app/kustomization.yaml": "resources: [../base]",
			"base/kustomization.yaml": encrypt("k.yaml", "configMapGenerator: [{name: a, literals: [v=hunter2]}]"),
		},
		"chart defaults": {
			"Chart.yaml": chartYAML("a", "1.0.0"), "values.yaml": encrypt("a.yaml", "v: hunter2"),
			"templates/a.yaml": strings.Replace(reader, `.Files.Get "key"`, ".Values.v", 1),
		},
		"chart file": {
			"Chart.yaml": chartYAML("a", "1.0.0"), "key": encrypt("key", "hunter2"), "templates/a.yaml": reader,
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := o
			if r["app/kustomization.yaml"] != "" {
				o.Paths = []string{"app"}
			}
			b := r.one(t, o)
			options := b.Spec.BundleDeploymentOptions
			stored, packed, err := SplitBundle(b.Spec.Resources)
			if err != nil {
				t.Fatal(err)
			}
			opened, _ := Open(stored, packed)
			selected, _ := opened.Select(SelectionOf(options))
			content, packed := selected.Split()
			if public, _ := json.Marshal(slices.Concat(stored, content)); strings.Contains(string(public), "hunter2") {
				t.Errorf("the Bundle or its Content has the plain text: %s", public)
			}
			delivered, _ := WithSecretFiles(content, packed)
			if got, err := render(delivered, options); !strings.Contains(strings.Join(got, ""), "hunter2") {
				t.Errorf("it renders %q, %v", got, err)
			}
			masked := DecryptedInPacked(packed).Secrets(nil).Text(`ConfigMap settings: bad value "hunter2"`)
			equal(t, masked, `ConfigMap settings: bad value "[redacted]"`)

			decoys := DecryptedIn(delivered).Replace(func(v any) any {
				return strings.ReplaceAll(v.(string), "hunter2", "decoy")
			})
			if got, err := render(decoys, options); !strings.Contains(strings.Join(got, ""), "decoy") {
				t.Errorf("with decoys it renders %q, %v", got, err)
			}
			equal(t, syntheticVersion("", decoys), syntheticVersion("", delivered))
		})
	}
}

func TestDecryptedValuesAreMarked(t *testing.T) {
	o, encrypt := encrypter(t)
	const options = "helm: {values: {inline: hunter1}, valuesFiles: [open.yaml, a.yaml]}\n" +
		"targetCustomizations: [{clusterName: a, helm: {valuesFiles: [whole.enc]}}]"
	r := repo{
		"Chart.yaml": chartYAML("a", "1.0.0"), "fleet.yaml": encrypt("a.yaml", options, "--encrypted-regex=^values$"),
		"open.yaml": "db: {host: open}", "whole.enc": encrypt("a", "whole: {a: hunter4}"),
		"a.yaml": encrypt("a.yaml", "db: {user_unencrypted: open, password: hunter2, list: [{a: hunter3}]}"),
	}
	b := r.one(t, o)
	merged, _ := target.Merge(b.Spec.BundleDeploymentOptions, b.Spec.Targets[0].BundleDeploymentOptions)
	tree, _ := values.FromJSON(merged.Helm.Values)
	decrypted := DecryptedIn(b.Spec.Resources)
	equal(t, slices.Sorted(slices.Values(decrypted.Secrets(tree))),
		[]string{"hunter1", "hunter2", "hunter3", "hunter4"})
	layers := values.MarkSecret([]values.Layer{{Values: tree}, {Values: tree, Rewrite: true}}, decrypted.ValuePaths)
	equal(t, values.Flatten(layers), tree)
	if shown, _ := json.Marshal(values.Origins(layers)); strings.Contains(string(shown), "hunter") ||
		!strings.Contains(string(shown), "open") {
		t.Errorf("the origins are %s", shown)
	}

	r["fleet.yaml"] = encrypt("a.yaml", "defaultNamespace: hunter2")
	_ = r.mustFail(t, o, "fleet.yaml: it is encrypted with SOPS", "plain text of defaultNamespace")
}

func TestOnlyUsedFilesMustDecrypt(t *testing.T) {
	o, encrypt := encrypter(t)
	_, forOthers := encrypter(t)
	foreign := forOthers("a.yaml", hiddenMap)
	for file, r := range map[string]repo{
		"a.yaml":      {"a.yaml": foreign, "b.yaml": configMap("b")},
		"whole.yaml":  {"whole.yaml": forOthers("a", hiddenMap), "b.yaml": configMap("b")},
		"k.yaml":      {"kustomization.yaml": "resources: [k.yaml]", "k.yaml": foreign},
		"v.yaml":      {"fleet.yaml": "helm: {valuesFiles: [v.yaml]}", "v.yaml": foreign},
		"values.yaml": {"values.yaml": foreign, "Chart.yaml": chartYAML("a", "1.0.0")},
	} {
		_ = r.mustFail(t, o, file+`: it is encrypted with SOPS, and no key in Secret "keys" decrypts it`)
	}

	repo{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": configMap("a"), "unlisted.yaml": foreign}.one(t, o)
	result := repo{"a.yaml": configMap("a"), "tool.yaml": forOthers("a.yaml", "a: b")}.build(o)
	if result.Err() != nil || len(result.Warnings) != 1 || result.Warnings[0].File != "tool.yaml" {
		t.Errorf("another tool's file gives %v and %v", result.Err(), result.Warnings)
	}

	// Each cluster gets the whole of a chart from outside the Bundle's directory.
	o.Paths = []string{"app"}
	b := repo{
		"app/fleet.yaml": "helm: {chart: ../chart}", "chart/Chart.yaml": chartYAML("a", "1.0.0"),
		"chart/prod.yaml": encrypt("a.yaml", "a: hunter2"), "chart/other.yaml": foreign,
	}.one(t, o)
	equal(t, len(b.Spec.Resources), 1)
}

func TestClustersGetOnlyTheirOwnDecryptedFiles(t *testing.T) {
	o, encrypt := encrypter(t)
	r := repo{"dev/a.yaml": encrypt("a.yaml", hiddenMap), "prod/a.yaml": encrypt("a.yaml", configMap("prod"))}
	r["dev/kustomization.yaml"], r["prod/kustomization.yaml"] = "resources: [a.yaml]", "resources: [a.yaml]"
	r["fleet.yaml"] = "{kustomize: {dir: dev}, targets: [{clusterName: p, kustomize: {dir: prod}}]}"
	before := r.one(t, o)
	opened, _ := Open(before.Spec.Resources, nil)
	dev, _ := opened.Select(SelectionOf(fleet.BundleDeploymentOptions{Kustomize: &fleet.KustomizeOptions{Dir: "dev"}}))
	equal(t, slices.Sorted(maps.Keys(dev.all)),
		[]string{recordName("dev/a.yaml"), "dev/a.yaml", "dev/kustomization.yaml"})

	r["dev/a.yaml"] = encrypt("a.yaml", hiddenMap)
	equal(t, r.one(t, o), before)
}

func TestBuildErrorsQuoteNoPlainText(t *testing.T) {
	o, encrypt := encrypter(t)
	for _, r := range []repo{
		{"kustomization.yaml": encrypt("a.yaml", "secretGenerator: [{name: a, literals: [hunter2]}]")},
		{"kustomization.yaml": "secretGenerator: [{name: a, envs: [a.env]}]", "a.env": encrypt("a", "hunter2 \xff")},
		{"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: p.yaml}]", "a.yaml": configMap("a"),
			"p.yaml": encrypt("a.yaml", "data: {v: hunter2}")},
		{"a.yaml": encrypt("a", "a: *hunter2")},
		{"Chart.yaml": chartYAML("a", "1.0.0"), "values.yaml": encrypt("a", "hunter2")},
	} {
		if err := r.build(o).Err(); err == nil || strings.Contains(err.Error(), "hunter2") ||
			strings.Contains(err.Error(), "104 117 110") {
			t.Errorf("got %v", err)
		}
	}
	for _, text := range []string{"a${hunter2}", "${ .hunter2 }", `${ fail "hunter2" }`} {
		r := repo{"Chart.yaml": chartYAML("a", "1.0.0"), "fleet.yaml": "helm: {valuesFiles: [a.yaml]}",
			"a.yaml": encrypt("a.yaml", "password: '"+text+"'")}
		o.Targets = []fleet.BundleTarget{{ClusterMatcher: fleet.ClusterMatcher{ClusterName: "a"}}}
		b, cluster := r.one(t, o), &fleet.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
		in := &desired.BundleInputs{Spec: &b.Spec, Resolver: target.NewResolver(&b.Spec)}
		d, _ := desired.DeploymentFor(b, in, NewSelector(b, in), desired.ClusterInputs{Cluster: cluster})
		if d.Err == nil || !strings.HasPrefix(d.Err.Error(), "helm.values.password was encrypted and holds a ${") {
			t.Errorf("%s: got %v", text, d.Err)
		}
	}
}
