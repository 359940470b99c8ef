package detach

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Report says what was done, or would be.
type Report struct {
	DryRun bool

	changes  map[live.Ref][]string
	warnings []string
}

func (r *Report) addChanges(e *edit) {
	for _, change := range e.does {
		if !slices.Contains(r.changes[e.ref()], change) {
			r.changes[e.ref()] = append(r.changes[e.ref()], change)
		}
	}
}

// Print lists the objects, and then what the user should know before starting another controller.
func (r *Report) Print(p *console.Printer) {
	for _, object := range slices.SortedFunc(maps.Keys(r.changes), live.Ref.Compare) {
		p.Line(console.Plain, "%s: %s", object, strings.Join(r.changes[object], ", "))
	}
	for _, warning := range r.warnings {
		p.Line(console.Yellow, "Warning: %s", warning)
	}
}

// Summary is the last line of a run that succeeded.
func (r *Report) Summary() string {
	count := console.Count(len(r.changes), "object")
	switch {
	case len(r.changes) == 0:
		return "Nothing to detach."
	case r.DryRun:
		return "Would detach " + count + ". Nothing was changed."
	}
	return "Detached " + count + ". Every release keeps running."
}
