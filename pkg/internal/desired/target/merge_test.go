package target

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

type options = fleet.BundleDeploymentOptions

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	out := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), out); err != nil {
		t.Fatal(err)
	}
	return out
}

// optionFields maps the path of each field to the indexes that lead to it. It
// descends into a struct unless whole says that the path is one option.
func optionFields(typ reflect.Type, prefix string, whole func(path string) bool) map[string][]int {
	out := map[string][]int{}
	for i := range typ.NumField() {
		field := typ.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		path, inner := prefix+name, field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if inner.Kind() != reflect.Struct || inner.PkgPath() != typ.PkgPath() || whole(path) {
			out[path] = []int{i}
			continue
		}
		if !field.Anonymous {
			path += "."
		}
		for below, index := range optionFields(inner, path, whole) {
			out[below] = append([]int{i}, index...)
		}
	}
	return out
}

// fieldAt makes the structs on the way.
func fieldAt(value reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if value.Kind() == reflect.Pointer {
			if value.IsNil() {
				value.Set(reflect.New(value.Type().Elem()))
			}
			value = value.Elem()
		}
		value = value.Field(i)
	}
	return value
}

// fill gives value content that is not empty, from few enough choices to collide.
func fill(r *rand.Rand, value reflect.Value) {
	word := string(rune('a' + r.IntN(3)))
	switch value.Interface().(type) {
	case *apiextensionsv1.JSON:
		value.Set(reflect.ValueOf(&apiextensionsv1.JSON{Raw: fmt.Appendf(nil, `{%q:{"x":%d}}`, word, r.IntN(3))}))
		return
	case fleet.Patch:
		value.Set(reflect.ValueOf(fleet.Patch{Patch: "[]", Target: &fleet.PatchTarget{Name: word}}))
		return
	case fleet.ReadinessRule:
		rule := fleet.ReadinessRule{APIVersion: "v1", Kind: word, Ready: fmt.Sprint(r.IntN(2) == 0)}
		value.Set(reflect.ValueOf(rule))
		return
	case *metav1.LabelSelector:
		value.Set(reflect.ValueOf(&metav1.LabelSelector{MatchLabels: map[string]string{word: word}}))
		return
	}
	switch value.Kind() {
	case reflect.String:
		value.SetString(word)
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int32, reflect.Int64:
		value.SetInt(1 + r.Int64N(3))
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(r, value.Elem())
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(r, value.Index(0))
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{word: fmt.Sprint(r.IntN(3))}))
	case reflect.Struct:
		for i := range value.NumField() {
			fill(r, value.Field(i))
		}
	}
}

