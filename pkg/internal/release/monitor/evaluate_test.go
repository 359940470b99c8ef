package monitor

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/release"
)

const (
	configMap  = "apiVersion: v1\nkind: ConfigMap\n"
	secret     = "apiVersion: v1\nkind: Secret\n"
	pod        = "apiVersion: v1\nkind: PodTemplate\ntemplate:\n  spec: "
	deployment = "apiVersion: apps/v1\nkind: Deployment\n"
	webhook    = "apiVersion: admissionregistration.k8s.io/v1\nkind: MutatingWebhookConfiguration\n"
	widget     = "apiVersion: example.com/v1\nkind: Widget\n"
)

var web = release.Ref{Namespace: "n", Name: "web"}

func decode(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = kjson.Unmarshal(data, &obj.Object)
	}
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	obj.SetNamespace("n")
	obj.SetName("x")
	return obj
}

func declared(t *testing.T, text string) release.Object {
	t.Helper()
	obj := decode(t, text)
	data, err := obj.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return release.Object{GVK: obj.GroupVersionKind(), Namespace: "n", Name: "x", JSON: data}
}

func heldBy(obj *unstructured.Unstructured, ref release.Ref) *unstructured.Unstructured {
	obj.SetLabels(map[string]string{release.LabelManagedBy: "Helm"})
	obj.SetAnnotations(map[string]string{"meta.helm.sh/release-name": ref.Name, "meta.helm.sh/release-namespace": ref.Namespace})
	return obj
}

// patchOf returns the drift that a status would show.
func patchOf(t *testing.T, j *evaluator, wanted, actual string) string {
	t.Helper()
	v, err := j.evaluate(t.Context(), declared(t, wanted), newLiveObject(heldBy(decode(t, actual), web)))
	if err != nil {
		t.Fatal(err)
	}
	if v.modified == nil {
		return ""
	}
	return v.modified.Patch
}

func TestDrift(t *testing.T) {
	for name, c := range map[string]struct{ kind, wanted, actual, patch string }{
		"added":             {configMap, "data: {a: x}", "data: {a: x, b: x}", ""},
		"edited":            {configMap, "data: {a: x, b: x}", "data: {a: z, b: x}", `{"data":{"a":"x"}}`},
		"removed":           {configMap, "data: {a: ''}", "", `{"data":{"a":""}}`},
		"a number as text":  {configMap, "data: {a: 1000m}", "data: {a: '1'}", `{"data":{"a":"1000m"}}`},
		"a label":           {configMap, "metadata: {labels: {a: x}}", "", `{"metadata":{"labels":{"a":"x"}}}`},
		"empty":             {pod, "{nodeSelector: {}, tolerations: [], affinity: null, hostPID: false, dnsPolicy: ''}", "{dnsPolicy: ClusterFirst}", ""},
		"false made true":   {pod, "{hostPID: false}", "{hostPID: true}", `{"template":{"spec":{"hostPID":false}}}`},
		"unknown":           {pod, "{unknown: {a: 1}}", "{}", ""},
		"quantities":        {pod, "{overhead: {cpu: 1000m, memory: 1024Mi, a: 0.5}}", "{overhead: {cpu: '1', memory: 1Gi, a: 500m}}", ""},
		"another quantity":  {pod, "{overhead: {cpu: 1000m}}", "{overhead: {cpu: '2'}}", `{"template":{"spec":{"overhead":{"cpu":"1000m"}}}}`},
		"an injected entry": {pod, "{containers: [{name: a, image: a}]}", "{containers: [{name: b}, {name: a, image: a, imagePullPolicy: Always}]}", ""},
		"an edited entry": {pod, "{containers: [{name: a, image: a, args: [x]}]}", "{containers: [{name: a, image: b, args: [x]}]}",
			`{"template":{"spec":{"containers":[{"image":"a","name":"a"}]}}}`},
		"a longer plain list": {pod, "{containers: [{name: a, args: [x]}]}", "{containers: [{name: a, args: [x, z]}]}",
			`{"template":{"spec":{"containers":[{"args":["x"],"name":"a"}]}}}`},
		"status":              {deployment, "status: {replicas: 1}", "status: {replicas: 2}", ""},
		"scaled from nothing": {deployment, "spec: {replicas: 0}", "spec: {replicas: 2}", `{"spec":{"replicas":0}}`},
		"stringData":          {secret, "stringData: {a: x}", "data: {a: eA==}", ""},
		"a Secret's value":    {secret, "stringData: {a: x, b: x}", "data: {a: eg==, b: eA==}", `{"data":{"a":"[redacted]"}}`},
		"an injected CA":      {webhook, "webhooks: [{name: a, clientConfig: {caBundle: Cg==}}]", "webhooks: [{name: a, clientConfig: {caBundle: eA==}}]", ""},
		"custom, defaulted":   {widget, "spec: {a: [{b: 1}], unset: false, none: {}}", "spec: {a: [{b: 1, c: 2}]}", ""},
		"custom, quantities":  {widget, "spec: {limits: {cpu: 1000m, a: 1}}", "spec: {limits: {cpu: '1', a: '1'}}", ""},
		"custom, a version":   {widget, "spec: {version: '1.10'}", "spec: {version: '1.1'}", `{"spec":{"version":"1.10"}}`},
		"custom, large":       {widget, "spec: {a: 9007199254740993}", "spec: {a: 9007199254740992}", `{"spec":{"a":9007199254740993}}`},
	} {
		if got := patchOf(t, newEvaluator(release.Result{Ref: web}, Rules{}), c.kind+c.wanted, c.kind+c.actual); got != c.patch {
			t.Errorf("%s: got %s, want %s", name, got, c.patch)
		}
	}
}

