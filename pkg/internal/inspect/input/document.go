package input

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Document is one object of a file.
type Document struct {
	File string
	// APIVersion and Kind are as written. Both are empty for a fleet.yaml.
	APIVersion, Kind string
	// Object is nil for a kind that Drover does not read, and where it cannot be decoded.
	Object metav1.Object
	// JSON is the document as kubectl would send it.
	JSON     []byte
	Node     *yaml.Node
	Findings []Finding
	// Encrypted says that SOPS has encrypted the document, which is then not read as an object.
	Encrypted bool
}

// Finding is a fault in a file. It never quotes a value.
type Finding struct {
	File    string `json:"file"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
	// Fatal means that the document cannot be read as an object, or would not be stored.
	Fatal bool `json:"-"`
}

func (f Finding) String() string {
	if f.Line == 0 {
		return f.File + ": " + f.Message
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
}

// Parse reads the documents of one file. A List gives its items.
func Parse(file string, data []byte) ([]Document, error) {
	trees, err := values.Documents(file, data)
	if err != nil {
		return nil, err
	}
	nodes := syntaxTrees(data)
	var documents []Document
	var add func(tree any, node *yaml.Node)
	add = func(tree any, node *yaml.Node) {
		items, isList := tree.([]any)
		if object, isMap := tree.(values.Tree); isMap {
			if kind, _ := object["kind"].(string); strings.HasSuffix(kind, "List") {
				if items, isList = object["items"].([]any); isList {
					_, node = child(node, "items")
				}
			}
		}
		for i, item := range items {
			_, itemNode := child(node, strconv.Itoa(i))
			add(item, itemNode)
		}
		if tree != nil && !isList {
			documents = append(documents, decode(file, tree, node))
		}
	}
	for i, tree := range trees {
		var node *yaml.Node
		if len(nodes) == len(trees) {
			node = nodes[i]
		}
		add(tree, node)
	}
	return documents, nil
}

// jsonOnly matches what JSON allows and the YAML parser refuses.
var jsonOnly = regexp.MustCompile(`\t|\\\\|\\/|\\u[dD][89a-fA-F]`)

// syntaxTrees parses data again, for its lines alone.
func syntaxTrees(data []byte) []*yaml.Node {
	data, _ = values.Normalize(data)
	if json.Valid(data) {
		data = jsonOnly.ReplaceAllFunc(data, func(match []byte) []byte {
			switch string(match) {
			case "\t":
				return []byte(" ")
			case `\/`:
				return []byte("/")
			case `\\`:
				return match
			}
			return []byte(`\u00`)
		})
	}
	return values.SyntaxTrees(data)
}

// child returns a map's key and value, or a list's item twice.
func child(node *yaml.Node, name string) (key, value *yaml.Node) {
	if node != nil && node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node == nil {
		return nil, nil
	}
	if i, err := strconv.Atoi(name); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(node.Content) {
		return node.Content[i], node.Content[i]
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == name {
			key, value = node.Content[i], node.Content[i+1]
		}
	}
	return key, value
}

// At returns a finding on the line of a field, such as spec.targets[1].name, or of
// the nearest field above it that the document has.
func (d *Document) At(path, format string, args ...any) Finding {
	node := d.Node
	finding := Finding{File: d.File, Line: node.Line, Message: fmt.Sprintf(format, args...)}
	for _, name := range strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		var key *yaml.Node
		if key, node = child(node, name); key != nil {
			finding.Line = key.Line
		}
	}
	return finding
}
