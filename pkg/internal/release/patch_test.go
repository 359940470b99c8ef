package release

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestThreeWayPatches(t *testing.T) {
	const (
		strategic, merge = types.StrategicMergePatchType, types.MergePatchType
		configMap        = "apiVersion: v1\nkind: ConfigMap\n"
		secret           = "apiVersion: v1\nkind: Secret\n"
		service          = "apiVersion: v1\nkind: Service\n"
		widget           = "apiVersion: example.com/v1\nkind: Widget\n"
	)
	for name, c := range map[string]struct {
		kind       string
		earlier    []string
		want, live string
		patchType  types.PatchType
		patch      string
	}{
		"nothing to do": {configMap, []string{"data: {a: x}"}, "data: {a: x}", "data: {a: x, added: x}", "", ""},
		"edited, dropped and added": {configMap, []string{"data: {a: x, b: x}"}, "data: {a: x}", "data: {a: z, b: x, added: x}",
			strategic, `{"data":{"a":"x","b":null}}`},
		"what a failed revision set": {configMap, []string{"data: {a: x}", "data: {b: x}"}, "data: {c: x}", "data: {a: x, b: x, c: x}",
			strategic, `{"data":{"a":null,"b":null}}`},
		"adopted":                 {configMap, nil, "data: {a: x}", "data: {b: x}", strategic, `{"data":{"a":"x"}}`},
		"stringData, unchanged":   {secret, []string{"stringData: {a: x}"}, "stringData: {a: x}", "data: {a: eA==}", "", ""},
		"stringData, one less":    {secret, []string{"stringData: {a: x, b: x}"}, "stringData: {a: x}", "data: {a: eA==, b: eA==}", strategic, `{"data":{"b":null}}`},
		"exported from a cluster": {service, nil, "metadata: {resourceVersion: '1', uid: a}\nstatus: {loadBalancer: {}}", "metadata: {resourceVersion: '2', uid: b}", "", ""},
		"allocated fields stay": {service, []string{"spec: {ports: [{port: 80}]}"}, "spec: {ports: [{port: 80, name: a}]}", "spec: {clusterIP: a, ports: [{port: 80, nodePort: 1}]}",
			strategic, `{"spec":{"$setElementOrder/ports":[{"port":80}],"ports":[{"name":"a","port":80}]}}`},
		"one port for two protocols": {service, []string{"spec: {ports: [{port: 53}]}"}, "spec: {ports: [{port: 53}, {port: 53, protocol: UDP}]}", "spec: {ports: [{port: 53}]}",
			merge, `{"spec":{"ports":[{"port":53},{"port":53,"protocol":"UDP"}]}}`},
		"a field newer than the libraries": {service, []string{"spec: {future: {a: 1}}"}, "spec: {future: {a: 2}}", "spec: {future: {a: 1}}", merge, `{"spec":{"future":{"a":2}}}`},
		"custom, nothing to do":            {widget, []string{"spec: {a: [1]}"}, "spec: {a: [1], none: null}", "spec: {a: [1], added: 1}", "", ""},
		"custom, edited and dropped": {widget, []string{"spec: {a: 1, b: 1}", "spec: {c: 1}"}, "spec: {a: 1}", "spec: {a: 2, b: 1, c: 1, added: 1}",
			merge, `{"spec":{"a":1,"b":null,"c":null}}`},
		"custom, a large integer": {widget, nil, "spec: {a: 9007199254740993}", "spec: {a: 9007199254740992}", merge, `{"spec":{"a":9007199254740993}}`},
	} {
		var earlier []item
		for _, declared := range c.earlier {
			earlier = append(earlier, itemOf(t, c.kind+declared))
		}
		patchType, patch, err := patchFor(itemOf(t, c.kind+c.want), earlier, itemOf(t, c.kind+c.live).Unstructured)
		if err != nil || string(patch) != c.patch || patch != nil && patchType != c.patchType {
			t.Errorf("%s: got %s %s, %v; want %s", name, patchType, patch, err, c.patch)
		}
	}
}

func TestDisplacingPatch(t *testing.T) {
	const kind = "apiVersion: v1\nkind: A\n"
	for _, c := range []struct{ refused, want, live, patch string }{
		{"spec.env[0].valueFrom", "spec: {env: [{name: a, value: b}]}", "spec: {replicas: 4, added: 1, env: [{name: a, valueFrom: {}}]}", `{"spec":{"env":[{"name":"a","value":"b"}]}}`},
		{"spec", "spec: {min: 1}", "spec: {max: 1, replicas: 4}", `{"spec":{"max":null,"min":1}}`},
		{"spec.backend.resource", "spec: {backend: {service: a}}", "spec: {added: 1, backend: {resource: {}}}", `{"spec":{"backend":{"resource":null,"service":"a"}}}`},
		{"metadata.labels", "metadata: {labels: {a: b}}", "metadata: {labels: {added: c}}", `{"metadata":{"labels":{"a":"b"}}}`},
		{"type", "type: a", "type: b\nadded: 1", `{"type":"a"}`},
	} {
		if got := displacingPatch(itemOf(t, kind+c.want), nil, itemOf(t, kind+c.live).Unstructured, []string{c.refused}); string(got) != c.patch {
			t.Errorf("%s: got %s, want %s", c.refused, got, c.patch)
		}
	}
}
