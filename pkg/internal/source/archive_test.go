package source

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

func appWith(t testing.TB, extra map[string]string) []byte {
	files := chartFiles("app", "1.0.0", "")
	for name, content := range extra {
		files["app/"+name] = content
	}
	return tgz(t, files)
}

func TestArchiveRefusals(t *testing.T) {
	nested := appChart(t, "1.0.0", "")
	for range maxSubchartDepth + 1 {
		nested = appWith(t, map[string]string{"charts/app.tgz": string(nested)})
	}
	large := string(appWith(t, map[string]string{"zeros": strings.Repeat("0", 4<<20)}))
	subcharts, many := map[string]string{}, map[string]string{}
	for i := range 26 {
		subcharts[fmt.Sprintf("charts/%d.tgz", i)] = large
	}
	for i := range maxArchiveEntries {
		many[fmt.Sprint(i)] = ""
	}
	whole := appChart(t, "1.0.0", "")

	for want, data := range map[string][]byte{
		"not a chart archive":    []byte("<html>"),
		"damaged or cut short":   whole[:len(whole)/2],
		"Chart.yaml":             tgz(t, map[string]string{"app/values.yaml": ""}),
		"parent directory":       appWith(t, map[string]string{"../x": ""}),
		"limit of 32 MiB":        make([]byte, 33<<20),
		"limit of 5 MiB":         appWith(t, map[string]string{"big": strings.Repeat("0", 6<<20)}),
		"limit of 100 MiB":       appWith(t, subcharts),
		"limit of 20000 files":   appWith(t, many),
		"deeper than the limit ": nested,
	} {
		_, err := LoadArchive(data)
		if wantError(t, err, want); !fault.IsPermanent(err) {
			t.Errorf("%v is not permanent", err)
		}
	}
}

func TestCopySurvivesWhatHelmDoesToAChart(t *testing.T) {
	data := appWith(t, map[string]string{
		"Chart.yaml":          "apiVersion: v2\nname: app\nversion: 1.0.0\ndependencies:\n- {name: db, version: 1.0.0, condition: db.enabled}\n- {name: web, version: 1.0.0, alias: front, import-values: [{child: image, parent: imported}]}\n",
		"charts/db.tgz":       string(tgz(t, chartFiles("db", "1.0.0", ""))),
		"charts/web.tgz":      string(tgz(t, chartFiles("web", "1.0.0", ""))),
		"charts/_ignored.tgz": "not an archive",
	})
	original, err := LoadArchive(data)
	must(t, err)
	copied := Copy(original)
	if !reflect.DeepEqual(copied, original) {
		t.Fatal("the copy differs")
	}

	must(t, chartutil.ProcessDependenciesWithMerge(copied, map[string]any{"db": map[string]any{"enabled": false}}))
	copied.Templates[0].Data = nil
	copied.Values["ports"].([]any)[0].(map[string]any)["port"] = 1
	if len(copied.Dependencies()) != 1 {
		t.Fatal("the subchart was not disabled")
	}
	reloaded, err := LoadArchive(data)
	must(t, err)
	if !reflect.DeepEqual(original, reloaded) {
		t.Error("the original changed with its copy")
	}
}

func TestCopyKeepsNullAndEmptyValues(t *testing.T) {
	original, err := LoadArchive(appWith(t, map[string]string{
		"values.yaml": "{a: null, b: [], c: {}, d: [null, [], {e: null}, [1, null]], f: '', g: false, h: 0}",
		"Chart.yaml":  "{apiVersion: v2, name: app, version: 1.0.0, dependencies: []}",
		"Chart.lock":  "{generated: '2024-01-02T03:04:05Z', digest: x, dependencies: [null]}",
	}))
	must(t, err)
	want := map[string]any{
		"a": nil, "b": []any{}, "c": map[string]any{}, "f": "", "g": false, "h": 0.0,
		"d": []any{nil, []any{}, map[string]any{"e": nil}, []any{1.0, nil}},
	}
	copied := Copy(original)
	if !reflect.DeepEqual(copied.Values, want) {
		t.Errorf("the values are %#v", copied.Values)
	}
	if copied.Metadata.Dependencies == nil || copied.Lock.Generated.Year() != 2024 || len(copied.Lock.Dependencies) != 1 {
		t.Errorf("the metadata is %+v, and the lock %+v", copied.Metadata, copied.Lock)
	}
}

func FuzzLoadArchive(f *testing.F) {
	f.Add("charts/sub.tgz", appChart(f, "1.0.0", ""))
	f.Add("Chart.yaml", []byte("name: a\nversion: 1.0.0\ndependencies: [null]"))
	f.Fuzz(func(t *testing.T, name string, content []byte) {
		if strings.ContainsRune(name, 0) || strings.HasSuffix("/"+name, "/") {
			return
		}
		loaded, err := LoadArchive(appWith(t, map[string]string{name: string(content)}))
		if err == nil && Copy(loaded).Validate() != nil {
			t.Error("loaded an invalid chart")
		}
	})
}
