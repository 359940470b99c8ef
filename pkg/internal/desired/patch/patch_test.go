package patch

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func decode[T any](t *testing.T, text string) (out T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &out); err != nil {
		t.Fatal(err)
	}
	return out
}

func TestCheckNamesTheMistakeAndQuotesNoData(t *testing.T) {
	for text, want := range map[string]string{
		`{patch: ""}`: "is empty",
		`{patch: "kind: Secret\nstringData: {a: hunter2"}`: "does not parse: line",
		`{patch: "stringData: {a: hunter2}", target: {}}`:  "has a kind, a metadata.name",
		`{patch: hunter2}`: "does not parse",
		`{patch: "[{op: add, path: /data/a, value: hunter2}]"}`:                                      "needs a target",
		`{patch: "[{op: hunter2, path: /a}]", target: {}}`:                                           "needs an op",
		`{patch: "[{op: copy, path: /a, from: hunter2}]", target: {}}`:                               "needs a from",
		`{patch: "[]\n---\n[]", target: {}}`:                                                         "one document",
		`{patch: "[]", target: {name: "a("}}`:                                                        "target.name is not valid",
		`{patch: "[]", target: {labelSelector: "a in"}}`:                                             "target.labelSelector is not valid",
		`{patch: "{kind: A, metadata: {name: a}}\n---\n{kind: B, metadata: {name: b}}", target: {}}`: "one document",
		`{patch: "` + strings.Repeat("a", MaxSize+1) + `"}`:                                          "the limit is 256 KiB",
	} {
		err := Check(decode[fleet.Patch](t, text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100s: got %v, want %q", text, err, want)
		}
	}
}

func TestApplyTakesWhatAKustomizationWouldNot(t *testing.T) {
	objects := decode[[]values.Tree](t, `
- {apiVersion: v1, kind: ConfigMap, metadata: {name: twice}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: shop}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: other}}
- {apiVersion: batch/v1, kind: Job, metadata: {generateName: hook-}}
- {apiVersion: v1, kind: Namespace, metadata: {name: shop}}`)
	got, err := Apply(decode[[]fleet.Patch](t, `
- patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: twice}, data: {a: b}}\n---\n{apiVersion: v1, kind: Service, metadata: {name: none}}"
- {patch: "[{op: add, path: /metadata/annotations/a, value: b}]", target: {namespace: shop}}
- {patch: "[]", target: {kind: Config}}`), objects, Release{Namespace: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	want := Result{
		Changed: decode[map[int]values.Tree](t, `
0: {apiVersion: v1, kind: ConfigMap, metadata: {name: twice, annotations: {a: b}}, data: {a: b}}
1: {apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: shop, annotations: {a: b}}, data: {a: b}}
3: {apiVersion: batch/v1, kind: Job, metadata: {generateName: hook-, annotations: {a: b}}}`),
		Unmatched: []string{"patches[0] (v1 Service none) matches no object", "patches[2] (kind Config) matches no object"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFailuresQuoteNoSecret(t *testing.T) {
	objects := decode[[]values.Tree](t, `[{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: hunter2}}]`)
	for _, text := range []string{
		"{kind: Secret, metadata: {name: db}, stringData: [hunter2]}",
		"{kind: Secret, metadata: {name: db}, stringData: {a: {b: hunter2}}}",
		"[{op: test, path: /stringData/a, value: hunter22}]",
		"[{op: add, path: /data/a, value: hunter2}]",
		`[{op: replace, path: "", value: hunter2}]`,
	} {
		_, err := Apply([]fleet.Patch{{Patch: text, Target: &fleet.PatchTarget{Name: "db"}}}, objects, Release{})
		if err == nil || !strings.Contains(err.Error(), "does not apply to Secret db") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestSecretDataTravelsWithTheValues(t *testing.T) {
	patches := decode[[]fleet.Patch](t, `
- patch: "{kind: Secret, metadata: {name: a}, stringData: {a: first}}"
- {patch: "[{op: add, path: /data/a, value: c2Vjb25k}]", target: {name: a}}
- {patch: "{kind: Any, metadata: {name: a}, stringData: {a: third}}", target: {kind: "S.*"}}
- {patch: "[{op: add, path: /data/a, value: open}]", target: {kind: ConfigMap}}
- patch: "{kind: Secret, metadata: {name: a, labels: {a: open}}}"`)
	given := values.Tree{"a": "b"}
	hidden, stored := HideInValues(patches, given)
	for n, p := range hidden {
		if (p.Patch == Placeholder) != (n < 3) {
			t.Errorf("patches[%d] is stored as %q", n, p.Patch)
		}
	}
	restored, tree, err := RestoreFromValues(hidden, stored)
	if err != nil || !cmp.Equal(restored, patches) || !cmp.Equal(tree, given) {
		t.Errorf("got %v and %v back: %v", restored, tree, err)
	}
	if _, _, err := RestoreFromValues(hidden, given); err == nil {
		t.Error("a missing text is no error")
	}
	secrets := SecretValues(patches)
	for _, value := range []string{"first", "second", "third", "open"} {
		if slices.Contains(secrets, value) == (value == "open") {
			t.Errorf("%s is wrong in or out of %q", value, secrets)
		}
	}
}
