package plan

import (
	"testing"

	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

func TestObjectThatChangesHandsIsNotShownAsPruned(t *testing.T) {
	change := func(action manifest.Action, name string, isCopy bool) manifest.Change {
		return manifest.Change{Action: action, Ref: live.Ref{Kind: "Secret", Name: name}, Copy: isCopy}
	}
	got := withCopies(
		[]manifest.Change{change(manifest.Prune, "to-copies", false), change(manifest.Create, "to-chart", false)},
		[]manifest.Change{change(manifest.Prune, "to-chart", true), change(manifest.Create, "to-copies", true), change(manifest.Prune, "gone", true)},
	)
	want := map[string]manifest.Action{"to-chart": manifest.Update, "to-copies": manifest.Update, "gone": manifest.Prune}
	for _, c := range got {
		if len(got) != len(want) || c.Action != want[c.Name] {
			t.Fatalf("got %+v", got)
		}
	}
}
