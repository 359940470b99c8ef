package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// echoes are where parsers repeat their input, which a chart may have reshaped
	// beyond recognition. The groups are what stands before and after it.
	echoes = []*regexp.Regexp{
		regexp.MustCompile(`(\banchor ')[^'\n]*(')`),
		regexp.MustCompile("(cannot (?:decode|unmarshal) \\S+ `)(?s:.*?)(` (?:as|into) )"),
		regexp.MustCompile(`(invalid map key: ).*()`),
		regexp.MustCompile(`(invalid URL escape ")[^"\n]*(")`),
	}
	quotations = []*regexp.Regexp{
		regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`),
		regexp.MustCompile(`\B'[^'\n]*'`),
		regexp.MustCompile("`[^`\n]*`"),
	}
	// objectName is how Kubernetes quotes the name of what it complains about.
	objectName = regexp.MustCompile(`^"[a-z0-9./-]+"$`)
	longWord   = regexp.MustCompile(`[\pL\d]{6,}`)
)

// maskParts masks the pieces of values. Outside quotes only a word with a digit
// counts, since a value can be a whole file, which holds ordinary words too.
func (v Values) maskParts(text string) string {
	for _, echo := range echoes {
		text = echo.ReplaceAllString(text, "${1}"+Mask+"${2}")
	}
	for _, quotation := range quotations {
		text = quotation.ReplaceAllStringFunc(text, func(quoted string) string {
			if v.hasPart(strings.TrimSuffix(quoted[1:len(quoted)-1], "..."), objectName.MatchString(quoted)) {
				return quoted[:1] + Mask + quoted[:1]
			}
			return quoted
		})
	}
	return v.maskWords(text, false)
}

func (v Values) maskWords(text string, mostOf bool) string {
	return longWord.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") && v.hasPart(word, mostOf) {
			return Mask
		}
		return word
	})
}

// hasPart reports whether a value holds part, in any case. With mostOf, that must be at least half of the value.
func (v Values) hasPart(part string, mostOf bool) bool {
	part = strings.ToLower(part)
	return len(part) >= minLength && slices.ContainsFunc(v, func(value string) bool {
		return (!mostOf || 2*len(part) >= len(value)) && strings.Contains(strings.ToLower(value), part)
	})
}
