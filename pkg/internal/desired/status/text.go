package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Clip shortens text to at most limit bytes of valid UTF-8. It cuts from the
// middle, since an error starts with its context and ends with its cause.
func Clip(text string, limit int) string {
	// Invalid bytes would come back from the API server as other text, and look like a change for ever.
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= limit {
		return text
	}
	const gap = " ... "
	head := (limit - len(gap)) / 2
	tail := len(text) - head
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + gap + text[tail:]
}

// AppendNew appends the items that list does not have yet, for a text that says each thing once.
func AppendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// List names the first few and counts the rest, as in "a, b and 3 more".
func List(names []string, few int) string {
	return cmp.Or(ListOf(names[:min(len(names), few)], len(names)), "none")
}

// ListOf is List for a caller that has only some of the names, and the number of all.
func ListOf(names []string, total int) string {
	if more := total - len(names); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

// JoinSome is List for texts that are longer than a name, and so also has the separator before the count.
func JoinSome(texts []string, few int, separator string) string {
	if len(texts) > few {
		texts = append(texts[:few:few], fmt.Sprintf("and %d more", len(texts)-few))
	}
	return strings.Join(texts, separator)
}