func TestDriftShowsNoValuesThatMayBeSecret(t *testing.T) {
	for name, j := range map[string]*evaluator{
		"values from a Secret": newEvaluator(release.Result{Ref: web}, Rules{Secrets: []string{"other"}}),
		"a lookup":             newEvaluator(release.Result{Ref: web, LooksUp: true}, Rules{}),
	} {
		if got := patchOf(t, j, configMap+"data: {a: hunter2}", configMap); got != `{"data":{"a":"[redacted]"}}` {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestReplicasWithinAnAutoscalersRangeAreNotDrift(t *testing.T) {
	scaler := declared(t, "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {minReplicas: 2, maxReplicas: 4, scaleTargetRef: {kind: Deployment, name: x}}}")
	j := newEvaluator(release.Result{Ref: web, Objects: []release.Object{scaler}}, Rules{})
	for actual, drifts := range map[string]bool{
		"spec: {replicas: 1}": true, "spec: {replicas: 2}": false, "spec: {replicas: 4}": false, "spec: {replicas: 5}": true,
		"spec: {replicas: 5}\nmetadata: {managedFields: [{manager: kube-controller-manager, subresource: scale}]}": false,
	} {
		if got := patchOf(t, j, deployment+"spec: {replicas: 3}", deployment+actual); (got != "") != drifts {
			t.Errorf("%s: got %q", actual, got)
		}
	}
}

func TestComparePatches(t *testing.T) {
	const wanted = widget + "spec: {a/b: 1, list: [1, 2]}"
	for _, c := range []struct {
		patch, actual string
		drifts        bool
	}{
		{"{kind: Widget, jsonPointers: [/spec/a~1b]}", "spec: {a/b: 2, list: [1, 2]}", false},
		{"{kind: Widget, jsonPointers: [/spec/a~1b]}", "spec: {list: [1, 2]}", false},
		{"{kind: Widget, jsonPointers: [/spec/a~1b]}", "spec: {a/b: 2, list: [1]}", true},
		{"{kind: 'W*', apiVersion: '*.com/v2', jsonPointers: [/spec]}", "", false},
		{"{kind: Gadget, jsonPointers: [/spec]}", "", true},
		{"{name: other, jsonPointers: [/spec]}", "", true},
		{"{namespace: other, jsonPointers: [/spec]}", "", true},
		{"{name: 'x|z', operations: [{op: remove, path: /spec/list/1}]}", "spec: {a/b: 1, list: [1, 3]}", false},
		{"{operations: [{op: remove, path: /spec/list/1}]}", "spec: {a/b: 1, list: [1]}", false},
		{"{operations: [{op: remove, path: /spec/list/2}]}", "spec: {a/b: 1, list: [1, 2, 3]}", false},
		{"{operations: [{op: ignore}]}", "", true},
		{"{jsonPointers: ['', /spec/list/-1, /spec/a~1b/c, /none/0]}", "spec: {a/b: 1, list: [1, 2]}", false},
	} {
		var patch fleet.ComparePatch
		if err := yaml.Unmarshal([]byte(c.patch), &patch); err != nil {
			t.Fatal(err)
		}
		if got := patchOf(t, newEvaluator(release.Result{Ref: web}, Rules{ComparePatches: []fleet.ComparePatch{patch}}), wanted, widget+c.actual); (got != "") != c.drifts {
			t.Errorf("%s, on %q: got %q", c.patch, c.actual, got)
		}
	}
}

func TestComparePatchNames(t *testing.T) {
	for name, want := range map[string]bool{
		"db-migrate-7": true, "^db-": true, "migrate-.*": true, `-\d+$`: true,
		"db": false, "db.migrate.7": false, "^migrate": false, "(": false,
	} {
		if got := applies(fleet.ComparePatch{Name: name}, fleet.ResourceKey{Name: "db-migrate-7"}); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestObjectOfAnotherReleaseIsNotCorrected(t *testing.T) {
	live := newLiveObject(heldBy(decode(t, configMap), release.Ref{Namespace: "n", Name: "other"}))
	v, err := newEvaluator(release.Result{Ref: web}, Rules{}).evaluate(t.Context(), declared(t, configMap), live)
	if err != nil || v.modified == nil || !v.modified.Missing || !v.modified.Exist || v.wanted != nil {
		t.Errorf("got %+v, %v", v, err)
	}
}

func TestReadiness(t *testing.T) {
	const stalled = widget + "status: {conditions: [{type: Stalled, status: 'True', reason: Quota, message: full}]}"
	for name, c := range map[string]struct {
		object string
		ignore map[string]string
		// want is "ready", "error" or "transitioning".
		want string
	}{
		"no status":          {widget, nil, "ready"},
		"not ready":          {widget + "status: {conditions: [{type: Ready, status: 'False'}]}", nil, "transitioning"},
		"not yet observed":   {widget + "metadata: {generation: 2}\nstatus: {observedGeneration: 1}", nil, "transitioning"},
		"being deleted":      {configMap + "metadata: {deletionTimestamp: '2020-01-01T00:00:00Z'}", nil, "transitioning"},
		"no replicas yet":    {deployment + "spec: {replicas: 1}", nil, "transitioning"},
		"no load balancer":   {"apiVersion: v1\nkind: Service\nspec: {type: LoadBalancer, clusterIP: 10.0.0.1}", nil, "transitioning"},
		"stalled":            {stalled, nil, "error"},
		"stalled, ignored":   {stalled, map[string]string{"type": "Stalled", "reason": "Quota"}, "ready"},
		"stalled, otherwise": {stalled, map[string]string{"type": "Stalled", "reason": "Other"}, "error"},
	} {
		summary, ready := readiness(decode(t, c.object), []map[string]string{c.ignore})
		if got := map[string]bool{"ready": ready, "error": summary.Error, "transitioning": summary.Transitioning}; !got[c.want] || ready && c.want != "ready" {
			t.Errorf("%s: got %+v", name, summary)
		}
	}
}

func TestLongMessageIsMaskedBeforeItIsCut(t *testing.T) {
	message := strings.Repeat("x", maxMessage-9) + " correct-horse-battery and more"
	stalled := widget + "status: {conditions: [{type: Stalled, status: 'True', message: " + message + "}]}"
	ev := newEvaluator(release.Result{Ref: web}, Rules{Secrets: []string{"correct-horse-battery"}})
	v, err := ev.evaluate(t.Context(), declared(t, widget), newLiveObject(heldBy(decode(t, stalled), web)))
	if err != nil || v.notReady == nil || len(v.notReady.Summary.Message) == 0 {
		t.Fatalf("got %+v, %v", v, err)
	}
	for _, got := range v.notReady.Summary.Message {
		if len(got) > maxMessage || strings.Contains(got, "correct") {
			t.Errorf("got %s", got)
		}
	}
}

func TestLongPatchIsCut(t *testing.T) {
	if got := patchOf(t, newEvaluator(release.Result{Ref: web}, Rules{}), configMap+"data: {a: "+strings.Repeat("x", 5000)+"}", configMap); len(got) > maxPatch || !strings.Contains(got, `"a"`) {
		t.Errorf("got %s", got)
	}
}

func TestEvaluationsOutlastTheOrderOfSecrets(t *testing.T) {
	key := func(secrets ...string) string {
		return newEvaluator(release.Result{Ref: web}, Rules{Secrets: secrets}).key
	}
	if key("first", "second") != key("second", "first") {
		t.Error("the same Secrets in another order have every object evaluated again")
	}
	if key("first", "second") == key("first", "third") {
		t.Error("an evaluation is kept although other values are to be masked")
	}
}
