package keycheck

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

type options struct {
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	Helm             *struct {
		ReleaseName string          `json:"releaseName"`
		Values      json.RawMessage `json:"values"`
		Atomic      bool            `json:"atomic"`
		Timeout     int             `json:"timeout"`
	} `json:"helm"`
}

type file struct {
	options `json:",inline"`
	Labels  map[string]string `json:"labels"`
	Paused  bool              `json:"paused"`
	Targets []options         `json:"targets"`
}

func TestCheck(t *testing.T) {
	for doc, want := range map[string][]string{
		"":                 nil,
		"# only a comment": nil,
		"helm: {values: {any: 1}, atomic: yes}\nlabels: {a: 1}\ntargets:": nil,
		"x-base: &b {defaultNamespace: a}\ntargets:\n- <<: *b":            nil,
		"x-base: &b {nonsense: a}\ntargets:\n- <<: [*b]":                  {`1: unknown key "targets[0].nonsense" is ignored`},

		"x-labels: &l {}\ntarget: &t {}\ntargets: [*t]": nil,
		"defaultNamspace: &ns shop":                     {`1: unknown key "defaultNamspace" is ignored; did you mean "defaultNamespace"?`},

		"helm:\n  vaules: {}":          {`2: unknown key "helm.vaules" is ignored; did you mean "values"?`},
		"default_namespace: a":         {`1: unknown key "default_namespace" is ignored; did you mean "defaultNamespace"?`},
		"releaseName: a":               {`1: misplaced key "releaseName" is ignored; did you mean "helm.releaseName"?`},
		"targets:\n- values: {}":       {`2: misplaced key "targets[0].values" is ignored; did you mean "targets[0].helm.values"?`},
		"helm:\n  paused: true":        {`2: misplaced key "helm.paused" is ignored; did you mean "paused" at the top level?`},
		"Paused: true":                 {`1: key "Paused" is spelled "paused"`},
		"paused: true\npaused: false":  {`2: key "paused" repeats the one on line 1, and replaces it`},
		"paused: \"true\"":             {`1: paused must be true or false, without quotes`},
		"helm: {timeout: soon}":        {`1: helm.timeout must be a number, without quotes`},
		"targets:\n  helm: {}":         {`2: targets must be a list, each item starting with "- "`},
		"- a":                          {`1: the document must be a map of keys and values`},
		"labels:\n  a: [b]\nzebra: no": {`2: labels.a must be a string`, `3: unknown key "zebra" is ignored`},
	} {
		var node yaml.Node
		if err := yaml.Unmarshal([]byte(doc), &node); err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, f := range Check(&node, reflect.TypeFor[file]()) {
			got = append(got, fmt.Sprintf("%d: %s", f.Line, f.Message))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q:\n%s", doc, diff)
		}
	}
}

func FuzzCheck(f *testing.F) {
	f.Add("a: &a {helm: *a, <<: *a}\ntargets: [*a, *a]\n? [x]\n: y")
	f.Add("&a {<<: *a, *a : 1}")
	f.Fuzz(func(t *testing.T, doc string) {
		var node yaml.Node
		if yaml.Unmarshal([]byte(doc), &node) != nil {
			return
		}
		for _, finding := range Check(&node, reflect.TypeFor[file]()) {
			if finding.Line < 1 || finding.Message == "" {
				t.Errorf("incomplete finding %+v", finding)
			}
		}
	})
}
