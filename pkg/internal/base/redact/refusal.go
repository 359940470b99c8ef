package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// RefusalError is ReplyError for an object whose chart had a secret input. The chart may have
// put that anywhere in it and in any form, so the field and the reason stay, and no text of the object does.
func (v Values) RefusalError(err error, object string, content map[string]any) error {
	var texts Values
	for key, field := range content {
		switch metadata, _ := field.(map[string]any); key {
		case "apiVersion", "kind":
		case "metadata":
			texts = append(texts, FromTree([]any{metadata["labels"], metadata["annotations"], metadata["finalizers"]})...)
		default:
			texts = append(texts, FromTree(field)...)
		}
	}
	// The object's name and namespace are shown anyway.
	names := strings.FieldsFunc(object, func(r rune) bool { return r == ' ' || r == '/' })
	texts = slices.DeleteFunc(texts, func(text string) bool { return slices.Contains(names, text) })
	words := slices.DeleteFunc(slices.Clone(texts), commonWord.MatchString)
	return v.reply(err, object, func(text string) string {
		return v.Reply(words.maskTokens(texts.maskQuoted(withoutRefusedValues(text))))
	})
}

// reply masks an error that names an object, and goes on with what the cluster said of it.
func (v Values) reply(err error, object string, hide func(said string) string) error {
	if err == nil {
		return nil
	}
	before, after, named := strings.Cut(err.Error(), object)
	if !named {
		return masked{message: hide(before), cause: err}
	}
	return masked{message: v.Reply(before) + v.own(object) + hide(after), cause: err}
}

var (
	// refusedValue is what Kubernetes puts before the value of a field that it refuses.
	refusedValue = regexp.MustCompile(`\b(?:Invalid value|Unsupported value|Duplicate value|Not found): `)
	// commonWord is as likely to be the message's own as the object's.
	commonWord = regexp.MustCompile(`^(?:[A-Za-z][a-z]{0,11}|\d{1,3})$`)
)

func withoutRefusedValues(text string) string {
	var out strings.Builder
	for at := refusedValue.FindStringIndex(text); at != nil; at = refusedValue.FindStringIndex(text) {
		out.WriteString(text[:at[1]])
		text = text[at[1]:]
		end := endOfValue(text)
		if value := text[:end]; value == `""` || value == "null" {
			out.WriteString(value)
		} else {
			out.WriteString(Mask)
		}
		text = text[end:]
	}
	return out.String() + text
}

// endOfValue finds the end of a value that is printed as JSON or as Go.
func endOfValue(text string) int {
	depth := 0
	for n := 0; n < len(text); n++ {
		switch c := text[n]; {
		case c == '"':
			quoted, err := strconv.QuotedPrefix(text[n:])
			if err != nil {
				return len(text)
			}
			n += len(quoted) - 1
		case strings.IndexByte("{[(", c) >= 0:
			depth++
		case strings.IndexByte("}])", c) >= 0:
			if depth--; depth < 0 {
				return n
			}
		case depth == 0 && strings.IndexByte(":,;", c) >= 0 && strings.HasPrefix(text[n+1:], " "):
			return n
		}
	}
	return len(text)
}

// maskQuoted masks each quotation that is a value, however short, or a good part of one.
func (v Values) maskQuoted(text string) string {
	for _, quotation := range quotations {
		text = quotation.ReplaceAllStringFunc(text, func(quoted string) string {
			inner := quoted[1 : len(quoted)-1]
			if plain, err := strconv.Unquote(quoted); err == nil {
				inner = plain
			}
			if inner != "" && slices.Contains(v, inner) || v.hasPart(strings.TrimSuffix(inner, "..."), objectName.MatchString(quoted)) {
				return quoted[:1] + Mask + quoted[:1]
			}
			return quoted
		})
	}
	return text
}

// maskTokens masks values of two characters or more where they stand by themselves, and not within a word or a field's path.
func (v Values) maskTokens(text string) string {
	found := slices.DeleteFunc(slices.Clone(v), func(value string) bool { return len(value) < 2 || !strings.Contains(text, value) })
	slices.SortFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), strings.Compare(a, b)) })
	for _, value := range slices.Compact(found) {
		var out strings.Builder
		for rest := text; ; {
			before, after, has := strings.Cut(rest, value)
			if out.WriteString(before); !has {
				break
			}
			if joinedBefore.MatchString(lastBytes(out.String(), 2)) || joinedAfter.MatchString(after) || value == Mask[1:len(Mask)-1] {
				out.WriteString(value)
			} else {
				out.WriteString(Mask)
			}
			rest = after
		}
		text = out.String()
	}
	return text
}

var (
	joinedBefore = regexp.MustCompile(`(?:\w|[\w\]][.-])$`)
	joinedAfter  = regexp.MustCompile(`^(?:\w|[.-]\w)`)
)

func lastBytes(text string, n int) string { return text[max(len(text)-n, 0):] }
