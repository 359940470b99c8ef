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
