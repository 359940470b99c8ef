package manifest

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/release"
)

// immutable lists, by kind, the fields that the API server does not let change.
// The server itself learns this from the API server's refusal, so it also knows of
// fields that are not here.
var immutable = map[string][]string{
	"Job":                   {"spec.template", "spec.selector", "spec.completionMode"},
	"RoleBinding":           {"roleRef"},
	"ClusterRoleBinding":    {"roleRef"},
	"Deployment":            {"spec.selector"},
	"DaemonSet":             {"spec.selector"},
	"ReplicaSet":            {"spec.selector"},
	"StatefulSet":           {"spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"},
	"Service":               {"spec.clusterIP"},
	"PersistentVolumeClaim": {"spec.accessModes", "spec.storageClassName", "spec.volumeMode", "spec.selector"},
}

func howToChange(before, after values.Tree, rules Rules) (Action, string) {
	kind := textAt(after, "kind")
	differs := func(field string) bool {
		path := strings.Split(field, ".")
		return !reflect.DeepEqual(values.At(before, path...), values.At(after, path...))
	}
	if kind == "CustomResourceDefinition" {
		return Update, droppedVersions(before, after)
	}
	if !(Object{real: after}).BuiltIn() {
		// A custom kind may share a name with one of Kubernetes', and has rules of its own.
		return Update, ""
	}
	if kind == "Secret" && cmp.Or(textAt(before, "type"), "Opaque") != cmp.Or(textAt(after, "type"), "Opaque") {
		return Recreate, "its type changes"
	}
	if (kind == "Secret" || kind == "ConfigMap") && before["immutable"] == true &&
		(differs("data") || differs("stringData") || differs("binaryData") || differs("immutable")) {
		return Recreate, "it is immutable"
	}
	for _, field := range immutable[kind] {
		if !differs(field) {
			continue
		}
		switch rule := release.RecreationOf(schema.GroupKind{Group: groupOf(after), Kind: kind}); {
		case kind == "StatefulSet" && field == "spec.selector" && rules.Recreate:
			return Recreate, field + " is immutable; pods that the new selector does not match are replaced, and claims stay"
		case rule == release.RecreateAlways || rule == release.RecreateOnRequest && rules.Recreate:
			return Recreate, field + " is immutable"
		case rule == release.RecreateOnRequest:
			return Refuse, field + " is immutable, so the upgrade fails; the annotation drover.io/recreate: " +
				"\"true\" allows recreating it"
		}
		return Refuse, field + " is immutable, so the upgrade fails; an object that holds data is never recreated"
	}
	return Update, ""
}

// droppedVersions warns that the cluster may keep a version that a definition no longer has.
func droppedVersions(before, after values.Tree) string {
	names := func(crd values.Tree) (names []string) {
		versions, _ := values.At(crd, "spec", "versions").([]any)
		for _, entry := range versions {
			version, _ := entry.(values.Tree)
			names = append(names, textAt(version, "name"))
		}
		return names
	}
	kept := names(after)
	if slices.ContainsFunc(names(before), func(name string) bool { return !slices.Contains(kept, name) }) {
		return "it drops a version, which stays if objects may be stored in it"
	}
	return ""
}
