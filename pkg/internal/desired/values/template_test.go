package values

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func edge() Cluster {
	return Cluster{
		Name: "edge-1", Namespace: "fleet-default",
		Labels:      map[string]string{"env": "prod", "example.com/zone": "007"},
		Annotations: map[string]string{"owner": "a: b"},
		Values:      Tree{"replicas": int64(3), "id": int64(9007199254740993), "zones": []any{"a", "b"}, "db": Tree{"host": "h"}},
		Seed:        "seed", Now: time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC),
	}
}

func TestSubstituteLabels(t *testing.T) {
	tree := mustParse(t, `
a: global.fleet.clusterLabels.env
b: {c: global.fleet.clusterLabels.example.com/zone, d: global.fleet.clusterLabels.none}
e: [global.fleet.clusterLabels.env, {f: global.fleet.clusterLabels.env}]
g: x global.fleet.clusterLabels.env`)
	want := mustParse(t, `{a: prod, b: {c: "007", d: ""}, e: [global.fleet.clusterLabels.env, {f: prod}], g: x global.fleet.clusterLabels.env}`)
	SubstituteLabels(tree, edge().Labels)
	if !cmp.Equal(want, tree) {
		t.Error(cmp.Diff(want, tree))
	}
}

func TestTemplate(t *testing.T) {
	long := strings.Repeat("word ", 40)
	for in, want := range map[string]string{
		`a: ${ .ClusterName }.${ .ClusterNamespace }`:           `a: edge-1.fleet-default`,
		`a: ${ .ClusterValues.replicas }`:                       `a: 3`,
		`a: ${ .ClusterValues.id }`:                             `a: 9007199254740993`,
		`a: ${ get .ClusterLabels "example.com/zone" | quote }`: `a: "007"`,
		`a: ${ .ClusterAnnotations.owner | toJson }`:            `a: "a: b"`,
		`a: ${ .ClusterValues.zones | toJson }`:                 `a: [a, b]`,
		`${ .ClusterLabels.env }: {on: "no", x: [null, 1.5]}`:   `prod: {on: "no", x: [null, 1.5]}`,
		`{"yes": "${ 1 }", "1": "${ 2 }", z: "{{ helm }}"}`:     `{"yes": 1, "1": 2, z: "{{ helm }}"}`,
		`a: ["${ upper .ClusterName }", {b: "01"}]`:             `a: [EDGE-1, {b: "01"}]`,
		`{a: "${ $x := 2 }${ $x }", b: "${ add $x 1 }"}`:        `{a: 2, b: 3}`,
		"a: |\n  one ${ .ClusterName }\n  two\n":                `a: "one edge-1\ntwo\n"`,
		`a: ${ "${" }HOME}`:                                     `a: ${HOME}`,
		`a: ${ "` + long + `" | len }`:                          `a: 200`,
		`a: ${ keys .ClusterValues | join "," }`:                `a: db,id,replicas,zones`,
		`a: on ${ now | date "2006-01-02" }`:                    `a: on 2024-05-06`,
		`a: ${ printf "%03d" 7 | quote }`:                       `a: "007"`,
	} {
		got, err := Template(mustParse(t, in), edge())
		if err != nil {
			t.Errorf("%s: %v", in, err)
		} else if diff := cmp.Diff(mustParse(t, want), got); diff != "" {
			t.Errorf("%s: %s", in, diff)
		}
	}
}

func TestTemplateValues(t *testing.T) {
	got, err := TemplateValues(map[string]string{
		"list":  "${- range .ClusterValues.zones }\n- ${ . }\n${- end }",
		"map":   "host: ${ .ClusterValues.db.host }",
		"plain": "true",
		"empty": "${ if false }x${ end }",
	}, edge())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(mustParse(t, "{list: [a, b], map: {host: h}, plain: true, empty: null}"), got); diff != "" {
		t.Error(diff)
	}
}

