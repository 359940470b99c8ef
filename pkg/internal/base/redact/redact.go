// Package redact keeps Secret values out of messages that others wrote.
//
// Helm, admission webhooks and the API server all quote what they refuse.
package redact

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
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

// Text masks each value in the words of a template or a parser, which may have changed its case or taken it apart.
func (v Values) Text(text string) string {
	if len(v) == 0 {
		return text
	}
	return v.maskParts(v.maskWhole(text, true))
}

// Reply is Text for what a cluster says, where an ordinary word in another case counts only in quotes.
func (v Values) Reply(text string) string {
	if len(v) == 0 {
		return text
	}
	return v.maskParts(v.maskTokens(v.maskWhole(v.maskQuoted(text), false)))
}

// own masks a message of Drover's. A value gets into one only as a name that a chart has made of it.
func (v Values) own(text string) string {
	return v.maskWords(v.maskWhole(text, false), true)
}

// ordinaryWord matches such values as Exists and ERROR.
var ordinaryWord = regexp.MustCompile(`^[A-Za-z]{1,8}$`)

// maskWhole finds values plain, quoted, in either case, in base64, and line by line.
// Without foldWords, an ordinary word is found only in the case that it has.
func (v Values) maskWhole(text string, foldWords bool) string {
	var forms []string
	for _, value := range v {
		if len(value) < minLength {
			continue
		}
		quoted := strconv.Quote(value)
		forms = append(forms, value, quoted[1:len(quoted)-1], base64.StdEncoding.EncodeToString([]byte(value)))
		if foldWords || !ordinaryWord.MatchString(value) {
			forms = append(forms, strings.ToUpper(value), strings.ToLower(value))
		}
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

// Error is Text for an error.
func (v Values) Error(err error) error { return v.mask(err, v.Text) }

// OwnError masks an error that Drover has worded, and leaves the names in it that are no values.
// What it passes on from a template or a cluster must have been masked before.
func (v Values) OwnError(err error) error { return v.mask(err, v.own) }

// ReplyError masks an error that names an object, and goes on with what the cluster said of it.
func (v Values) ReplyError(err error, object string) error { return v.reply(err, object, v.Reply) }

// mask returns err with a masked message. errors.Is and errors.As still see through it.
func (v Values) mask(err error, hide func(string) string) error {
	if err == nil || len(v) == 0 {
		return err
	}
	return masked{message: hide(err.Error()), cause: err}
}

type masked struct {
	message string
	cause   error
}

func (m masked) Error() string { return m.message }
func (m masked) Unwrap() error { return m.cause }

type safe struct{ error }

func (e safe) Unwrap() error { return e.error }

// Safe marks an error that is known to quote no input, among others that may.
func Safe(err error) error { return safe{err} }

// IsSafe reports whether err, or an error that it wraps, came from Safe.
func IsSafe(err error) bool { return errors.As(err, new(safe)) }

var (
	// echoes are where parsers repeat their input, which a chart may have reshaped
	// beyond recognition. The groups are what stands before and after it.
	echoes = []*regexp.Regexp{
		regexp.MustCompile(`(\banchor ')[^'\n]*(')`),
		regexp.MustCompile("(cannot (?:decode|unmarshal) \\S+ `)(?s:.*?)(` (?:as|into) )"),
		regexp.MustCompile(`(invalid map key: ).*()`),
		regexp.MustCompile(`(line )\[[\d ]*\]( has invalid utf8 bytes)`),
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

var (
	userPart  = regexp.MustCompile(`(://|^)[^\s/]*:\S*@([^s]|s[^h]|sh[^a]|sha[^25])|(://)[^\s/]*@`)
	queryPart = regexp.MustCompile(`\?[^\s"]+`)
)

// URLs takes logins and queries, which hold the signatures of signed links, out of the URLs in text.
// A password may hold a slash, so a user part runs to the last "@" that does not start a digest.
func URLs(text string) string {
	return queryPart.ReplaceAllString(userPart.ReplaceAllString(text, "$1$2$3"), "")
}

// URL is URLs for a text that is one address, in which a space may be part of a password.
func URL(address string) string {
	if !strings.ContainsAny(address, "@?") {
		return address
	}
	address = strings.Join(strings.Fields(address), "")
	if _, rest, _ := strings.Cut(address, ":"); strings.HasPrefix(rest, "//") {
		// At the start of a text, the scheme would be taken for a user name.
		address = " " + address
	}
	return strings.TrimSpace(URLs(address))
}

// nameHash is the suffix that a kustomize generator adds to a name, in the alphabet that kustomize writes it in.
var nameHash = regexp.MustCompile(`\b-[24-9bcdfghkmt]{10}\b`)

// NameHashes masks the suffixes of generated names. Each is an unkeyed hash of the object's data, against which a
// password could be guessed.
func NameHashes(text string) string { return nameHash.ReplaceAllLiteralString(text, "-"+Mask) }

// NameHashesError is NameHashes for an error.
func NameHashesError(err error) error {
	if err == nil {
		return nil
	}
	return masked{message: NameHashes(err.Error()), cause: err}
}

var dataPath = regexp.MustCompile(`\b(data|stringData)\b`)

// FromSecret returns the data in a Secret's manifest, in a merge patch for one, or in one operation of a JSON patch.
// It has each value as it is written, and also decoded if it is base64.
func FromSecret(fields map[string]any) Values {
	data := []any{fields["data"], fields["stringData"]}
	if path, _ := fields["path"].(string); dataPath.MatchString(path) {
		data = append(data, fields["value"])
	} else if whole, isMap := fields["value"].(map[string]any); isMap {
		data = append(data, whole["data"], whole["stringData"])
	}
	values := FromTree(data)
	for _, value := range values {
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			values = append(values, string(plain))
		}
	}
	return values
}
