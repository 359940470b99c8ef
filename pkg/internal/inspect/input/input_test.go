package input

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const helmOp = "apiVersion: fleet.cattle.io/v1alpha1\nkind: HelmOp\nmetadata: {name: web}\nspec:\n  paused: yes\n  helm: {chart: a/b}\n"

func TestEveryFormGivesTheSameObject(t *testing.T) {
	const asJSON = "{\n\t\"apiVersion\": \"fleet.cattle.io/v1alpha1\", \"kind\": \"HelmOp\", \"metadata\": {\"name\": \"web\"},\n\t\"spec\": {\"paused\": true, \"helm\": {\"chart\": \"a\\/b\"}}\n}"
	for name, text := range map[string]string{
		"Windows":  "\uFEFF" + strings.ReplaceAll(helmOp, "\n", "\r\n"),
		"markers":  "# comment\n---\n---\n" + helmOp + "---\n# nothing\n",
		"JSON":     asJSON,
		"merged":   helmOp + "  labels: {<<: {a: 1}, a: one}\n",
		"array":    "[" + asJSON + "]",
		"List":     `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
		"anchored": strings.Replace(helmOp, "helm: {chart: a/b}", "helm: {<<: &base {chart: a/b}}", 1),
	} {
		documents, err := Parse("f", []byte(text))
		if err != nil || len(documents) != 1 || len(documents[0].Findings) > 0 || documents[0].Node.Line == 0 {
			t.Errorf("%s: %+v, %v", name, documents, err)
			continue
		}
		if op := documents[0].Object.(*fleet.HelmOp); op.Name != "web" || !op.Spec.Paused || op.Spec.Helm.Chart != "a/b" {
			t.Errorf("%s: %+v", name, op)
		}
	}
}

func TestWhatTheAPIServerWouldRefuseIsFatal(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	for text, want := range map[string]string{
		helmOp + "  labels: {a: 1}\n":                          "f:7: spec.labels.a must be text: put it in quotes",
		helmOp + "  targets:\n  - helm: {version: 1.10}\n":     "f:8: spec.targets[0].helm.version must be text: put it in quotes",
		helmOp + "  labels: {a: 2024-01-01, b: 'no', c: no}\n": "f:7: spec.labels.c must be text: put it in quotes",
		helmOp + "  targets: all\n":                            `f:7: spec.targets must be a list, each item starting with "- "`,
		strings.Replace(helmOp, "HelmOp", "HelmOps", 1):        `f:2: fleet.cattle.io has no kind "HelmOps"; did you mean "HelmOp"?`,
		strings.Replace(helmOp, "v1alpha1", "v1", 1):           "f:1: the apiVersion of a HelmOp is fleet.cattle.io/v1alpha1",
		strings.Replace(helmOp, "{name: web}", "{}", 1):        "f:3: this HelmOp has no metadata.name",
		"kind: HelmOp":                               "f:1: an object needs both apiVersion and kind",
		secret + "data:\n  password: hunter2!\n":     "f:5: data.password must be base64",
		secret + "stringData:\n  password: 123456\n": "f:5: stringData.password must be text: put it in quotes",
		"just text": "f:1: expected an object with apiVersion and kind, found a single value",
	} {
		documents, err := Parse("f", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if d := documents[0]; d.Object != nil || len(d.Findings) != 1 || !d.Findings[0].Fatal || d.Findings[0].String() != want {
			t.Errorf("got %v, want %s", d.Findings, want)
		}
	}
}

func TestFolders(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"ops/b.yml": helmOp, "ops/a.YAML": helmOp, "ops/.swap.yaml": "{", "ops/README.md": "{", "ops/more/c.json": "{}",
		"repo/app/fleet.yaml": "", "repo/app/manifest.yaml": "{{ helm }}: x", "empty/notes.txt": "",
		"ops/chart/Chart.yaml": "name: chart", "ops/chart/templates/t.yaml": "{{ helm }}: x",
	} {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		paths     []string
		recursive bool
		want      string
	}{
		{[]string{"ops", "ops/b.yml", "-"}, false, "ops/a.YAML ops/b.yml <stdin>"},
		{[]string{"."}, true, "ops/a.YAML ops/b.yml ops/more/c.json repo/app/fleet.yaml"},
		{[]string{"repo"}, false, "repo/app/fleet.yaml"},
		{[]string{"empty"}, false, "empty holds no .yaml, .yml or .json file; -R also reads the folders below it"},
		{[]string{"none"}, false, "none does not exist: check the path"},
	} {
		var got []string
		set, err := Read(c.paths, c.recursive, strings.NewReader(helmOp))
		if err != nil {
			set, got = &Set{}, []string{err.Error()}
		}
		for _, d := range set.Documents {
			got = append(got, d.File)
		}
		if diff := cmp.Diff(c.want, strings.Join(append(got, set.FleetFiles...), " ")); diff != "" || len(set.Broken) > 0 {
			t.Errorf("%v: %s %v", c.paths, diff, set.Broken)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{helmOp, "kind: List\nitems: [1, [], {kind: a}]", "[{}]{}", "a: &a [*a]"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, _ := Parse("f", data)
		for _, d := range documents {
			if d.Object != nil && d.Object.GetName()+d.Object.GetGenerateName() == "" && d.Kind != "ImageScan" {
				t.Errorf("an object without a name was accepted")
			}
			if d.At("spec.a[0]", "x").Line < 0 {
				t.Errorf("a negative line")
			}
		}
	})
}
