package redact

import (
	"errors"
	"testing"
)

func TestRefusalKeepsFieldAndReason(t *testing.T) {
	content := map[string]any{
		"apiVersion": "v1", "kind": "Thing", "metadata": map[string]any{"name": "web", "labels": map[string]any{"a": "web"}},
		"spec": map[string]any{"twice": "VVRkNg==", "upper": "AB", "port": int64(70000), "replicas": int64(1), "role": "name"},
	}
	for said, want := range map[string]string{
		`spec.a: Invalid value: "x: \"y": must be lower case`:       `spec.a: Invalid value: [redacted]: must be lower case`,
		`spec.b: Invalid value: 70000: must be between 1 and 65535`: `spec.b: Invalid value: [redacted]: must be between 1 and 65535`,
		`[a: Invalid value: {"k":["v"]}: bad, b: Not found: "z"]`:   `[a: Invalid value: [redacted]: bad, b: Not found: [redacted]]`,
		`a: Invalid value: v1.X{A:"b", C:(*int)(nil)}: immutable`:   `a: Invalid value: [redacted]: immutable`,
		`a: Unsupported value: "": supported values: "TCP"`:         `a: Unsupported value: "": supported values: "TCP"`,
		`denied: VVRkNg== and AB are weak, as is Q7z.`:              `denied: [redacted] and [redacted] are weak, as is [redacted].`,
		`denied: '7' is no port, nor is 70000`:                      `denied: '[redacted]' is no port, nor is [redacted]`,
		`things "web" is forbidden: spec.AB.name has no name`:       `things "web" is forbidden: spec.AB.name has no name`,
	} {
		const start = "creating Thing shop/web: "
		if got := (Values{"Q7z", "7"}).RefusalError(errors.New(start+said), "Thing shop/web", content).Error(); got != start+want {
			t.Errorf("%s\ngave %s", said, got)
		}
		if got := Values(nil).ReplyError(errors.New(start+said), "Thing shop/web").Error(); got != start+said {
			t.Errorf("without secret values, %s\ngave %s", said, got)
		}
	}
}
