package values

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	yamlv3 "go.yaml.in/yaml/v3"
)

var (
	linePrefix  = regexp.MustCompile(`^line (\d+): `)
	anchorError = regexp.MustCompile(`^(?:unknown anchor|anchor) '(.*)' (?:referenced|value contains itself)$`)
	// syntaxProblem matches the scanner's and parser's messages, which are
	// constants. The library's other messages can quote the input.
	syntaxProblem = regexp.MustCompile(`^(did not find|could not find|found |mapping (values|keys) are not|` +
		`block sequence entries|exceeded max depth)`)
	slashComment     = regexp.MustCompile(`(?m)^\s*//`)
	noBreakSpaceLine = regexp.MustCompile(`^[ -]*([\w./-]+:\x{A0})`)
	notFinite        = regexp.MustCompile(`^[-+]?\.(?i:inf|nan)$`)
)

// parserProblems are those for which the library counts lines from zero.
var parserProblems = []string{
	"did not find expected <document start>",
	"did not find expected node content",
	"did not find expected '-' indicator",
	"did not find expected key",
	"did not find expected ',' or ']'",
	"did not find expected ',' or '}'",
	"found undefined tag handle",
}

// describe rewrites an error of the YAML library so that it has a line and
// quotes nothing. The library has no error types, hence the matching on text.
func describe(name string, data []byte, err error) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 0
	if m := linePrefix.FindStringSubmatch(problem); m != nil {
		line, _ = strconv.Atoi(m[1])
		problem = problem[len(m[0]):]
	}
	anchor := anchorError.FindStringSubmatch(problem)
	switch {
	case strings.HasPrefix(problem, "exceeded max depth"):
		return &InputError{Name: name, Err: errTooDeep}
	case syntaxProblem.MatchString(problem):
		if slices.Contains(parserProblems, problem) {
			line++
		}
		line = max(1, min(line, bytes.Count(bytes.TrimRight(data, "\n"), []byte("\n"))+1))
		problem += hint(data, line)
	case anchor != nil:
		line = firstLine(data, func(text []byte) bool { return bytes.Contains(text, []byte("*"+anchor[1])) })
		problem = "an alias names no complete anchor above it; quote a value that starts with *"
	case strings.HasPrefix(problem, "invalid map key"):
		line, problem = lineOf(data, errBadKey), errBadKey.Error()
	case problem == "control characters are not allowed":
		line = firstLine(data, func(text []byte) bool {
			return bytes.ContainsFunc(text, func(r rune) bool {
				return unicode.IsControl(r) && !strings.ContainsRune("\t\n\u0085", r)
			})
		})
	case problem == "document contains excessive aliasing":
		problem = "aliases expand past the parser's limit"
	case strings.HasPrefix(problem, "map merge requires"):
		problem = "a merge key (<<) needs a map or a list of maps"
	default:
		problem = "a value does not fit its !!tag"
	}
	return &InputError{Name: name, Line: line, Err: fmt.Errorf("invalid YAML: %s", problem)}
}

// hint names the causes of syntax errors that an editor does not show, or that come with pasted text.
func hint(data []byte, line int) string {
	text := bytes.SplitN(data, []byte("\n"), line+1)[line-1]
	switch {
	case bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t")):
		return "; indent with spaces, not tabs"
	case bytes.Contains(text, []byte("\u00A0")):
		return "; the line has a no-break space, replace it with a plain one"
	case bytes.HasPrefix(text, []byte("```")):
		return "; remove the Markdown fence"
	case slashComment.Match(data):
		return "; comments start with #, not //"
	}
	// A key that lacks its space reads as text, and the parser stumbles only on a later line.
	at := firstLine(data, func(text []byte) bool { return bytes.Contains(text, []byte(":\u00A0")) })
	if 0 < at && at < line {
		return fmt.Sprintf("; line %d has a no-break space, replace it with a plain one", at)
	}
	return ""
}

// keyWithNoBreakSpace returns the line of a key that a no-break space has turned into text without any syntax error, or 0.
func keyWithNoBreakSpace(data []byte) int {
	if !bytes.Contains(data, []byte(":\u00A0")) {
		return 0
	}
	keys := map[int]string{}
	for i, text := range bytes.Split(data, []byte("\n")) {
		if m := noBreakSpaceLine.FindSubmatch(text); m != nil {
			keys[i+1] = string(m[1])
		}
	}
	for nodes := SyntaxTrees(data); len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
		if n := nodes[0]; n.Style == 0 && keys[n.Line] != "" && strings.HasPrefix(n.Value, keys[n.Line]) {
			return n.Line
		}
	}
	return 0
}

// lineOf finds the line of a fault that shows only after parsing, or returns 0.
func lineOf(data []byte, fault error) int {
	var find func(node *yamlv3.Node) int
	find = func(node *yamlv3.Node) int {
		if errors.Is(fault, errNotFinite) && node.Style == 0 && notFinite.MatchString(node.Value) {
			return node.Line
		}
		for i, child := range node.Content {
			isKey := node.Kind == yamlv3.MappingNode && i%2 == 0
			if errors.Is(fault, errBadKey) && isKey &&
				slices.Contains([]string{"!!map", "!!seq", "!!null"}, child.ShortTag()) {
				return child.Line
			}
			if line := find(child); line > 0 {
				return line
			}
		}
		return 0
	}
	if !errors.Is(fault, errNotFinite) && !errors.Is(fault, errBadKey) {
		return 0
	}
	return find(&yamlv3.Node{Content: SyntaxTrees(data)})
}

// documentLine returns the line on which a document's content starts, or 0.
func documentLine(data []byte, index int) int {
	data, _ = Normalize(data)
	if trees := SyntaxTrees(data); index < len(trees) {
		return trees[index].Line
	}
	return 0
}

// SyntaxTrees returns the root of each document up to the first syntax error.
func SyntaxTrees(data []byte) []*yamlv3.Node {
	var roots []*yamlv3.Node
	decoder := yamlv3.NewDecoder(bytes.NewReader(data))
	for {
		var document yamlv3.Node
		if decoder.Decode(&document) != nil || len(document.Content) == 0 {
			return roots
		}
		roots = append(roots, document.Content[0])
	}
}
