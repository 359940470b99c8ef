package redact

import (
	"encoding/json"
	"slices"
	"testing"
)

func TestFromSecret(t *testing.T) {
	for text, want := range map[string][]string{
		`{"metadata":{"name":"a"},"stringData":{"a":"hush!"}}`:            {"hush!"},
		`{"data":{"a":"aHVzaA==","b":"no base64","c":12345}}`:             {"12345", "aHVzaA==", "hush", "no base64"},
		`{"op":"add","path":"/data/a","value":"aHVzaA=="}`:                {"aHVzaA==", "hush"},
		`{"op":"add","path":"/stringData","value":{"a":"hush!"}}`:         {"hush!"},
		`{"op":"replace","path":"","value":{"stringData":{"a":"hush!"}}}`: {"hush!"},
		`{"op":"add","path":"/metadata/labels/a","value":"open"}`:         nil,
	} {
		var fields map[string]any
		if err := json.Unmarshal([]byte(text), &fields); err != nil {
			t.Fatal(err)
		}
		if got := slices.Sorted(slices.Values(FromSecret(fields))); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", text, got, want)
		}
	}
}
