package bundleset

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

type inventory = map[string]bundledir.Item

// moves works out which Bundles may receive the objects that others give up in one Write. Those are its successors.
// A Bundle that gives some of its objects away is a donor, and one that has left the repository is retiring.
// Either keeps its release as it is until its successors are deployed, so that Helm does not delete the objects.
type moves struct {
	set     Set
	live    Live
	desired map[string]*fleet.Bundle
	// changed holds the generation that each new or changed Bundle will have.
	changed     successors
	inventories map[*fleet.Bundle]inventory
	// files holds the desired Bundles' resources as they were built, with the secret files among them.
	files map[*fleet.Bundle][]fleet.BundleResource
	// shapeChanges is filled when it is first needed.
	shapeChanges map[string]shapeChange
}

func (s Set) movesTo(desired map[string]*fleet.Bundle, files map[*fleet.Bundle][]fleet.BundleResource,
	live Live,
) *moves {
	m := &moves{
		set: s, live: live, desired: desired, files: files,
		changed: successors{}, inventories: map[*fleet.Bundle]inventory{},
	}
	for name, b := range desired {
		switch old := live.Bundles[name]; {
		case old == nil || old.DeletionTimestamp != nil:
			m.changed[name] = 1
		case !equality.Semantic.DeepEqual(old.Spec, b.Spec):
			m.changed[name] = old.Generation + 1
		case Retiring(old):
			m.changed[name] = old.Generation
		}
	}
	return m
}

func (m *moves) inventory(b *fleet.Bundle) inventory {
	if b != nil && m.inventories[b] == nil {
		spec := b.Spec
		spec.Resources = m.resources(b)
		m.inventories[b] = bundledir.Inventory(&spec)
	}
	return m.inventories[b]
}

func (m *moves) resources(b *fleet.Bundle) []fleet.BundleResource {
	if built := m.files[b]; built != nil {
		return built
	}
	return m.live.Files(b)
}

// before returns the live Bundle of a name, unless it is on its way out.
func (m *moves) before(name string) *fleet.Bundle {
	if b := m.live.Bundles[name]; b != nil && b.DeletionTimestamp == nil && !Retiring(b) {
		return b
	}
	return nil
}

func (m *moves) generation(name string) int64 {
	if generation, changed := m.changed[name]; changed {
		return generation
	}
	return m.live.Bundles[name].Generation
}

// without returns the items of a that b lacks. A template that was edited in place is the same item.
func without(a, b inventory) inventory {
	templates := map[string]bool{}
	for _, item := range b {
		templates[item.File] = templates[item.File] || item.Template
	}
	rest := inventory{}
	for key, item := range a {
		if _, kept := b[key]; !kept && (!item.Template || !templates[item.File]) {
			rest[key] = item
		}
	}
	return rest
}

func overlap(a, b inventory) bool {
	for key := range a {
		if _, both := b[key]; both {
			return true
		}
	}
	return false
}

func (m *moves) gained(name string) inventory {
	if m.changed[name] == 0 {
		return nil
	}
	return without(m.inventory(m.desired[name]), m.inventory(m.before(name)))
}

// lost returns what a Bundle that stays gives up. What a downloaded chart drops has not moved.
func (m *moves) lost(name string) inventory {
	if m.changed[name] == 0 || m.before(name) == nil {
		return nil
	}
	lost := without(m.inventory(m.before(name)), m.inventory(m.desired[name]))
	maps.DeleteFunc(lost, func(_ string, item bundledir.Item) bool { return item.Downloaded })
	return lost
}

// receivers returns the Bundles that may take items over from a live one: those that gain one, and
// those that hold one and have yet to deploy it, as the copy of a folder does until the original goes.
func (m *moves) receivers(from *fleet.Bundle, items inventory) successors {
	found, releases := successors{}, m.set.releasesOf(from)
	for name, b := range m.desired {
		if name == from.Name {
			continue
		}
		old := m.before(name)
		notDeployed := m.changed[name] != 0 || !isReady(old)
		// A Bundle that stays keeps the rest, so a clash with it may well be about something else.
		blocked := old != nil && blockedBy(old, releases) && (m.desired[from.Name] == nil || overlap(items, m.inventory(b)))
		if overlap(items, m.gained(name)) || blocked ||
			notDeployed && b.Spec.ReleaseNamespace() == from.Spec.ReleaseNamespace() && overlap(items, m.inventory(b)) {
			found[name] = m.generation(name)
		}
	}
	return found
}

