package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// DefaultsLayer names the layer of a chart's own values.
const DefaultsLayer = "chart default"

// DropDefaults leaves only the values that override the chart's, or that the chart does not have.
func (r *Report) DropDefaults() {
	for i := range r.Cases {
		c := &r.Cases[i]
		all := len(c.Values)
		c.Values = slices.DeleteFunc(c.Values, func(origin values.Origin) bool { return origin.Layer == DefaultsLayer })
		c.droppedDefaults = all - len(c.Values)
	}
}

// KeepKeys leaves only the values at or below the given paths. It fails for a path that no cluster has.
func (r *Report) KeepKeys(paths []string) error {
	var known []string
	for i := range r.Cases {
		r.Cases[i].Values = slices.DeleteFunc(r.Cases[i].Values, func(origin values.Origin) bool {
			known = append(known, origin.Path)
			return !slices.ContainsFunc(paths, func(path string) bool { return leadsTo(path, origin.Path) })
		})
	}
	// Values that could not be read may have any key, and the report says so.
	if slices.ContainsFunc(r.Cases, func(c Case) bool { return len(c.Unknown) > 0 }) {
		return nil
	}
	for _, path := range paths {
		if slices.ContainsFunc(known, func(leaf string) bool { return leadsTo(path, leaf) }) {
			continue
		}
		hint := keycheck.Hint(path, known, "--all lists them")
		return fmt.Errorf("%s has no value %q; %s", r.Ref, path, hint)
	}
	return nil
}

// leadsTo takes a key with dots in it as it is printed, as Helm's --set has it, and bare.
// A list is one value, so a path into it finds the list.
func leadsTo(path, leaf string) bool {
	bare := strings.NewReplacer(`"`, "", `\`, "").Replace
	path, _, _ = strings.Cut(strings.Trim(bare(path), "."), "[")
	return strings.HasPrefix(bare(leaf)+".", path+".")
}