func TestTemplateErrorsNameTheKeyAndTheLimit(t *testing.T) {
	for text, want := range map[string]string{
		`${ .ClusterLabels.none }`:        `helm.values.b.c[1]: at <.ClusterLabels.none>: map has no entry for key "none"`,
		`${HOME}`:                         `helm.values.b.c[1]: function "HOME" not defined; for a literal`,
		`${ env "HOME" }`:                 `function "env" not defined`,
		`${ getHostByName "a" }`:          `not defined`,
		`${ genCA "a" 1 }`:                `differs on every call`,
		`${ "[" }`:                        `after templating`,
		`${ div 1 0 }`:                    `divide by zero`,
		`${ range 9999999999 }${end}`:     `limit of 1000000 steps`,
		`${ repeat 9999999 "x" }`:         `limit of 8 MiB`,
		`${ repeat 99999999999 "x" }`:     `limit of 64 MiB`,
		`${ until 99999999999 }`:          `limit of 64 MiB`,
		`${ seq 99999999999 }`:            `limit of 64 MiB`,
		`${ indent 99999999999 "x" }`:     `limit of 64 MiB`,
		`${ randAlpha 99999999999 }`:      `limit of 64 MiB`,
		`${ $d := dict }${set $d "a" $d}`: `limit of 200 levels`,

		`${ $x := "x" }${ range 64 }${ $x = print $x $x }${ end }`:          `limit of 64 MiB`,
		`${ $x := list }${ range 64 }${ $x = list $x $x }${ end }`:          `limit of 64 MiB`,
		`${ $x := repeat 999999 "x" }${ replace "x" $x $x }`:                `limit of 64 MiB`,
		`${ untilStep 9223372036854775800 9223372036854775807 1000 | len }`: `limit of 64 MiB`,
	} {
		_, err := Template(Tree{"a": int64(1), "b": Tree{"c": []any{"x", text}}, "d": "${ 1 }"}, edge())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %.300v, want %q", text, err, want)
		}
	}
}

func TestRandomFunctionsRepeatForOneSeed(t *testing.T) {
	templates := map[string]string{"a": `${ list (randAlphaNum 20) (randAscii 9) (randBytes 9) (randInt 1 99) uuidv4 (shuffle "abcdef") now (ago 5) (date "15:04:05.999999" "") | toJson }`}
	render := func(seed string) Tree {
		cluster := edge()
		cluster.Seed = seed
		tree, err := TemplateValues(templates, cluster)
		if err != nil {
			t.Fatal(err)
		}
		return tree
	}
	if diff := cmp.Diff(render("one"), render("one")); diff != "" {
		t.Error(diff)
	}
	if cmp.Equal(render("one"), render("two")) {
		t.Error("two seeds gave the same values")
	}
	got := ClockCalls(Tree{"a": "${ randAlpha 3 } ${now}", "b": []any{"now ${ .ClusterValues.ago } ${ $shuffle }"}})
	if diff := cmp.Diff([]string{"now"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestTemplatesCannotChangeTheCluster(t *testing.T) {
	cluster := edge()
	if _, err := TemplateValues(map[string]string{"a": `${ $_ := set .ClusterValues.db "host" "x" }${ $_ := unset .ClusterLabels "env" }`}, cluster); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(edge(), cluster); diff != "" {
		t.Error(diff)
	}
}

func TestRewriteIsTheOriginOfWhatItChanged(t *testing.T) {
	got := Origins([]Layer{
		{Name: "spec", Values: Tree{"a": Tree{"b": "${ 1 }", "c": "kept"}, "${ 2 }": "moved"}},
		{Name: "template", Values: Tree{"a": Tree{"b": "1", "c": "kept"}, "2": "moved"}, Rewrite: true},
	})
	want := []Origin{
		{Path: "2", Setting: Setting{Layer: "template", Value: "moved"}},
		{Path: "a.b", Setting: Setting{Layer: "template", Value: "1"}, Overrode: []Setting{{Layer: "spec", Value: "${ 1 }"}}},
		{Path: "a.c", Setting: Setting{Layer: "spec", Value: "kept"}},
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"${ .ClusterName }", "${ range until 3 }a${ end }", "${- uuidv4 -}", "${ keys .ClusterValues }"} {
		f.Add("key", seed)
	}
	f.Fuzz(func(t *testing.T, key, text string) {
		first, err := Template(Tree{key: text, "z": int64(1)}, edge())
		second, errAgain := Template(Tree{key: text, "z": int64(1)}, edge())
		if (err == nil) != (errAgain == nil) || !cmp.Equal(first, second) {
			t.Errorf("two renderings differ: %v (%v), %v (%v)", first, err, second, errAgain)
		}
	})
}
