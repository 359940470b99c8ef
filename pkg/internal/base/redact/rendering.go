package redact

import (
	"regexp"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
)

// Withheld stands where a reason was.
const Withheld = Mask + "; the cause may quote a value from a Secret: check those values, and that the chart quotes them"

// The starts of Helm's errors. What they match comes from the chart's own files.
var (
	parseError     = regexp.MustCompile(`^parse error (?:at|in) \(`)
	executionError = regexp.MustCompile(`^execution error at \([^\n]*?\): `)
	templateStep   = regexp.MustCompile(`^template: [^\n]+?:\d+(?::\d+)?: executing "[^"\n]*" at <(?s:.*?)>: (?:error calling (\w+): )?`)
	yamlError      = regexp.MustCompile(`^YAML parse error on [^\n]+?: (?:error converting YAML to JSON: (?:yaml: (?:line \d+: )?)?)?`)
)

// fixedReason matches the reasons that name only types, fields of the template's text, and rules of YAML.
var fixedReason = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`nil pointer evaluating ` + goType + `\.\w+`,
	`can't evaluate field \w+ in type ` + goType,
	`wrong type for value; expected ` + goType + `; got ` + goType,
	`invalid value; expected ` + goType,
	`wrong number of args for \w+: want (?:at least )?\d+ got \d+`,
	`incompatible types for comparison(?:: ` + goType + ` and ` + goType + `)?`,
	`invalid type for comparison`,
	`(?:len|index) of (?:nil pointer|untyped nil|type ` + goType + `)`,
	`did not find expected (?:key|node content|alphabetic or numeric character|comment or line break|'-' indicator|',' or '[\]}]')`,
	`did not find expected (?:<document start>|hexdecimal number|whitespace or line break)`,
	`could not find expected ':'`,
	`found (?:character that cannot start any token|unknown escape character|unexpected (?:end of stream|document indicator))`,
	`found a tab character (?:that violates indentation|where an indentation space is expected)`,
	`(?:mapping (?:values|keys)|block sequence entries) are not allowed in this context`,
	`control characters are not allowed`,
	`error unmarshaling JSON: while decoding JSON: json: cannot unmarshal (?:string|number|bool|array|object) into Go ` +
		`(?:value|struct field [\w.]+) of type [\w.\[\]]+`,
}, "|") + `)$`)

const goType = `(?:[\w.*\[\]]|interface \{\})+`

// Rendering returns what may be shown of Helm's error for a chart that had a secret input. A template
// can reshape a value beyond recognition, so nothing is searched for: the template and the position stay,
// and the reason only as far as it is known to be the chart's own text or a fixed one.
// plain holds the values that are not secret, which tpl may have run.
func Rendering(message string, c *chart.Chart, plain []string) string {
	if parseError.MatchString(message) {
		// No input has been looked at by then.
		return message
	}
	if where := executionError.FindString(message); where != "" {
		return where + chartMessage(message[len(where):], append(literalsOf(c), literalsIn(plain...)...))
	}
	where := yamlError.FindString(message)
	for nested := where == ""; nested; {
		step := templateStep.FindStringSubmatch(message[len(where):])
		if step == nil {
			break
		}
		// What include runs is the chart's text too. What tpl runs is a value.
		where, nested = where+step[0], step[1] == "include"
	}
	switch {
	case where == "":
		return "the chart does not render: " + Withheld
	case fixedReason.MatchString(message[len(where):]):
		return message
	}
	return where + Withheld
}

var (
	stringLiteral = regexp.MustCompile("\"(?:[^\"\\\\\n]|\\\\.)*\"|`[^`]*`")
	action        = regexp.MustCompile(`(?s)\{\{.*?\}\}`)
	formatVerb    = regexp.MustCompile(`%[-+# 0-9.]*[a-zA-Z]`)
)

// chartMessage returns the message of a fail or a required, if it is one of the literals. Of one that
// print or printf made, it returns the literal that explains most of it.
func chartMessage(message string, literals []string) string {
	shown, known := Withheld, 0
	for _, format := range literals {
		if format == message {
			return message
		}
		if !formatVerb.MatchString(format) {
			format += "%s"
		}
		// A single word may be no sentence's start, but a part of the value.
		pieces := formatVerb.Split(format, -1)
		if words := strings.Join(pieces, ""); len(words) > max(known, 3) && strings.Contains(words, " ") && fitsFormat(message, pieces) {
			shown, known = strings.Join(pieces, Mask), len(words)
		}
	}
	return shown
}

func literalsOf(c *chart.Chart) []string {
	literals := literalsIn(FromTree(c.Values)...)
	for _, file := range c.Templates {
		literals = append(literals, literalsIn(string(file.Data))...)
	}
	for _, subchart := range c.Dependencies() {
		literals = append(literals, literalsOf(subchart)...)
	}
	return literals
}

func literalsIn(templates ...string) (literals []string) {
	for _, template := range templates {
		for _, code := range action.FindAllString(template, -1) {
			for _, quoted := range stringLiteral.FindAllString(code, -1) {
				if literal, err := strconv.Unquote(quoted); err == nil {
					literals = append(literals, literal)
				}
			}
		}
	}
	return literals
}

// fitsFormat reports whether a message consists of the pieces, with anything between them.
func fitsFormat(message string, pieces []string) bool {
	rest, fits := strings.CutPrefix(message, pieces[0])
	if !fits {
		return false
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		if _, rest, fits = strings.Cut(rest, piece); !fits {
			return false
		}
	}
	return strings.HasSuffix(rest, pieces[len(pieces)-1])
}
