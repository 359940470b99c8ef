package release

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"
)

func TestPatchLeavesWhatOthersHaveWritten(t *testing.T) {
	const kind = "apiVersion: v1\nkind: Pod\n"
	since := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	const deadline = `fieldsV1: {"f:spec": {"f:activeDeadlineSeconds": {}}}`
	const removed = `{"spec":{"activeDeadlineSeconds":null}}`
	for name, c := range map[string]struct{ earlier, want, live, entry, patch string }{
		"another manager": {"activeDeadlineSeconds: 1", "", "activeDeadlineSeconds: 2", "manager: a, " + deadline, ""},
		"now null":        {"activeDeadlineSeconds: 1", "activeDeadlineSeconds: null", "activeDeadlineSeconds: 2", "manager: a, " + deadline, ""},
		"still declared": {"activeDeadlineSeconds: 1", "activeDeadlineSeconds: 1", "activeDeadlineSeconds: 2", "manager: a, " + deadline,
			`{"spec":{"activeDeadlineSeconds":1}}`},
		"Fleet's agent": {"activeDeadlineSeconds: 1", "", "activeDeadlineSeconds: 1", "manager: fleetagent, " + deadline, removed},
		"before the adoption": {"activeDeadlineSeconds: 1", "", "activeDeadlineSeconds: 1",
			"manager: a, time: '2019-01-01T00:00:00Z', " + deadline, removed},
		"a restore": {"activeDeadlineSeconds: 1", "", "activeDeadlineSeconds: 1", `manager: velero, fieldsV1: {
"f:metadata": {"f:annotations": {"f:meta.helm.sh/release-name": {}}}, "f:spec": {"f:activeDeadlineSeconds": {}}}`, removed},
		"part of a map": {"securityContext: {runAsUser: 1}", "", "securityContext: {runAsUser: 1, fsGroup: 2}",
			`manager: a, fieldsV1: {"f:spec": {"f:securityContext": {"f:fsGroup": {}}}}`, `{"spec":{"securityContext":{"runAsUser":null}}}`},
		"in an entry": {"containers: [{name: a, args: [x]}]", "containers: [{name: a}]", "containers: [{name: a, args: [z]}]",
			`manager: a, fieldsV1: {"f:spec": {"f:containers": {'k:{"name":"a"}': {"f:args": {}}}}}`, ""},
		"a field of a dropped entry": {"initContainers: [{name: a, image: a}]", "", "initContainers: [{name: a, image: b}]",
			`manager: a, fieldsV1: {"f:spec": {"f:initContainers": {'k:{"name":"a"}': {"f:image": {}}}}}`, `{"spec":{"initContainers":null}}`},
		"an added entry of a dropped list": {"initContainers: [{name: a}]", "", "initContainers: [{name: a}, {name: b}]",
			`manager: a, fieldsV1: {"f:spec": {"f:initContainers": {'k:{"name":"b"}': {".": {}}}}}`,
			`{"spec":{"$setElementOrder/initContainers":[{"name":"b"}],"initContainers":[{"$patch":"delete","name":"a"}]}}`},
	} {
		earlier := []item{itemOf(t, kind+"spec: {"+c.earlier+"}")}
		live := itemOf(t, kind+"metadata: {managedFields: [{"+c.entry+"}]}\nspec: {"+c.live+"}").Unstructured
		want := keepOthersFields(itemOf(t, kind+"spec: {"+c.want+"}"), earlier, live, since)
		if _, patch, err := patchFor(want, earlier, live); err != nil || string(patch) != c.patch {
			t.Errorf("%s: got %s, %v; want %s", name, patch, err, c.patch)
		}
	}
}

func TestInjectedCAYieldsOnlyToANewCertificate(t *testing.T) {
	certificate := func(content string) string {
		return base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\n" + content + "\n-----END CERTIFICATE-----\n"))
	}
	old, renewed, injected := certificate("AAAA"), certificate("BBBB"), certificate("CCCC")
	service := func(bundle string) item {
		return itemOf(t, `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, spec: {service: {}, caBundle: '`+bundle+`'},
metadata: {managedFields: [{manager: injector, fieldsV1: {"f:spec": {"f:caBundle": {}}}}]}}`)
	}
	for name, c := range map[string]struct{ earlier, want, live, result string }{
		"a placeholder":       {"Cg==", "Cg==", injected, injected},
		"a dummy certificate": {old, old, injected, injected},
		"a new certificate":   {old, renewed, injected, renewed},
		"the chart's own":     {old, "", old, ""},
	} {
		want := service(c.want)
		keepInjectedCAs(want, []item{service(c.earlier)}, service(c.live).Unstructured)
		if got := caHolders(want.Unstructured)[""]["caBundle"]; got != c.result {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatADefinitionWouldLose(t *testing.T) {
	crd := func(spec string) item {
		if !strings.HasPrefix(spec, "[") {
			spec = "[{name: v1, served: true, schema: {openAPIV3Schema: {properties: {spec: " + spec + "}}}}]"
		}
		return itemOf(t, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, spec: {versions: "+spec+"}}")
	}
	const open = "{x-kubernetes-preserve-unknown-fields: true}"
	for _, c := range []struct{ from, to, lost string }{
		{"{properties: {a: {}}}", "{properties: {a: {description: b}, b: {}}}", ""},
		{"{properties: {a: {}}}", "{}", "field .spec.a of version v1"},
		{"{properties: {a: {}}}", open, ""},
		{open, "{properties: {a: {}}}", "field .spec.* of version v1"},
		{"{properties: {a: {type: string}}}", "{additionalProperties: {type: string}}", ""},
		{"{additionalProperties: {type: string}}", "{properties: {a: {type: string}}}", "field .spec.* of version v1"},
		{"{items: {properties: {a: {}}}}", "{items: {}}", "field .spec[].a of version v1"},
		{"{type: object}", "{type: string}", "field .spec of version v1"},
		{"[{name: v1, served: true}]", "[{name: v1, served: false}]", "version v1"},
		{"[{name: v1, served: false}]", "[{name: v2, served: true}]", ""},
	} {
		if got := lostBy(crd(c.from).Unstructured, crd(c.to).Unstructured); got != c.lost {
			t.Errorf("%s to %s: got %q", c.from, c.to, got)
		}
	}
}
