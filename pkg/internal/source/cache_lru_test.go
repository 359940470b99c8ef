package source

import (
	"slices"
	"testing"
)

func TestLRUKeepsWhatFitsItsBudget(t *testing.T) {
	c := newLRU[string](10)
	expect := func(after string, want ...string) {
		t.Helper()
		kept := slices.DeleteFunc([]string{"a", "b", "c", "d"}, func(key string) bool {
			value, found := c.get(key)
			return !found || value != key
		})
		if !slices.Equal(kept, want) {
			t.Fatalf("after %s it has %q, want %q", after, kept, want)
		}
	}
	c.put("a", "a", 4)
	c.put("b", "b", 4)
	c.put("b", "b", 6)
	expect("a replacement that fits", "a", "b")
	c.get("a")
	c.put("c", "c", 1)
	expect("passing the budget", "a", "c")
	c.remove("a")
	c.put("b", "b", 9)
	expect("a removal that makes room", "b", "c")
	c.put("d", "d", 11)
	expect("a value above the budget", "d")
	c.clear()
	c.put("a", "a", 5)
	c.put("b", "b", 5)
	expect("clearing", "a", "b")
}
