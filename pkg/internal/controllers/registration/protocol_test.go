package registration

import (
	"reflect"
	"strings"
	"testing"
)

const plain = "apiServerURL: https://example.test:6443\ntoken: hunter2\nclusterNamespace: edge\nlabels: {rack: 20240101, gpu: true}\nreplicas: 2\n"

func TestValuesAreTheSameHoweverTheyAreSaved(t *testing.T) {
	want := &Values{
		Address: Address{URL: "https://example.test:6443"}, Token: "hunter2", Workspace: "edge", AnswerNamespace: AnswerNamespace,
		Labels: map[string]Text{"rack": "20240101", "gpu": "true"},
	}
	utf16 := "\xff\xfe"
	for _, c := range plain {
		utf16 += string(c) + "\x00"
	}
	for name, text := range map[string]string{
		"plain": plain, "BOM and CRLF": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), "UTF-16": utf16,
		"JSON": `{"apiServerURL": "https://example.test:6443", "token": "hunter2\n", "clusterNamespace": "edge", "labels": {"rack": "20240101", "gpu": true}}`,
	} {
		if got, err := ParseValues("values.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestMistakenValuesAreNamedAndTheTokenIsNot(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no apiServerURL, clusterNamespace, token",
		"aHVudGVyMg==":                      "values.yaml",
		plain + "---\ntoken: [hunter2]":     "token has the wrong type",
		plain + "---\nlabels: [a]":          "labels has the wrong type",
		plain + "---\nlabels: {a: b c}":     `"a=b c" is not valid`,
		plain + "---\napiServerCA: hunter2": "no PEM certificate",
		plain + "---\napiServerURL: https://me:hunter2@example.test": "without a login",
	} {
		if _, err := ParseValues("values.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
