package release

import (
	"encoding/base64"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// fieldSet is a node of managedFields. Its keys are "f:" and a field, "k:" and an entry's keys, "v:" and a set's
// member, or "." for the node itself. A nil one is not owned, and an empty one is owned whole.
type fieldSet map[string]any

func (s fieldSet) at(path ...string) fieldSet { return mapAt(s, path...) }

// writtenByOthers returns the fields that someone other than a release has written since the given time.
func writtenByOthers(live *unstructured.Unstructured, since time.Time) fieldSet {
	others := fieldSet{}
	for _, entry := range live.GetManagedFields() {
		var fields map[string]any
		if entry.Manager == fieldManager || entry.Manager == "fleetagent" || entry.Subresource == "status" ||
			entry.FieldsV1 == nil || kjson.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		// Whoever wrote the release's marks was an earlier Helm under another name, or restored the object from a
		// backup.
		marks := fieldSet(fields).at("f:metadata", "f:annotations")
		wasRelease := marks.at("f:"+annotationReleaseName) != nil || marks.at("f:"+annotationCRDOf) != nil
		before := entry.Subresource == "" && entry.Time != nil && entry.Time.Time.Before(since.Truncate(time.Second))
		if !wasRelease && !before {
			values.MergeInto(others, fields)
		}
	}
	return others
}

// keepOthersFields returns want with those fields of live that were declared earlier, are so no longer, and
// have been written by others, so that a patch leaves them. An autoscaler's replicas are the usual case.
func keepOthersFields(want item, earlier []item, live *unstructured.Unstructured, since time.Time) item {
	if len(earlier) == 0 {
		return want
	}
	others := writtenByOthers(live, since)
	if len(others) == 0 {
		return want
	}
	declared := declaration(want, want)
	for _, i := range earlier {
		keepFields(declared, declaration(i, want), live.Object, others)
	}
	want.Unstructured = &unstructured.Unstructured{Object: declared}
	return want
}

func keepFields(want, original, live map[string]any, others fieldSet) {
	for key, was := range original {
		owned := others.at("f:" + key)
		if owned == nil || live[key] == nil {
			continue
		}
		wasMap, isMap := was.(map[string]any)
		wasList, isList := was.([]any)
		switch {
		case isMap && len(owned) > 0:
			if want[key] == nil {
				want[key] = map[string]any{}
			}
			if inner, ok := want[key].(map[string]any); ok {
				keepFields(inner, wasMap, mapAt(live, key), owned)
			}
		case isList && len(owned) > 0:
			if entries := keepEntries(listAt(want, key), wasList, listAt(live, key), owned); len(entries) > 0 {
				want[key] = entries
			}
		case want[key] == nil:
			want[key] = live[key]
		}
	}
}

// keepEntries is keepFields for a list with keys. As in a server-side apply, an entry that is no longer
// declared goes whole unless others own the entry itself, and not just a field of it.
func keepEntries(want, original, live []any, others fieldSet) []any {
	dropped := len(want) == 0
	for _, name := range slices.Sorted(maps.Keys(others)) {
		var keys map[string]any
		var member any
		switch prefix, text, _ := strings.Cut(name, ":"); {
		case prefix == "v" && kjson.Unmarshal([]byte(text), &member) == nil:
			value, isText := member.(string)
			if isText && !slices.Contains(want, any(value)) && slices.Contains(live, any(value)) {
				want = append(want, value)
			}
		case prefix == "k" && kjson.Unmarshal([]byte(text), &keys) == nil:
			declared, was, actual := entryWith(want, keys), entryWith(original, keys), entryWith(live, keys)
			owned := others.at(name)
			if declared != nil {
				keepFields(declared, was, actual, owned)
			} else if actual != nil && owned.at(".") != nil && (was != nil || dropped) {
				want = append(want, actual)
			}
		}
	}
	return want
}

// keepInjectedCAs gives want the CA bundles that a controller has injected into live, in place of the chart's
// placeholders. A certificate that the chart itself has just changed is no placeholder.
func keepInjectedCAs(want item, earlier []item, live *unstructured.Unstructured) {
	for name, config := range caHolders(want.Unstructured) {
		declared, _ := config["caBundle"].(string)
		actual, _ := caHolders(live)[name]["caBundle"].(string)
		if actual == "" || actual == declared {
			continue
		}
		declares := func(bundle string) bool {
			return slices.ContainsFunc(earlier, func(i item) bool {
				return caHolders(i.Unstructured)[name]["caBundle"] == bundle
			})
		}
		renewed := isPEM(declared) && len(earlier) > 0 && !declares(declared)
		injected := ownsCA(writtenByOthers(live, time.Time{})) || isPEM(actual) && !isPEM(declared)
		if injected && !renewed && !declares(actual) {
			config["caBundle"] = actual
		}
	}
}

// caHolders returns the maps of an object that may have a caBundle, by the name of their webhook.
func caHolders(obj *unstructured.Unstructured) map[string]map[string]any {
	holders := map[string]map[string]any{}
	switch obj.GroupVersionKind().GroupKind().String() {
	case kindCRD.String():
		holders[""] = mapAt(obj.Object, "spec", "conversion", "webhook", "clientConfig")
	case kindAPIService.String():
		if spec := mapAt(obj.Object, "spec"); spec["service"] != nil && spec["insecureSkipTLSVerify"] != true {
			holders[""] = spec
		}
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io",
		"ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, element := range listAt(obj.Object, "webhooks") {
			webhook, _ := element.(map[string]any)
			name, _ := webhook["name"].(string)
			holders[name] = mapAt(webhook, "clientConfig")
		}
	}
	maps.DeleteFunc(holders, func(_ string, holder map[string]any) bool { return holder == nil })
	return holders
}

func ownsCA(owned fieldSet) bool {
	for key := range owned {
		if key == "f:caBundle" || ownsCA(owned.at(key)) {
			return true
		}
	}
	return false
}

func isPEM(bundle string) bool {
	data, _ := base64.StdEncoding.DecodeString(bundle)
	block, _ := pem.Decode(data)
	return block != nil
}
