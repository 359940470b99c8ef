// Package keycheck compares a YAML document with the Go type that it is decoded
// into, and reports by line what a lenient decoder would silently drop.
package keycheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type Kind int

const (
	// Unknown is a key that the type does not have.
	Unknown Kind = iota
	// WrongCase is a known key in another case. encoding/json reads it; the
	// Kubernetes API server does not.
	WrongCase
	// Duplicate is a key that its mapping already holds.
	Duplicate
	// WrongType is a value of a shape that the field cannot take.
	WrongType
)

// Finding is one fault. It never holds a value, since values can be secret.
type Finding struct {
	Kind Kind
	Line int
	// Path locates the key as written, such as "targets[0].helm.vales".
	Path string
	// Suggestion is the likely spelling or the likely place, or empty.
	Suggestion string
	// Message is a sentence without file and line.
	Message string
}

// Check reports the findings in node, in the order of their lines. Keys are
// named by the json tags of t. Types that decode themselves are not entered.
func Check(node *yaml.Node, t reflect.Type) []Finding {
	c := checker{seen: map[visit]bool{}}
	c.value(node, t, "", nil)
	slices.SortStableFunc(c.findings, func(a, b Finding) int { return a.Line - b.Line })
	return c.findings
}

// Text is a scalar that goes into a string field, or as base64 into one of bytes.
type Text struct {
	*yaml.Node
	Path   string
	Base64 bool
}

func Texts(node *yaml.Node, t reflect.Type) []Text {
	c := checker{seen: map[visit]bool{}}
	c.value(node, t, "", nil)
	return c.texts
}

var yaml11Bool = regexp.MustCompile(`^(?i:y|yes|n|no|on|off)$`)

// NeedsQuotes reports whether YAML reads something other than text, as it does with version: 1.10.
func (t Text) NeedsQuotes() bool {
	return t.Style == 0 && (t.ShortTag() != "!!str" || yaml11Bool.MatchString(t.Value))
}

type visit struct {
	node *yaml.Node
	t    reflect.Type
}

type checker struct {
	findings []Finding
	texts    []Text
	// seen keeps the walk linear however often an anchor is used.
	seen map[visit]bool
}

// scope is a struct that encloses the key being checked.
type scope struct {
	path   string
	t      reflect.Type
	parent *scope
}

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

func opaque(t reflect.Type) bool {
	return t.Kind() == reflect.Interface || reflect.PointerTo(t).Implements(unmarshaler)
}

func deref(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

func (c *checker) value(n *yaml.Node, t reflect.Type, path string, outer *scope) {
	n, t = content(n), deref(t)
	if n == nil || opaque(t) || n.ShortTag() == "!!null" || c.seen[visit{n, t}] {
		return
	}
	c.seen[visit{n, t}] = true

	if want := mismatch(n, t); want != "" {
		c.findings = append(c.findings, Finding{Kind: WrongType, Line: n.Line, Path: path,
			Message: fmt.Sprintf("%s must be %s", cmp.Or(path, "the document"), want)})
		return
	}
	switch n.Kind {
	case yaml.ScalarNode:
		if t.Kind() == reflect.String || t.Kind() == reflect.Slice {
			c.texts = append(c.texts, Text{Node: n, Path: path, Base64: t.Kind() == reflect.Slice})
		}
	case yaml.MappingNode:
		c.mapping(n, t, path, outer)
	case yaml.SequenceNode:
		for i, item := range n.Content {
			c.value(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i), outer)
		}
	}
}

// content looks through document and alias nodes.
func content(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.DocumentNode && len(n.Content) > 0 {
		n = n.Content[0]
	}
	if n != nil && n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n == nil || n.Kind == 0 || n.Kind == yaml.DocumentNode {
		return nil
	}
	return n
}

// mismatch names the shape that t needs, if n does not have it.
func mismatch(n *yaml.Node, t reflect.Type) string {
	ok, want := n.Kind == yaml.ScalarNode, "a string"
	switch k := t.Kind(); {
	case k == reflect.Struct || k == reflect.Map:
		ok, want = n.Kind == yaml.MappingNode, "a map of keys and values"
	case k == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		ok, want = n.Kind == yaml.SequenceNode, `a list, each item starting with "- "`
	case k == reflect.Bool:
		// Decoding, unlike the tag, also knows YAML 1.1's yes and no.
		ok, want = ok && n.Style&^yaml.TaggedStyle == 0 && n.Decode(new(bool)) == nil, "true or false, without quotes"
	case k >= reflect.Int && k <= reflect.Float64:
		ok, want = ok && n.Decode(reflect.New(t).Interface()) == nil, "a number, without quotes"
	}
	if ok {
		return ""
	}
	return want
}

func (c *checker) mapping(n *yaml.Node, t reflect.Type, path string, outer *scope) {
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := n.Content[i], n.Content[i+1]
		if key.ShortTag() == "!!merge" {
			c.merged(value, t, path, outer)
			continue
		}
		name := key.Value
		if key.Kind == yaml.AliasNode {
			name = key.Alias.Value
		}
		at := join(path, name)
		if first, again := lines[name]; again {
			c.findings = append(c.findings, Finding{Kind: Duplicate, Line: key.Line, Path: at,
				Message: fmt.Sprintf("key %q repeats the one on line %d, and replaces it", at, first)})
		}
		lines[name] = key.Line

		if t.Kind() == reflect.Map {
			c.value(value, t.Elem(), at, outer)
			continue
		}
		here := &scope{path: path, t: t, parent: outer}
		f, known := fieldNamed(t, name)
		switch {
		case !known && value.Anchor != "" && !misspells(name, n, t):
			// A key that only holds an anchor is how YAML declares something for reuse.
			continue
		case !known:
			c.findings = append(c.findings, unknown(name, key.Line, here))
			continue
		case f.name != name:
			c.findings = append(c.findings, Finding{Kind: WrongCase, Line: key.Line, Path: at, Suggestion: f.name,
				Message: fmt.Sprintf("key %q is spelled %q", at, f.name)})
		}
		c.value(value, f.t, at, here)
	}
}

func (c *checker) merged(n *yaml.Node, t reflect.Type, path string, outer *scope) {
	if n.Kind != yaml.SequenceNode {
		c.value(n, t, path, outer)
		return
	}
	for _, item := range n.Content {
		c.value(item, t, path, outer)
	}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

type field struct {
	name string
	t    reflect.Type
}

// fields lists the keys of a struct, with those of embedded structs.
func fields(t reflect.Type) []field {
	var out []field
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case name == "-":
		case name == "" && f.Anonymous && deref(f.Type).Kind() == reflect.Struct:
			out = append(out, fields(deref(f.Type))...)
		case f.IsExported():
			out = append(out, field{cmp.Or(name, f.Name), f.Type})
		}
	}
	return out
}

func fieldNamed(t reflect.Type, key string) (match field, ok bool) {
	for _, f := range fields(t) {
		if f.name == key {
			return f, true
		}
		if !ok && strings.EqualFold(f.name, key) {
			match, ok = f, true
		}
	}
	return match, ok
}
