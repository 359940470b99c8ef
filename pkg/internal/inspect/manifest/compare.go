package manifest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/release"
)

type Action string

// The actions, in the order in which they are shown: what is lost comes first.
const (
	Prune    Action = "prune"
	Recreate Action = "recreate"
	// Refuse means that the change cannot be made, and the upgrade fails.
	Refuse Action = "refuse"
	// Keep means that the object leaves the release and stays on the cluster.
	Keep   Action = "keep"
	Update Action = "change"
	Create Action = "create"
)

var actions = []Action{Prune, Recreate, Refuse, Keep, Update, Create}

// Change is what happens to one object.
type Change struct {
	Action Action `json:"action"`
	live.Ref
	// Copy marks a Secret or ConfigMap of downstreamResources.
	Copy   bool   `json:"copy,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Diff is a unified diff of the object's YAML.
	Diff string `json:"diff,omitempty"`
}

// Rules are the options that decide between actions.
type Rules struct {
	// Keep leaves every object that would be pruned; DeleteCRDs prunes CRDs too.
	Keep, DeleteCRDs bool
	// Uninstall says that the release goes, and is not upgraded or moved.
	Uninstall bool
	// Namespace holds the release's records, so that only an uninstall prunes it.
	Namespace string
	// Recreate allows recreating workloads and Services.
	Recreate bool
}

// Compare lists the changes from before to after. Hooks are no part of either.
func Compare(before, after []Object, rules Rules) []Change {
	old := map[identity]Object{}
	for _, object := range before {
		if !object.Hook {
			old[object.identity()] = object
		}
	}
	var changes []Change
	nowHooks := map[identity]bool{}
	for _, object := range after {
		was, existed := old[object.identity()]
		if object.Hook {
			nowHooks[object.identity()] = true
			continue
		}
		delete(old, object.identity())
		change := Change{Action: Create, Ref: object.Ref()}
		if existed {
			if reflect.DeepEqual(was.real, object.real) || object.CreateOnly {
				continue
			}
			change.Action, change.Reason = howToChange(was.real, object.real, rules)
		}
		change.Diff = unified(change.Ref, was.shown, object.shown)
		changes = append(changes, change)
	}
	for id, object := range old {
		change := Change{Action: Keep, Ref: object.Ref()}
		switch {
		case rules.Keep:
			change.Reason = "keepResources is set"
		case object.FromCRDs:
			change.Reason = "no upgrade removes what a crds directory held"
			if rules.Uninstall && rules.DeleteCRDs && change.Kind == "CustomResourceDefinition" && !keeps(object) {
				change.Action, change.Reason, change.Diff = Prune, "", unified(change.Ref, object.shown, nil)
			} else if rules.Uninstall {
				change.Reason = "of a crds directory, only deleteCRDResources removes the CRDs"
			}
		case nowHooks[id] && release.RecreationOf(schema.GroupKind{Group: id.group, Kind: id.Kind}) == release.RecreateNever:
			change.Reason = "it becomes a hook, and holds data"
		case keeps(object):
			change.Reason = "it has helm.sh/resource-policy: keep"
		case id == identity{Ref: live.Ref{Kind: "Namespace", Name: rules.Namespace}} && !rules.Uninstall:
			change.Reason = "it holds the release"
		case change.Kind == "CustomResourceDefinition" && !rules.DeleteCRDs:
			change.Reason = "CRDs stay unless deleteCRDResources is set"
		default:
			change.Action, change.Diff = Prune, unified(change.Ref, object.shown, nil)
		}
		changes = append(changes, change)
	}
	Sort(changes)
	return changes
}

func keeps(object Object) bool {
	return release.AsksToBeKept(&unstructured.Unstructured{Object: object.real})
}

// Sort orders changes by action, then by name.
func Sort(changes []Change) {
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Or(cmp.Compare(slices.Index(actions, a.Action), slices.Index(actions, b.Action)),
			strings.Compare(a.String(), b.String()), strings.Compare(a.Diff, b.Diff))
	})
}

func unified(ref live.Ref, before, after values.Tree) string {
	name := strings.ReplaceAll(ref.String(), " ", "/")
	from, to := "a/"+name, "b/"+name
	if before == nil {
		from = "/dev/null"
	}
	if after == nil {
		to = "/dev/null"
	}
	old := encode(before)
	var out strings.Builder
	for line := range strings.Lines(udiff.Unified(from, to, old, encode(after))) {
		out.WriteString(markText.ReplaceAllStringFunc(line, func(mark string) string {
			if before != nil && !strings.Contains(old, mark) {
				return "(hidden, changed)"
			}
			return Hidden
		}))
	}
	return out.String()
}
