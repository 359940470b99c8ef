package explain

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
)

func TestValuesAreNarrowedAndAligned(t *testing.T) {
	report := func() *Report {
		defaults := values.Tree{"db": values.Tree{"host": "x", "port": 1}, "dbName": "n", "a.b/c": "dotted", "list": []any{1}}
		given := values.Tree{"db": values.Tree{"host": "Köln"}, "long": strings.Repeat("x", 200)}
		return &Report{Cases: []Case{{Values: values.OriginsOver(
			values.Layer{Name: DefaultsLayer, Values: defaults}, []values.Layer{{Name: "helm.values", Values: given}})}}}
	}
	paths := func(r *Report) (text string) {
		for _, origin := range r.Cases[0].Values {
			text += origin.Path + " "
		}
		return strings.TrimSpace(text)
	}
	for key, want := range map[string]string{"db": "db.host db.port", `a\.b/c`: `"a.b/c"`, "list[0]": "list"} {
		if r := report(); r.KeepKeys([]string{key}) != nil || paths(r) != want {
			t.Errorf("--key %s gives %q, want %q", key, paths(r), want)
		}
	}
	if err := report().KeepKeys([]string{"db.hots"}); err == nil || !strings.Contains(err.Error(), `"db.host"`) {
		t.Errorf("a misspelt key gives %v", err)
	}

	r := report()
	r.DropDefaults()
	var text strings.Builder
	r.Print(console.New(&text))
	want := "  db.host = \"Köln\"   from helm.values; overrides \"x\" (chart default)\n" +
		"  long = \"" + strings.Repeat("x", 200) + "\"\n" +
		"                     from helm.values\n" +
		"  and 4 chart defaults, which --all or --key PATH shows\n"
	if !strings.Contains(text.String(), want) {
		t.Errorf("got:\n%s\nwant:\n%s", &text, want)
	}
}
