package manifest

import (
	"strings"
	"unicode"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Decoys returns two stand-ins for secret values. In the first, every character of
// every string and every number but zero differs, while what a template
// takes for true or false stays. In the second, that is reversed too.
func Decoys(secret values.Tree) (sameTruth, otherTruth values.Tree) {
	return decoy(secret, false).(values.Tree), decoy(secret, true).(values.Tree)
}

func decoy(value any, flip bool) any {
	switch v := value.(type) {
	case values.Tree:
		out := make(values.Tree, len(v))
		for key, item := range v {
			out[key] = decoy(item, flip)
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = decoy(item, flip)
		}
		return out
	case string:
		if other := strings.Map(decoyRune, v); other != v || v == "" {
			return other
		}
		return "x"
	case bool:
		return v != flip
	case int64:
		return decoyNumber(v, flip)
	case uint64:
		return decoyNumber(v, flip)
	case float64:
		return decoyNumber(v, flip)
	}
	return value
}

// decoyNumber stays small, since a chart may loop up to it.
func decoyNumber[N int64 | uint64 | float64](n N, flip bool) N {
	switch {
	case n == 0 && !flip:
		return 0
	case n == 7:
		return 3
	}
	return 7
}

// decoyRune keeps a character's class, and the punctuation that gives names,
// versions and addresses their shape, so that the chart still accepts the text.
func decoyRune(r rune) rune {
	other := func(usual, spare rune) rune {
		if r == usual {
			return spare
		}
		return usual
	}
	switch {
	case unicode.IsDigit(r):
		return other('7', '3')
	case unicode.IsUpper(r):
		return other('Q', 'Z')
	case unicode.IsSpace(r) || strings.ContainsRune(`"',:;={}[]./-_`, r):
		return r
	}
	return other('q', 'z')
}
