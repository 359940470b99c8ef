package bundleset

import (
	"maps"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// shapeChange is what one Write takes from a Bundle and adds to it, as far as the text of its files tells.
type shapeChange struct{ lost, gained []bundledir.Shape }

// changesOfShape compares each new or changed Bundle with what it was.
func (m *moves) changesOfShape() map[string]shapeChange {
	if m.shapeChanges != nil {
		return m.shapeChanges
	}
	changes := map[string]shapeChange{}
	for name := range m.changed {
		before, after := m.shapes(m.before(name)), m.shapes(m.desired[name])
		changes[name] = shapeChange{lost: missingFrom(before, after), gained: missingFrom(after, before)}
	}
	m.shapeChanges = changes
	return changes
}

func (m *moves) shapes(b *fleet.Bundle) map[string]bundledir.Shape {
	if b == nil {
		return nil
	}
	return bundledir.Shapes(m.resources(b))
}

func missingFrom(all, other map[string]bundledir.Shape) (missing []bundledir.Shape) {
	for key, shape := range all {
		if _, both := other[key]; !both {
			missing = append(missing, shape)
		}
	}
	return missing
}

// addLikelyReceivers makes a Bundle that drops an object wait for those that gain one of its kind, where a template hides
// whether it is the same. Waiting in vain only delays an upgrade, so two Bundles never wait for each other on a guess.
func addLikelyReceivers(donors map[string]successors, changes map[string]shapeChange, generations successors) {
	names := slices.Sorted(maps.Keys(changes))
	// A Bundle that gains what it loses has more likely renamed something, so the others' guesses come first.
	for _, renames := range []bool{false, true} {
		for _, from := range names {
			lost := changes[from].lost
			if anyMayBe(lost, changes[from].gained) != renames {
				continue
			}
			for _, to := range names {
				if to != from && anyMayBe(lost, changes[to].gained) && !waitsFor(donors, to, from, map[string]bool{}) {
					donors[from][to] = generations[to]
				}
			}
		}
	}
}

func anyMayBe(a, b []bundledir.Shape) bool {
	return slices.ContainsFunc(a, func(shape bundledir.Shape) bool { return slices.ContainsFunc(b, shape.MayBe) })
}

// dropsFromTemplate reports whether a Bundle loses an object to an edit of a template that stays.
func (m *moves) dropsFromTemplate(name string) bool {
	change := m.changesOfShape()[name]
	return slices.ContainsFunc(change.lost, func(shape bundledir.Shape) bool {
		return shape.Template && !slices.ContainsFunc(change.gained, shape.MayBe)
	})
}
