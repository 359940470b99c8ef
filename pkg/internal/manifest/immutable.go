package manifest

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/drover-io/drover/pkg/internal/values"
)

// A price is what recreating an object costs.
type price int

const (
	// nothing: the object is recreated without asking.
	nothing price = iota
	// downtime: it is recreated only where that is allowed.
	downtime
	// data: it is never recreated.
	data
)

// immutable lists, by kind, the fields that the API server does not let change.
// The server itself learns this from the API server's refusal, so it also knows of
// fields that are not here.
var immutable = map[string]struct {
	price  price
	fields []string
}{
	"Job":                   {nothing, []string{"spec.template", "spec.selector", "spec.completionMode"}},
	"RoleBinding":           {nothing, []string{"roleRef"}},
	"ClusterRoleBinding":    {nothing, []string{"roleRef"}},
	"Deployment":            {downtime, []string{"spec.selector"}},
	"DaemonSet":             {downtime, []string{"spec.selector"}},
	"ReplicaSet":            {downtime, []string{"spec.selector"}},
	"StatefulSet":           {downtime, []string{"spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"}},
	"Service":               {downtime, []string{"spec.clusterIP"}},
	"PersistentVolumeClaim": {data, []string{"spec.accessModes", "spec.storageClassName", "spec.volumeMode", "spec.selector"}},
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
	for _, field := range immutable[kind].fields {
		if !differs(field) {
			continue
		}
		switch cost := immutable[kind].price; {
		case cost == nothing || cost == downtime && rules.Recreate:
			return Recreate, field + " is immutable"
		case cost == downtime:
			return Refuse, field + " is immutable, so the upgrade fails; the annotation drover.io/recreate: \"true\" allows recreating it"
		}
		return Refuse, field + " is immutable, so the upgrade fails; an object that holds data is never recreated"
	}
	return Update, ""
}
