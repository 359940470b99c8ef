package helmchart

import (
	"fmt"
	"reflect"
	"testing"
)

func TestSetIsReadAsAContainerArgument(t *testing.T) {
	for written, want := range map[string]string{
		"$$2y$$10$$x": "$2y$10$x", "$2y$10$x": "$2y$10$x", "$$$": "$$", "$$$$": "$$", "a$": "a$",
		"$(NAME)": "$(NAME)", "$$(NAME)": "$(NAME)", "$(a$$b)": "$(a$$b)", "$(a$$b": "$(a$b",
	} {
		in := inputs(t, fmt.Sprintf("set: {hash: %q}", written), "", nil)
		got, err := in.Values()
		must(t, err)
		in.LiteralSet = true
		literal, err := in.Values()
		must(t, err)
		if got.Final["hash"] != want || literal.Final["hash"] != written {
			t.Errorf("%s: got %v, and literally %v", written, got.Final["hash"], literal.Final["hash"])
		}
		// This goes into the digest that records hold.
		if tracked := []any{"false hash=" + written}; !reflect.DeepEqual(got.Tracked["set"], tracked) {
			t.Errorf("%s is tracked as %v", written, got.Tracked["set"])
		}
	}
}

func TestSetVariables(t *testing.T) {
	in := inputs(t, `set: {a: "x$(HOST)$(PORT)", b: "$$(HOST)", c: "$$$(PORT)", d: "$HOST", e: 1}`, "", nil)
	if got, want := SetVariables(in.Chart), []SetVariable{{"a", "$(HOST)"}, {"c", "$(PORT)"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
