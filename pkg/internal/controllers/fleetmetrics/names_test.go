package fleetmetrics

import "testing"

func TestLabelsHoldNoLogin(t *testing.T) {
	for given, want := range map[string]string{
		"https://example.com/a.git":               "https://example.com/a.git",
		"git@example.com:a/b.git":                 "git@example.com:a/b.git",
		"oci://example.com:5000/a":                "oci://example.com:5000/a",
		"https://user:hunter2@example.com/a":      "https://example.com/a",
		"https://hunter2@example.com/a":           "https://example.com/a",
		" https://user:hun ter/2@@example.com/a":  "https://example.com/a",
		"user:hunter2@example.com/a":              "example.com/a",
		"https://example.com/a.tgz?token=hunter2": "https://example.com/a.tgz",
	} {
		if got := withoutLogin(given); got != want {
			t.Errorf("%q becomes %q, want %q", given, got, want)
		}
	}
}