func mustMerge(t *testing.T, base, over options) options {
	t.Helper()
	out, err := Merge(base, over)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func TestEveryOptionHasAMergeRule(t *testing.T) {
	for path, index := range optionFields(reflect.TypeFor[options](), "", func(string) bool { return false }) {
		var only options
		fill(rand.New(rand.NewPCG(1, 1)), fieldAt(reflect.ValueOf(&only), index))
		if diff := cmp.Diff(only, mustMerge(t, options{}, only)); diff != "" {
			t.Errorf("a target's %s is lost, so add it to Merge: %s", path, diff)
		}
	}
}

func TestMerge(t *testing.T) {
	for name, c := range map[string]struct{ base, over, want string }{
		"text replaces unless empty": {`{namespace: a, serviceAccount: a}`, `{namespace: "-"}`, `{namespace: "-", serviceAccount: a}`},
		"switches only turn on":      {`{keepResources: true}`, `{keepResources: false, deleteNamespace: true}`, `{keepResources: true, deleteNamespace: true}`},
		"createNamespace turns off":  {`{createNamespace: true}`, `{createNamespace: false}`, `{createNamespace: false}`},
		"maps merge by key":          {`namespaceLabels: {a: "1", b: "1"}`, `namespaceLabels: {b: "2"}`, `namespaceLabels: {a: "1", b: "2"}`},
		"correctDrift is one option": {`correctDrift: {enabled: true, force: true}`, `correctDrift: {}`, `correctDrift: {}`},
		"negative generation":        {`forceSyncGeneration: 2`, `forceSyncGeneration: -1`, `forceSyncGeneration: 2`},
		"negative timeout resets":    {`helm: {timeoutSeconds: 9, maxHistory: 2}`, `helm: {timeoutSeconds: -1, maxHistory: 5}`, `helm: {maxHistory: 5}`},
		"overlays append":            {`yaml: {overlays: [a]}`, `yaml: {overlays: [b, a]}`, `yaml: {overlays: [a, b, a]}`},
		"values merge deeply": {
			`helm: {values: {a: {b: 1, c: 1}, d: [1], e: 1}}`, `helm: {values: {a: {c: 9007199254740993}, d: [2], e: null}}`,
			`helm: {values: {a: {b: 1, c: 9007199254740993}, d: [2], e: null}}`},
		"copies are keyed in any case": {
			`downstreamResources: [{kind: Secret, name: a}, {kind: Secret, name: b}]`,
			`downstreamResources: [{kind: ConfigMap, name: a}, {kind: secret, name: a}, {kind: ConfigMap, name: a}]`,
			`downstreamResources: [{kind: secret, name: a}, {kind: Secret, name: b}, {kind: ConfigMap, name: a}]`},
		"patches replace in place": {
			`diff: {comparePatches: [{kind: A, jsonPointers: [/x]}, {kind: B}]}`, `diff: {comparePatches: [{kind: A, jsonPointers: [/z]}]}`,
			`diff: {comparePatches: [{kind: A, jsonPointers: [/z]}, {kind: B}]}`},
		"valuesFrom tells kinds apart": {
			`helm: {valuesFrom: [{secretKeyRef: {name: a}}]}`, `helm: {valuesFrom: [{configMapKeyRef: {name: a}}, {secretKeyRef: {name: a}}]}`,
			`helm: {valuesFrom: [{secretKeyRef: {name: a}}, {configMapKeyRef: {name: a}}]}`},
		"a namespace limit only tightens": {
			`allowedTargetNamespaceSelector: {matchLabels: {team: a}}`, `allowedTargetNamespaceSelector: {matchLabels: {team: b}}`,
			`allowedTargetNamespaceSelector: {matchLabels: {team: a}, matchExpressions: [{key: team, operator: In, values: [b]}]}`},
	} {
		if diff := cmp.Diff(*decode[options](t, c.want), mustMerge(t, *decode[options](t, c.base), *decode[options](t, c.over))); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func randomOptions(r *rand.Rand) options {
	var out options

	thin := func(value reflect.Value) {
		for i := range value.NumField() {
			if r.IntN(2) == 0 {
				value.Field(i).SetZero()
			}
		}
	}
	fill(r, reflect.ValueOf(&out).Elem())
	thin(reflect.ValueOf(out.Helm).Elem())
	thin(reflect.ValueOf(&out).Elem())
	return out
}

func TestMergeProperties(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		a, b, c := randomOptions(r), randomOptions(r), randomOptions(r)
		aBefore, bBefore := *a.DeepCopy(), *b.DeepCopy()
		ab := mustMerge(t, a, b)
		if !reflect.DeepEqual(a, mustMerge(t, a, options{})) || !reflect.DeepEqual(a, mustMerge(t, options{}, a)) {
			t.Fatalf("empty options are not neutral for %+v", a)
		}
		// Selectors are equivalent either way, but not spelled alike.
		c.AllowedTargetNamespaceSelector = nil
		if left, right := mustMerge(t, ab, c), mustMerge(t, a, mustMerge(t, b, c)); !reflect.DeepEqual(left, right) {
			t.Fatalf("merging is not associative: %s", cmp.Diff(left, right))
		}
		clear(ab.NamespaceLabels)
		clear(ab.DownstreamResources)
		if ab.Helm != nil {
			clear(ab.Helm.TemplateValues)
			*ab.Helm = fleet.HelmOptions{}
		}
		if !reflect.DeepEqual(a, aBefore) || !reflect.DeepEqual(b, bBefore) {
			t.Fatal("the result shares memory with an input")
		}
	}
}
