package values

import (
	"strings"
	"testing"
)

func TestErrorsNameWhatPastingLeaves(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```\n":    "Markdown fence",
		"// note\n{\"a\": 1}\n":   "not //",
		"a:\n  b:\u00a01\n":       "line 2 has a no-break space",
		"a:\u00a01\nb:\n  c: 2\n": "line 1 has a no-break space",
	} {
		if _, err := Parse("values", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
