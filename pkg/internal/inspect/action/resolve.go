package action

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/keycheck"
)

// Resolve returns the one object of the given kinds that NAME or KIND/NAME stands for in a namespace.
func Resolve(view *live.View, namespace, name string, kinds ...string) (metav1.Object, error) {
	found, err := Candidates(view, namespace, name, kinds...)
	if err != nil {
		return nil, err
	}
	return One(found)
}

// One returns the only one of some candidates, or an error that lists them.
func One(candidates []metav1.Object) (metav1.Object, error) {
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	choices := make([]string, len(candidates))
	for i, object := range candidates {
		choices[i] = argument(live.RefOf(object))
	}
	return nil, fmt.Errorf("the name %q is ambiguous: say %s", candidates[0].GetName(), either(choices))
}

// Candidates returns the objects, at least one, that NAME or KIND/NAME may stand for. A Bundle that has its
// owner's name is not one of them, and a Cluster is also found by its display name in Rancher.
func Candidates(view *live.View, namespace, name string, kinds ...string) ([]metav1.Object, error) {
	if word, bare, qualified := strings.Cut(name, "/"); qualified {
		kind, _ := live.KindNamed(word)
		if !slices.Contains(kinds, kind.Kind) || bare == "" || strings.Contains(bare, "/") {
			return nil, fmt.Errorf("%q is not KIND/NAME: the kind is %s, and the namespace goes in -n",
				name, strings.ToLower(either(kinds)))
		}
		kinds, name = []string{kind.Kind}, bare
	}
	if name == "" {
		return nil, fmt.Errorf("give a %s, as NAME or KIND/NAME", either(kinds))
	}
	var found []metav1.Object
	var refused error
	for _, word := range kinds {
		kind, _ := live.KindNamed(word)
		switch object, err := view.Object(kind, namespace, name); {
		case apierrors.IsForbidden(err):
			refused = cmp.Or(refused, err)
		case err != nil:
			return nil, err
		case object != nil:
			found = append(found, object)
		}
	}
	all := slices.Clone(found)
	found = slices.DeleteFunc(found, func(object metav1.Object) bool {
		return slices.ContainsFunc(all, func(other metav1.Object) bool {
			return other != object && live.RefOf(other) == live.OwnerOf(object)
		})
	})
	if len(found) > 0 {
		return found, nil
	}
	if refused != nil {
		return nil, refused
	}
	return byDisplayName(view, namespace, name, kinds)
}

// byDisplayName is the last resort. If that finds nothing either, its error offers a name that is close.
func byDisplayName(view *live.View, namespace, name string, kinds []string) (found []metav1.Object, err error) {
	var names []string
	for _, word := range kinds {
		kind, _ := live.KindNamed(word)
		// What may not be listed gives no hint.
		objects, _ := view.Objects(live.Query{Kind: kind, Namespace: namespace})
		for _, object := range objects {
			names = append(names, object.GetName())
			if kind.Kind == "Cluster" && object.GetLabels()[fleet.LabelDisplayName] == name {
				found = append(found, object)
			}
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	hint := keycheck.Hint(name, names, "-n chooses another")
	return nil, fmt.Errorf("%s %q not found in namespace %s; %s", either(kinds), name, namespace, hint)
}

// Declaring returns the HelmOp or GitRepo that writes a Bundle, and any other object itself.
func Declaring(view *live.View, object metav1.Object) (metav1.Object, error) {
	ref := live.OwnerOf(object)
	if ref == live.RefOf(object) {
		return object, nil
	}
	kind, _ := live.KindNamed(ref.Kind)
	owner, err := view.Object(kind, ref.Namespace, ref.Name)
	return cmp.Or(owner, object), err
}

// either joins words as "a, b or c".
func either(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return strings.Join(words, "")
}
