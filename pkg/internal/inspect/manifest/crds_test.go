package manifest

import (
	"testing"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

func TestCompareFollowsTheRulesOfCRDsDirectories(t *testing.T) {
	filed := func(kind, content string, createOnly bool) []Object {
		object := New(values.Tree{"kind": kind, "metadata": values.Tree{"name": "a"}, "spec": content}, "n")
		object.FromCRDs, object.CreateOnly = true, createOnly
		return []Object{object}
	}
	const crd = "CustomResourceDefinition"
	removal := Rules{DeleteCRDs: true, Uninstall: true}
	for name, c := range map[string]struct {
		before, after []Object
		rules         Rules
		want          Action
	}{
		"changed":                   {filed(crd, "a", false), filed(crd, "b", false), Rules{}, Update},
		"changed, and only created": {filed(crd, "a", false), filed(crd, "b", true), Rules{}, ""},
		"dropped by an upgrade":     {filed(crd, "a", false), nil, Rules{DeleteCRDs: true}, Keep},
		"uninstalled":               {filed(crd, "a", false), nil, removal, Prune},
		"another kind, uninstalled": {filed("ConfigMap", "a", false), nil, removal, Keep},
	} {
		var got Action
		for _, change := range Compare(c.before, c.after, c.rules) {
			got += change.Action
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
