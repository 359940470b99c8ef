package manifest

import (
	"cmp"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/values"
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
		return !reflect.DeepEqual(at(before, path...), at(after, path...))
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
		case rule == release.RecreateAlways || rule == release.RecreateOnRequest && rules.Recreate:
			return Recreate, field + " is immutable"
		case rule == release.RecreateOnRequest:
			return Refuse, field + " is immutable, so the upgrade fails; the annotation drover.io/recreate: \"true\" allows recreating it"
		}
		return Refuse, field + " is immutable, so the upgrade fails; an object that holds data is never recreated"
	}
	return Update, ""
}
