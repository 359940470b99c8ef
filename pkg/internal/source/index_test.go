package source

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const blockIndex = `apiVersion: v1
entries:
  app:
  - annotations:
      notes: |
        version: 9.9.9
        - name: not an entry
    dependencies:
    - name: common
      version: 8.8.8
    description: 'folded
      version: 7.7.7'
    digest: SHA256:AB12
    name: app
    urls:
    - app-1.0.0.tgz
    version: 1.0.0
  - name: app
    version: "2.0.0" # newest
    urls: [https://mirror.example/app-2.0.0.tgz]
  - null
  - name: app
    version: not a version
    urls: [x.tgz]
  - name: app
    version: 3.0.0
  - name: app
    version: 4.0.0
    urls: x.tgz
  - version: 5.0.0
    urls: [x.tgz]
  - name: app
    version: 6.0.0
    removed: true
    urls: [x.tgz]
  empty: []

  "other":
    -
      name: other
      urls:
        - other.tgz
      version: 0.1.0
generated: "2030-01-01T00:00:00Z"
`

const blockIndexReads = "app 2.0.0 https://mirror.example/app-2.0.0.tgz ;app 1.0.0 app-1.0.0.tgz ab12;other 0.1.0 other.tgz ;"

func describe(l listing) string {
	var out strings.Builder
	l.sort()
	for _, name := range slices.Sorted(maps.Keys(l.charts)) {
		for _, r := range l.charts[name] {
			fmt.Fprintf(&out, "%s %s %s %s;", name, r.version, r.url, r.sum)
		}
	}
	return out.String()
}

func TestIndexForms(t *testing.T) {
	asJSON, err := yaml.YAMLToJSON([]byte(blockIndex))
	must(t, err)
	for name, text := range map[string]string{
		"block":        blockIndex,
		"windows":      "\ufeff---\r\n" + strings.ReplaceAll(blockIndex, "\n", "\r\n"),
		"utf-16":       utf16(t, blockIndex),
		"json":         string(asJSON),
		"flow":         "# comment\n" + string(asJSON),
		"alias":        "x: &v 0.1.0\n" + strings.Replace(blockIndex, "version: 0.1.0", "version: *v", 1),
		"merge key":    "x: &v {version: 0.1.0}\n" + strings.Replace(blockIndex, "version: 0.1.0", "<<: *v", 1),
		"scalar entry": strings.Replace(blockIndex, "- null", "- oops", 1),
		"scalar chart": strings.Replace(blockIndex, "empty: []", "empty: oops", 1),
		"bad syntax":   strings.Replace(blockIndex, "version: not a version", `version: "3.1.0`, 1),
	} {
		data, err := indexLimit.read(values.TextReader(strings.NewReader(text)), int64(len(text)))
		must(t, err)
		index, err := parseIndex(context.Background(), data, make(chan struct{}, 1))
		if got := describe(index); err != nil || got != blockIndexReads {
			t.Errorf("%s reads as %q, %v", name, got, err)
		}
	}
	if _, ok := scanIndex(t.Context(), []byte(blockIndex)); !ok {
		t.Error("the usual layout needs the whole tree")
	}
}

func TestNotAnIndex(t *testing.T) {
	for _, text := range []string{"", "<html><body>Sign in</body></html>", `{"error":"denied"}`, "a: b\n", "entries: 5\n", "a: [\n", "\x00\x01"} {
		_, err := parseIndex(context.Background(), []byte(text), make(chan struct{}, 1))
		wantError(t, err, "not a chart repository's index")
	}
	for _, text := range []string{"entries: {}\n", "entries:\n", `{"entries":{}}`} {
		_, err := parseIndex(context.Background(), []byte(text), make(chan struct{}, 1))
		must(t, err)
	}
}

func largeIndex(size int) (data []byte, versions int) {
	index := bytes.NewBufferString("apiVersion: v1\nentries:\n")
	for ; index.Len() < size; versions++ {
		if versions%200 == 0 {
			fmt.Fprintf(index, "  chart%d:\n", versions/200)
		}
		fmt.Fprintf(index, "  - annotations:\n      images: |\n%s    apiVersion: v2\n    created: \"2030-01-01T00:00:00Z\"\n    description: %s\n    digest: f%063d\n    keywords:\n%s    name: chart\n    urls:\n    - https://charts.example/chart-1.0.%d.tgz\n    version: 1.0.%[5]d\n",
			strings.Repeat("        - image: registry.example/team/image:1.2.3-debian-12-r0\n", 10), strings.Repeat("word ", 50), versions, strings.Repeat("    - keyword\n", 15), versions)
	}
	return index.Bytes(), versions
}

func TestLargeIndexIsKeptCompactly(t *testing.T) {
	data, versions := largeIndex(30 << 20)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	index, ok := scanIndex(t.Context(), data)
	runtime.GC()
	runtime.ReadMemStats(&after)

	listed := 0
	for _, releases := range index.charts {
		listed += len(releases)
	}
	if !ok || listed != versions {
		t.Fatalf("read %d of %d versions", listed, versions)
	}
	if kept := int64(after.HeapAlloc) - int64(before.HeapAlloc); kept > int64(len(data))/3 || kept > index.size()*3/2 {
		t.Errorf("keeps %d bytes of %d, and counts %d", kept, len(data), index.size())
	}
}

func BenchmarkParseIndex(b *testing.B) {
	data, _ := largeIndex(30 << 20)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, err := parseIndex(context.Background(), data, make(chan struct{}, 1))
		must(b, err)
	}
}

// Whatever an index holds, once a YAML library has written it the scanner reads what the tree parser does.
func FuzzScannerAgreesWithTree(f *testing.F) {
	f.Add("app", "1.0.0", "app.tgz", "text\nversion: 2.0.0\n- name: x")
	f.Add("app", "1.0.0", "app.tgz", "ends in a\nline separator\u2028")
	f.Add("app", "1.0.0", strings.Repeat("wrapped ", 10)+"#", "")
	f.Add("app", "1.0.0", "\n", "")
	f.Add("app", "1.0.0", "a\n\n  \nb\u2028c", "")
	f.Add("a b", "1.10", "*.tgz", strings.Repeat("long: line ", 30))
	f.Fuzz(func(t *testing.T, name, version, url, text string) {
		data, err := yaml.Marshal(map[string]any{"entries": map[string]any{name: []any{
			map[string]any{"name": "n", "version": version, "urls": []string{url}, "description": text, "annotations": map[string]string{text: text}},
		}}})
		if err != nil {
			return
		}
		scanned, ok := scanIndex(t.Context(), data)
		if tree, err := parseIndexTree(data); ok && err == nil && describe(scanned) != describe(tree) {
			t.Errorf("%q\nscans as %q\nparses as %q", data, describe(scanned), describe(tree))
		}
	})
}

func FuzzParseIndex(f *testing.F) {
	f.Add([]byte(blockIndex))
	f.Add([]byte(`{"entries":{"a":[null,5,{"name":"a","version":"1.0.0","urls":["a"]}],"b":7}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		index, _ := parseIndex(context.Background(), data, make(chan struct{}, 1))
		for _, releases := range index.charts {
			for _, r := range releases {
				if r.parsed == nil || r.url == "" {
					t.Errorf("kept the malformed entry %+v", r)
				}
			}
		}
	})
}
