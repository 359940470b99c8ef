package readiness

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func rule(ready, failed string) fleet.ReadinessRule {
	return fleet.ReadinessRule{APIVersion: "example.com/v1", Kind: "Widget", Ready: ready, Failed: failed}
}

func TestCheck(t *testing.T) {
	for given, want := range map[fleet.ReadinessRule]string{
		rule("self.status.up", "self.?status.?down.orValue(false)"): "",
		rule("", "true"):                           "ready is missing",
		rule("self.status ==", ""):                 "ready does not compile: line 1, column 15",
		rule("true", "status.down"):                "failed does not compile: line 1, column 1: undeclared reference to 'status'",
		rule("size(self.status)", ""):              "ready gives a value of type int",
		rule("self.a.matches('(')", ""):            "ready does not compile",
		rule(strings.Repeat(" ", MaxLength+1), ""): "longer than the limit",
		{Kind: "Widget", Ready: "true"}:            "apiVersion",
		{APIVersion: "v1", Ready: "true"}:          "kind is missing",
	} {
		// The second answer is from memory.
		for range 2 {
			if err := Check(given); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%.100q: got %v, want %q", given, err, want)
			}
		}
	}
}

func TestEvaluate(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	endless := strings.Repeat(ten+".all(x, ", 12) + "true" + strings.Repeat(")", 12)
	const phase, broken = "self.status.phase == 'Up'", "self.status.phase == 'Broken'"
	for _, c := range []struct {
		ready, failed, status string
		want                  Verdict
	}{
		{phase, broken, `{"phase": "Up"}`, Verdict{Ready: true}},
		{phase, broken, `{"phase": "Broken"}`, Verdict{Failed: true, Message: broken}},
		{"true", broken, `{"phase": "Broken"}`, Verdict{Failed: true}},
		{phase, broken, `{}`, Verdict{Message: "no such key: phase"}},
		{phase, broken, `null`, Verdict{}},
		{phase, "self.status.error != ''", `{"phase": "Up"}`, Verdict{Ready: true}},
		{"self.status.conditions[0].up", "", `{"conditions": []}`, Verdict{}},
		{"self.status.up", "", `{"up": null}`, Verdict{}},
		{"self.status.done >= 0.5 && self.status.done == 1", "", `{"done": 1}`, Verdict{Ready: true}},
		{"self.status.phase", "", `{"phase": "Up"}`, Verdict{Failed: true, Message: "type string"}},
		{endless, "", `{}`, Verdict{Failed: true, Message: "ready passes the cost limit"}},
	} {
		obj := &unstructured.Unstructured{}
		if err := obj.UnmarshalJSON([]byte(`{"kind": "Widget", "status": ` + c.status + `}`)); err != nil {
			t.Fatal(err)
		}
		got, err := Evaluate(t.Context(), rule(c.ready, c.failed), obj)
		if err != nil || got.Ready != c.want.Ready || got.Failed != c.want.Failed || !strings.Contains(got.Message, c.want.Message) {
			t.Errorf("%s on %s: got %+v, %v; want %+v", c.ready, c.status, got, err, c.want)
		}
	}
}

func TestEvaluateQuotesNoSecret(t *testing.T) {
	secret := &unstructured.Unstructured{Object: map[string]any{"kind": "Secret", "data": map[string]any{"a": "hunter2"}}}
	got, err := Evaluate(t.Context(), rule("self.data[self.data.a] == ''", ""), secret)
	if err != nil || got.Ready || strings.Contains(got.Message, "hunter2") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestRuleForPrefersTheSameVersion(t *testing.T) {
	rules := []fleet.ReadinessRule{{APIVersion: "a.io/v1", Kind: "A"}, {APIVersion: "a.io/v2", Kind: "A"}}
	for given, want := range map[string]string{"a.io/v1": "a.io/v1", "a.io/v3": "a.io/v2", "b.io/v1": ""} {
		if got, _ := RuleFor(rules, schema.FromAPIVersionAndKind(given, "A")); got.APIVersion != want {
			t.Errorf("%s gets the rule for %q, want %q", given, got.APIVersion, want)
		}
	}
}
