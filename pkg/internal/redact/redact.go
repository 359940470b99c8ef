// Package redact keeps Secret values out of messages that others wrote.
//
// Helm, admission webhooks and the API server all quote what they refuse.
package redact

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mask stands where a value was.
const Mask = "[redacted]"

// Shorter values, such as "1" or "yes", would blank out ordinary words.
const minLength = 4

// Values is a set of texts that must not be shown.
type Values []string

// FromData returns the values of a Secret's data.
func FromData(data map[string][]byte) Values {
	var values Values
	for _, value := range data {
		values = append(values, string(value))
	}
	return values
}

// FromTree returns the scalars of decoded YAML or JSON, but for booleans.
func FromTree(node any) Values {
	var values Values
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			values = append(values, FromTree(child)...)
		}
	case []any:
		for _, child := range node {
			values = append(values, FromTree(child)...)
		}
	case nil, bool:
	default:
		values = append(values, fmt.Sprint(node))
	}
	return values
}

// Text masks each value in text, and the parts of one that errors quote.
func (v Values) Text(text string) string {
	if len(v) == 0 {
		return text
	}
	return v.maskParts(v.maskWhole(text))
}

// maskWhole finds values plain, quoted, in either case, in base64, and line by line.
func (v Values) maskWhole(text string) string {
	var forms []string
	for _, value := range v {
		if len(value) < minLength {
			continue
		}
		quoted := strconv.Quote(value)
		forms = append(forms, value, strings.ToUpper(value), strings.ToLower(value), quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= minLength {
				forms = append(forms, line)
			}
		}
	}
	// A value that is part of another must not break that one into readable pieces.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	pairs := make([]string, 0, 2*len(forms))
	for _, form := range forms {
		if strings.Contains(text, form) {
			pairs = append(pairs, form, Mask)
		}
	}
	if len(pairs) == 0 {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Error returns err with a masked message. errors.Is and errors.As still see through it.
func (v Values) Error(err error) error {
	if err == nil || len(v) == 0 {
		return err
	}
	return masked{message: v.Text(err.Error()), cause: err}
}

type masked struct {
	message string
	cause   error
}

func (m masked) Error() string { return m.message }
func (m masked) Unwrap() error { return m.cause }
