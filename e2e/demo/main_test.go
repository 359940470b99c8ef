package main

import (
	"strings"
	"testing"
)

func TestDemoComesOutRight(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, false); err != nil {
		t.Fatalf("%v\nafter:\n%s", err, out.String())
	}
}
