package redact

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
)

func TestText(t *testing.T) {
	values := Values{"hunter2", "hunter2-and-more", `say "it"`, "first line\n  second line\n", "yes"}
	for text, want := range map[string]string{
		"got hunter2, twice: hunter2": "got [redacted], twice: [redacted]",
		"hunter2-and-more":            "[redacted]",
		"aHVudGVyMg==":                "[redacted]",
		`"say \"it\""`:                `"[redacted]"`,
		"near: second line":           "near: [redacted]",
		"yes, that is all":            "yes, that is all",
	} {
		if got := values.Text(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestTextMasksPartsOfValues(t *testing.T) {
	values := Values{"*Tr0ub4dor", "sk-correcthorse", "postgres://admin:hunter2%zz@db.shop.svc/orders"}
	for text, want := range map[string]string{
		"yaml: unknown anchor 'VHIwdWI' referenced":      "yaml: unknown anchor '[redacted]' referenced",
		"yaml: cannot decode !!str `abc` as a !!int":     "yaml: cannot decode !!str `[redacted]` as a !!int",
		"cannot unmarshal !!str `sk-corr...` into int":   "cannot unmarshal !!str `[redacted]` into int",
		`yaml: invalid map key: map[string]any{"a":nil}`: "yaml: invalid map key: [redacted]",
		`invalid URL escape "%zz"`:                       `invalid URL escape "[redacted]"`,
		"(a.yaml:5:43): SK-CORRECTHORSE":                 "(a.yaml:5:43): [redacted]",
		`parsing "correcthorse": invalid syntax`:         `parsing "[redacted]": invalid syntax`,
		"the chart's key 'sk-corr...' is short":          "the chart's key '[redacted]' is short",
		"login with HUNTER2 failed":                      "login with [redacted] failed",
		`namespaces "shop" not found, for postgres`:      `namespaces "shop" not found, for postgres`,
	} {
		if got := values.Text(text); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	if text := "unknown anchor 'base'"; Values(nil).Text(text) != text {
		t.Error("something is masked where nothing is secret")
	}
}

func TestFromTree(t *testing.T) {
	got := FromTree(map[string]any{"key": []any{"text", map[string]any{"pin": int64(123456)}, true, nil}})
	if !slices.Equal(got, Values{"text", "123456"}) {
		t.Errorf("got %q", got)
	}
}

func TestErrorKeepsItsCause(t *testing.T) {
	values := FromData(map[string][]byte{"password": []byte("hunter2")})
	err := values.Error(fmt.Errorf("hunter2: %w", io.EOF))
	if err.Error() != "[redacted]: EOF" || !errors.Is(err, io.EOF) || values.Error(nil) != nil {
		t.Errorf("got %v", err)
	}
}

func TestNamesAndOrdinaryWordsStay(t *testing.T) {
	values := Values{`{"auths":{"r":{"password":"x"}}}`, "postgres://db.tenant1.svc/orders", "Exists", "ERROR", "Xq7plantedMarker"}
	for text, want := range map[string]string{
		"db: missing property 'password'":            "db: missing property 'password'",
		"Deployment tenant1/web exists: an error":    "Deployment tenant1/web exists: an error",
		"ConfigMap a/xq7plantedmarker is in the way": "ConfigMap a/[redacted] is in the way",
		"ConfigMap a/xq7planted is in the way":       "ConfigMap a/[redacted] is in the way",
		"got ERROR":                                  "got [redacted]",
	} {
		if got := values.OwnError(errors.New(text)).Error(); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
	refusal := errors.New(`creating Deployment tenant1/web: error: "exists" and "db.tenant1" are invalid`)
	want := `creating Deployment tenant1/web: error: "[redacted]" and "db.[redacted]" are invalid`
	if got := values.ReplyError(refusal, "Deployment tenant1/web").Error(); got != want {
		t.Errorf("got %q", got)
	}
	if got := values.Text("cannot use exists"); got != "cannot use [redacted]" {
		t.Errorf("a template's error: got %q", got)
	}
}

func TestAnAddressHoldsNoLogin(t *testing.T) {
	for given, want := range map[string]string{
		"https://example.com/a.git":               "https://example.com/a.git",
		"https://example.com/My Project":          "https://example.com/My Project",
		"git@example.com:a/b.git":                 "git@example.com:a/b.git",
		"oci://example.com:5000/a":                "oci://example.com:5000/a",
		"https://user:hunter2@example.com/a":      "https://example.com/a",
		"https://hunter2@example.com/a":           "https://example.com/a",
		" https://user:hun ter/2@@example.com/a":  "https://example.com/a",
		"user:hunter2@example.com/a":              "example.com/a",
		"https://example.com/a.tgz?token=hunter2": "https://example.com/a.tgz",
	} {
		if got := URL(given); got != want {
			t.Errorf("%q becomes %q, want %q", given, got, want)
		}
	}
}
