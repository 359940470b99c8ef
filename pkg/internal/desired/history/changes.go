package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	maxChanges = 20
	maxPath    = 120
)

// Change is a difference, with its place in the spec.
type Change struct {
	fleet.HistoryChange
	// Field is the path below spec, as far as the first list. It is empty for a file of a GitRepo.
	Field []string
}

// SpecChanges compares two specs that have their values inline.
func SpecChanges(before, after *fleet.BundleSpec) []Change {
	top := func(spec fleet.BundleSpec) values.Tree {
		// A HelmOp reports its login under the names of its own fields.
		spec.Targets, spec.TargetRestrictions, spec.HelmOpOptions = nil, nil, nil
		tree := treeOf(spec)
		for _, derived := range []string{"valuesHash", "contentsId", "contentsSecretName", "verified"} {
			delete(tree, derived)
		}
		return tree
	}
	changes := compare(nil, top(*before), top(*after))
	was, is := targetsByName(before), targetsByName(after)
	for _, name := range KeysOfBoth(was, is) {
		inTarget := []Change{changeAt(nil, ActionOf(was[name] != nil, is[name] != nil))}
		if was[name] != nil && is[name] != nil {
			inTarget = compare(nil, treeOf(was[name]), treeOf(is[name]))
		}
		for _, c := range inTarget {
			c.Target, c.Field = name, []string{"targets"}
			changes = append(changes, c)
		}
	}
	// The first match applies, so the order counts too.
	if len(changes) == 0 && !reflect.DeepEqual(treeOf(before)["targets"], treeOf(after)["targets"]) {
		changes = append(changes, changeAt([]string{"targets"}, fleet.ChangeChanged))
	}
	if len(changes) == 0 && !reflect.DeepEqual(before.TargetRestrictions, after.TargetRestrictions) {
		changes = append(changes, changeAt([]string{"targetRestrictions"}, fleet.ChangeChanged))
	}
	return changes
}

func FieldChanges(before, after json.RawMessage) []Change {
	return compare(nil, treeOf(before), treeOf(after))
}

// FileChanges compares files that have the same encoding. It leaves out those that Drover adds.
func FileChanges(before, after []fleet.BundleResource) (changes []Change) {
	byName := func(resources []fleet.BundleResource) map[string]fleet.BundleResource {
		files := map[string]fleet.BundleResource{}
		for _, r := range resources {
			files[r.Name] = r
		}
		return files
	}
	was, is := byName(before), byName(after)
	for _, name := range KeysOfBoth(was, is) {
		if was[name] != is[name] && !strings.HasPrefix(name, ".drover/") {
			changes = append(changes, Change{Field: []string{"resources"}, HistoryChange: fleet.HistoryChange{
				Kind: fleet.ChangeOfFile, Action: ActionOf(was[name].Name != "", is[name].Name != ""), Path: name,
			}})
		}
	}
	return changes
}

// ActionOf says how something has changed, given whether it was there before and is there after.
func ActionOf(before, after bool) fleet.ChangeAction {
	switch {
	case !before:
		return fleet.ChangeAdded
	case !after:
		return fleet.ChangeRemoved
	}
	return fleet.ChangeChanged
}

// List puts the changes into an entry, as many as fit. Whole Bundles come first, and files last.
func (e *Entry) List(changes []Change) {
	order := []fleet.ChangeKind{fleet.ChangeOfBundle, fleet.ChangeOfOption, fleet.ChangeOfValue, fleet.ChangeOfFile}
	changes = slices.SortedStableFunc(slices.Values(changes), func(a, b Change) int {
		return cmp.Compare(slices.Index(order, a.Kind), slices.Index(order, b.Kind))
	})
	for _, c := range changes[:min(len(changes), maxChanges)] {
		c.Path, c.Target = status.Clip(c.Path, maxPath), status.Clip(c.Target, maxPath)
		e.Changes = append(e.Changes, c.HistoryChange)
	}
	e.MoreChanges = len(changes) - len(e.Changes)
}

func targetsByName(spec *fleet.BundleSpec) map[string]*fleet.BundleTarget {
	targets := map[string]*fleet.BundleTarget{}
	for i := range spec.Targets {
		name := spec.Targets[i].Name
		if name == "" || targets[name] != nil {
			name = fmt.Sprintf("%s[%d]", name, i)
		}
		targets[name] = &spec.Targets[i]
	}
	return targets
}

func treeOf(document any) values.Tree {
	data, _ := json.Marshal(document) // It was decoded from JSON.
	tree, _ := values.Parse("the spec", data)
	return tree
}

// KeysOfBoth returns the keys that either map has, in order.
func KeysOfBoth[T any](a, b map[string]T) []string {
	return sets.List(sets.KeySet(a).Union(sets.KeySet(b)))
}

// compare lists the leaves that differ. A list is a leaf.
func compare(path []string, before, after values.Tree) (changes []Change) {
	for _, key := range KeysOfBoth(before, after) {
		was, had := before[key]
		is, has := after[key]
		if had == has && reflect.DeepEqual(was, is) {
			continue
		}
		at := append(slices.Clip(path), key)
		wasTree, wasMap := was.(values.Tree)
		isTree, isMap := is.(values.Tree)
		if (wasMap || !had) && (isMap || !has) && len(wasTree)+len(isTree) > 0 {
			changes = append(changes, compare(at, wasTree, isTree)...)
		} else {
			changes = append(changes, changeAt(at, ActionOf(had, has)))
		}
	}
	return changes
}

func changeAt(path []string, action fleet.ChangeAction) Change {
	kind, shown := fleet.ChangeOfOption, path
	if len(path) > 2 && path[0] == "helm" && path[1] == "values" {
		kind, shown = fleet.ChangeOfValue, path[2:]
	}
	return Change{fleet.HistoryChange{Kind: kind, Action: action, Path: strings.Join(shown, ".")}, path}
}
