package lint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/pkg/internal/inspect/input"
)

func TestDependenciesAndNotifiersInFiles(t *testing.T) {
	op := func(name, more string) string {
		return fmt.Sprintf("---\n{apiVersion: fleet.cattle.io/v1alpha1, kind: HelmOp, metadata: {name: %s}, spec: {"+
			"helm: {repo: 'https://example.com', chart: a}, targets: [{clusterName: a}], %s}}\n", name, more)
	}
	db := op("database", "labels: {tier: data}")
	for _, c := range []struct{ file, text, want string }{
		{"a.yaml", db + op("web", "dependsOn: [{name: database}, {selector: {matchLabels: {tier: data}}}]"), ""},
		{"a.yaml", db + op("web", "dependsOn: [{name: databse}]"), `did you mean "database"?`},
		{"a.yaml", db + op("web", "dependsOn: [{selector: {matchLabels: {tier: web}}}]"), "selects no Bundle"},
		{"a.yaml", op("database", "labels: {a.cattle.io/tier: data}") +
			op("web", "dependsOn: [{selector: {matchLabels: {a.cattle.io/tier: data}}}]"), "selects no Bundle"},
		{"a.yaml", op("web", "dependsOn: [{name: web}]"), "this Bundle itself"},
		{"a.yaml", op("web", "dependsOn: [{acceptedStates: [Ready]}]"), "names nothing"},
		{"web/fleet.yaml", "helm: {valuesFrom: [{secretKeyRef: {key: a}}]}", "a Secret reference without a name"},
		{"web/fleet.yaml", "dependsOn: [{name: shop-beside}]", ""},
		{"web/fleet.yaml", "dependsOn: [{name: shop-absent}]", `names "shop-absent"`},
		{"a.yaml", "{apiVersion: drover.io/v1alpha1, kind: Notifier, metadata: {name: a}, " +
			"spec: {type: slack, secretName: a, events: [Faild]}}", `did you mean "Failed"?`},
	} {
		t.Chdir(t.TempDir())
		for _, dir := range []string{"beside", filepath.Dir(c.file)} {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		if err := os.WriteFile(c.file, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		set, err := input.Read([]string{c.file}, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		got := Check(set, nil).Findings
		if (len(got) == 0) != (c.want == "") || !strings.Contains(fmt.Sprint(got), c.want) {
			t.Errorf("%s\ngives %v, want %q", c.text, got, c.want)
		}
	}
}
