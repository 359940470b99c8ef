package monitor

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// opIgnore accepts that an object is missing.
const opIgnore = "ignore"

// everyElement stands in a path for each index of a list.
const everyElement = "*"

var plainName = regexp.MustCompile(`^[\w.:-]+$`)

func applies(patch fleet.ComparePatch, key fleet.ResourceKey) bool {
	glob := func(pattern, text string) bool {
		matched, _ := path.Match(pattern, text)
		return matched
	}
	group := func(apiVersion string) string { return schema.FromAPIVersionAndKind(apiVersion, "").Group }
	if patch.Kind != "" && !glob(patch.Kind, key.Kind) ||
		patch.Namespace != "" && patch.Namespace != key.Namespace && key.Namespace != "" ||
		patch.APIVersion != "" && patch.APIVersion != "*" && !glob(group(patch.APIVersion), group(key.APIVersion)) {
		return false
	}
	if patch.Name == "" || patch.Name == key.Name {
		return true
	}
	// What could be an object's name stands for no other.
	if plainName.MatchString(patch.Name) {
		return false
	}
	// As in Fleet, an expression may match any part.
	matched, _ := regexp.MatchString(patch.Name, key.Name)
	return matched
}

func mayBeMissing(patches []fleet.ComparePatch, key fleet.ResourceKey) bool {
	return slices.ContainsFunc(patches, func(patch fleet.ComparePatch) bool {
		return slices.ContainsFunc(patch.Operations, func(o fleet.Operation) bool { return o.Op == opIgnore }) &&
			applies(patch, key)
	})
}

// ignoredPaths returns the paths that the patches take out of an object's comparison.
// An operation that is applied to both sides leaves them equal at its path, whatever it does there.
func ignoredPaths(patches []fleet.ComparePatch, key fleet.ResourceKey) (paths [][]string) {
	for _, patch := range patches {
		if !applies(patch, key) {
			continue
		}
		for _, pointer := range patch.JSONPointers {
			paths = append(paths, splitPointer(pointer))
		}
		for _, operation := range patch.Operations {
			if operation.Op != opIgnore && operation.Op != "test" {
				paths = append(paths, splitPointer(operation.Path))
			}
		}
	}
	return paths
}

// splitPointer returns the steps of a JSON pointer, whose leading slash is optional.
func splitPointer(text string) []string {
	// Only a missing slash can be an error.
	pointer, _ := jsonpointer.New("/" + strings.TrimPrefix(text, "/"))
	return pointer.DecodedTokens()
}

// filledInByOthers returns the paths that controllers are meant to overwrite.
func filledInByOthers(obj *unstructured.Unstructured) [][]string {
	switch obj.GetKind() {
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		return [][]string{{"webhooks", everyElement, "clientConfig", "caBundle"}}
	case "APIService":
		return [][]string{{"spec", "caBundle"}}
	case "CustomResourceDefinition":
		return [][]string{{"spec", "conversion", "webhook", "clientConfig", "caBundle"}}
	case "ClusterRole":
		if obj.Object["aggregationRule"] != nil {
			return [][]string{{"rules"}}
		}
	case "RoleBinding", "ClusterRoleBinding":
		return [][]string{{"roleRef", "apiGroup"}}
	case "Pod":
		return [][]string{{"spec", "tolerations"}}
	}
	return nil
}

// takeActual gives wanted what actual has at a path, or nothing if actual has nothing there. It returns wanted, which a
// list needs.
func takeActual(wanted, actual any, path []string) any {
	step, last := path[0], len(path) == 1
	switch wanted := wanted.(type) {
	case map[string]any:
		actual, _ := actual.(map[string]any)
		value, found := actual[step]
		switch {
		case !last && wanted[step] != nil:
			wanted[step] = takeActual(wanted[step], value, path[1:])
		case last && found:
			wanted[step] = value
		case last:
			delete(wanted, step)
		}
	case []any:
		actual, _ := actual.([]any)
		if n, err := strconv.Atoi(step); err == nil && last && n >= 0 {
			// The element may be one that only one side has.
			if len(wanted) <= n && n < len(actual) {
				return append(wanted, actual[n])
			}
			if len(actual) <= n && n < len(wanted) {
				return slices.Delete(wanted, n, n+1)
			}
		}
		for n := range min(len(wanted), len(actual)) {
			switch {
			case step != everyElement && step != strconv.Itoa(n):
			case last:
				wanted[n] = actual[n]
			default:
				wanted[n] = takeActual(wanted[n], actual[n], path[1:])
			}
		}
	}
	return wanted
}