// growing returns the Bundles that gain anything. The objects of a Bundle that
// vanishes may have gone to any of them in another form, as from manifests to a chart.
func (m *moves) growing() successors {
	found := successors{}
	for name, generation := range m.changed {
		if m.before(name) == nil || len(m.gained(name)) > 0 || len(m.changesOfShape()[name].gained) > 0 {
			found[name] = generation
		}
	}
	return found
}

// ofVanished returns the successors of a Bundle that is no longer desired.
func (m *moves) ofVanished(b *fleet.Bundle) successors {
	awaited := m.receivers(b, m.inventory(b))
	maps.Copy(awaited, m.growing())
	for name := range successorsOf(b) {
		if m.desired[name] != nil {
			awaited[name] = m.generation(name)
		}
	}
	return awaited
}

// ofDonors returns the successors of the desired Bundles that give objects away, or are still doing so.
// Those that would wait for each other are returned apart. Unless whole is set, more Bundles are desired.
func (m *moves) ofDonors(whole bool) (donors map[string]successors, circular []string) {
	donors = map[string]successors{}
	names := slices.Sorted(maps.Keys(m.desired))
	for _, name := range names {
		donors[name] = successors{}
		if lost := m.lost(name); len(lost) > 0 {
			donors[name] = m.receivers(m.before(name), lost)
		}
	}
	for _, name := range names {
		if waitsFor(donors, name, name, map[string]bool{}) {
			circular = append(circular, name)
		}
	}
	for _, name := range names {
		if old := m.before(name); old != nil && Donating(old) {
			for next, generation := range m.stillAwaited(old, whole) {
				// An earlier move that this one undoes is no longer waited for.
				if next != name && !waitsFor(donors, next, name, map[string]bool{}) {
					donors[name][next] = generation
				}
			}
		}
	}
	if len(m.changed) > 1 {
		addLikelyReceivers(donors, m.changesOfShape(), m.changed)
	}
	maps.DeleteFunc(donors, func(_ string, awaited successors) bool { return len(awaited) == 0 })
	return donors, circular
}

func (m *moves) stillAwaited(donor *fleet.Bundle, whole bool) successors {
	awaited := successors{}
	for name, generation := range successorsOf(donor) {
		switch {
		case !whole:
			awaited[name] = generation
		case m.desired[name] != nil:
			awaited[name] = m.generation(name)
		default:
			maps.Copy(awaited, m.growing())
		}
	}
	return awaited
}

func waitsFor(donors map[string]successors, from, to string, seen map[string]bool) bool {
	seen[from] = true
	for next := range donors[from] {
		if next == to || !seen[next] && waitsFor(donors, next, to, seen) {
			return true
		}
	}
	return false
}

func isReady(b *fleet.Bundle) bool {
	ready := status.Current(b.Status.Conditions, fleet.ConditionReady, b.Generation)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// releasesOf returns the releases of a Bundle, as namespace/name.
func (s Set) releasesOf(b *fleet.Bundle) map[string]bool {
	// Without deployments at hand, the top level's options have to do.
	name := target.ReleaseName(b.Name, &b.Spec.BundleDeploymentOptions)
	releases := map[string]bool{b.Spec.ReleaseNamespace() + "/" + name: true}
	for _, bd := range s.Deployments(b.Name) {
		if release, _, ok := strings.Cut(bd.Status.Release, ":"); ok {
			releases[release] = true
		}
	}
	return releases
}

// blockedBy reports whether a Bundle fails on an object of one of the releases. Waiting for every Bundle that fails
// would let any hold up a removal. Only where an older agent does not say is that safer than deleting the objects.
func blockedBy(b *fleet.Bundle, releases map[string]bool) bool {
	return slices.ContainsFunc(b.Status.Summary.NonReadyResources, func(entry fleet.NonReadyResource) bool {
		return releases[entry.BlockedBy] || entry.BlockedBy == fleet.AnyRelease
	})
}

// shapeChange is what one Write takes from a Bundle and adds to it, as far as the text of its files tells.
type shapeChange struct{ lost, gained []bundledir.Shape }

// changesOfShape compares each new or changed Bundle with what it was.
func (m *moves) changesOfShape() map[string]shapeChange {
	if m.shapeChanges != nil {
		return m.shapeChanges
	}
	m.shapeChanges = map[string]shapeChange{}
	for name := range m.changed {
		before, after := m.shapes(m.before(name)), m.shapes(m.desired[name])
		m.shapeChanges[name] = shapeChange{lost: missingFrom(before, after), gained: missingFrom(after, before)}
	}
	return m.shapeChanges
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

// addLikelyReceivers makes a Bundle that drops an object wait for those that gain one of its kind, where a template
// hides whether it is the same. Waiting in vain only delays an upgrade, so two never wait for each other on a guess.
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
