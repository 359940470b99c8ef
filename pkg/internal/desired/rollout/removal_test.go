package rollout

import (
	"strings"
	"testing"
)

func TestRemovalLimit(t *testing.T) {
	for _, c := range []struct {
		limit, removals string
		deployed        int
		confirmed       string
		bad, holds      bool
	}{
		{limit: "", removals: "a b", deployed: 2},
		{limit: "off", removals: "a b", deployed: 2},
		{limit: "2", removals: "a b", deployed: 2},
		{limit: "0", removals: "", deployed: 2},
		{limit: "0", removals: "a", deployed: 2, holds: true},
		{limit: " 50% ", removals: "a", deployed: 2},
		{limit: "49%", removals: "a", deployed: 2, holds: true},
		{limit: "1", removals: "a b", deployed: 3, confirmed: Token([]string{"b", "a"})},
		{limit: "1", removals: "a b", deployed: 3, confirmed: "other, " + Token([]string{"a", "b"})},
		{limit: "1", removals: "a b c", deployed: 3, confirmed: Token([]string{"a", "b"}), holds: true},
		{limit: "1", removals: "a b", deployed: 3, confirmed: Token([]string{"a", "b", "c"}), holds: true},
		{limit: "1", removals: "a bc", deployed: 3, confirmed: Token([]string{"ab", "c"}), holds: true},
		{limit: "few", removals: "a", deployed: 9, bad: true, holds: true},
		{limit: "-1", removals: "a", deployed: 9, bad: true, holds: true},
	} {
		limit, err := ParseRemovalLimit(c.limit)
		if holds := limit.Holds(strings.Fields(c.removals), c.deployed, c.confirmed); holds != c.holds || (err != nil) != c.bad {
			t.Errorf("%+v: holds %v, error %v", c, holds, err)
		}
	}
}
