package values

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestMerge(t *testing.T) {
	got := Merge(
		mustParse(t, "{map: {a: 1, b: 1}, list: [1, 2], gone: {a: 1}, scalar: 1, kept: {a: 1}}"),
		mustParse(t, "{map: {b: 2, c: 2}, list: [3], gone: null, scalar: {a: 2}, kept: {}}"))
	want := mustParse(t, "{map: {a: 1, b: 2, c: 2}, list: [3], gone: null, scalar: {a: 2}, kept: {a: 1}}")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func randomTree(r *rand.Rand, depth int) Tree {
	tree := Tree{}
	for range r.IntN(4) {
		key := string(rune('a' + r.IntN(3)))
		switch kind := r.IntN(6); {
		case kind == 0:
			tree[key] = nil
		case kind == 1:
			tree[key] = []any{r.Int64N(9)}
		case kind == 2 || depth == 0:
			tree[key] = r.Int64N(9)
		default:
			tree[key] = randomTree(r, depth-1)
		}
	}
	return tree
}

func scribble(tree Tree) {
	for _, value := range tree {
		switch v := value.(type) {
		case Tree:
			scribble(v)
		case []any:
			v[0] = "scribble"
		}
	}
	tree["scribble"] = true
}

func TestMergeProperties(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		base, over := randomTree(r, 3), randomTree(r, 3)
		baseBefore, overBefore := Copy(base), Copy(over)
		merged := Merge(base, over)
		if !cmp.Equal(Merge(merged, over), merged) || !cmp.Equal(Merge(base, nil), base) || !cmp.Equal(Merge(nil, over), over) {
			t.Fatalf("not idempotent, or nil is not neutral: %v over %v", over, base)
		}
		scribble(merged)
		if !cmp.Equal(base, baseBefore) || !cmp.Equal(over, overBefore) {
			t.Fatalf("the result shares memory with %v or %v", baseBefore, overBefore)
		}
	}
}

func TestOriginsAgreeWithFlatten(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		layers := make([]Layer, 4)
		for i := range layers {
			layers[i] = Layer{Name: strconv.Itoa(i), Values: randomTree(r, 3), Replace: r.IntN(4) == 0}
		}
		final := Flatten(layers)
		for _, origin := range Origins(layers) {
			want, _, _ := unstructured.NestedFieldNoCopy(final, strings.Split(origin.Path, ".")...)
			if !cmp.Equal(want, origin.Value) {
				t.Fatalf("%s is %v, but its origin says %v: %v", origin.Path, want, origin.Value, layers)
			}
		}
	}
}

func TestOriginsWithholdSecrets(t *testing.T) {
	got := Origins([]Layer{
		{Name: "low", Values: Tree{"db": Tree{"user": "a", "password": "b"}}},
		{Name: "secret", Values: Tree{"db": Tree{"user": "hunter1", "password": "hunter2"}}, Secret: true},
		{Name: "high", Values: Tree{"db": Tree{"user": "c"}, "x.y": true}},
	})
	hidden := Setting{Layer: "secret", Secret: true}
	want := []Origin{
		{Path: "db.password", Setting: hidden, Overrode: []Setting{{Layer: "low", Value: "b"}}},
		{Path: "db.user", Setting: Setting{Layer: "high", Value: "c"}, Overrode: []Setting{hidden, {Layer: "low", Value: "a"}}},
		{Path: `"x.y"`, Setting: Setting{Layer: "high", Value: true}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}
