package main

import (
	"strings"
	"testing"
)

func TestDemoComesOutRight(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out, func(d *demo) {
		d.scenarios()
		d.invite()
	})
	if err != nil || !strings.Contains(out.String(), "/?token=") {
		t.Fatalf("it ended with %v, and should print the page's address:\n%s", err, out.String())
	}
}
