package release

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func itemOf(t *testing.T, manifest string) item {
	t.Helper()
	items, err := parseManifest(manifest)
	if err != nil || len(items) != 1 {
		t.Fatalf("%s gives %v, %v", manifest, items, err)
	}
	return items[0]
}

func TestParseManifest(t *testing.T) {
	items, err := parseManifest("---\r\n# only a comment\r\n---\n# Source: a/b.yaml\n{apiVersion: v1, kind: A}\n--- # c\n" +
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: B}, null, {apiVersion: v1, kind: List, items: null}]}\n---\n{apiVersion: a/v1, kind: AllowList}")
	var got []string
	for _, i := range items {
		got = append(got, i.GetKind()+i.source)
	}
	if err != nil || strings.Join(got, " ") != "Aa/b.yaml B AllowList" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadManifestIsRefusedWithoutQuoting(t *testing.T) {
	const object = "{apiVersion: v1, kind: A, metadata: "
	for manifest, want := range map[string]string{
		"# Source: a.yaml\nhunter2":                   "a document of a.yaml is not a YAML object",
		"a: [hunter2":                                 "not a YAML object",
		"a: hunter2":                                  "no kind or apiVersion",
		"--- hunter2":                                 "text after a --- separator",
		object + "{generateName: a}}":                 "has no name",
		object + "{name: a, namespace: 7}}":           "metadata.namespace of A a is not a string",
		object + "{name: a, annotations: {b: true}}}": "metadata.annotations.b of A a is not a string",
		object + "{name: a, labels: [hunter2]}}":      "metadata.labels of A a is not a map",
	} {
		items, err := parseManifest(manifest)
		if err == nil {
			items[0].markFor(Ref{Name: "web"})
			err = items[0].checkMetadata()
		}
		if !fault.IsPermanent(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", manifest, err)
		}
	}
}

// What is stored must read back as what was applied, or the release would drift from its own record.
func FuzzManifest(f *testing.F) {
	for _, seed := range []string{
		`{apiVersion: v1, kind: A, data: {big: 9007199254740993, float: 1.5e300, texts: ["yes", "1e3", "0o7", "~", "2001-01-01", "1:30", " a\n", "\n---\n"]}}`,
		`{apiVersion: v1, kind: A, data: {control: "\x7f\x85\0\u2028\ufeff"}}`,
		"# Source: a\napiVersion: v1\nkind: List\nitems:\n- &a {apiVersion: v1, kind: A}\n- {<<: *a, b: c}\n---\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		items, err := parseManifest(manifest)
		if err != nil {
			if !fault.IsPermanent(err) {
				t.Fatalf("%v is not permanent", err)
			}
			return
		}
		stored, err := formatManifest(items)
		if err != nil {
			return
		}
		again, err := parseManifest(stored)
		if err != nil || len(again) != len(items) {
			t.Fatalf("%q reads back as %d objects, %v", stored, len(again), err)
		}
		for n := range items {
			want, _ := json.Marshal(items[n].Object)
			if got, _ := json.Marshal(again[n].Object); string(got) != string(want) {
				t.Fatalf("%s reads back as %s", want, got)
			}
		}
	})
}
