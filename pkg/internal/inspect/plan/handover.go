package plan

import (
	"slices"

	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

// withCopies returns the chart's changes and those of the copies. An object that one of them
// drops and the other adds is neither pruned nor created: it changes hands, with its UID.
func withCopies(chart, copies []manifest.Change) []manifest.Change {
	changes := slices.Concat(chart, copies)
	for i := 0; i < len(changes); i++ {
		dropped := changes[i]
		added := slices.IndexFunc(changes, func(c manifest.Change) bool {
			return dropped.Action == manifest.Prune && c.Action == manifest.Create && c.Ref == dropped.Ref && c.Copy != dropped.Copy
		})
		if added < 0 {
			continue
		}
		changes[added].Action, changes[added].Reason = manifest.Update, "it moves from the chart to downstreamResources"
		if dropped.Copy {
			changes[added].Reason = "it moves from downstreamResources to the chart"
		}
		changes = slices.Delete(changes, i, i+1)
		i--
	}
	return changes
}
