package values

import (
	"crypto/sha256"
	"maps"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
)

// randomSource is the source of a template's random functions. It has a sequence for each key of the
// values, so that a call which is added under one key does not change what another has drawn.
type randomSource struct {
	seed, key string
	sequences map[string]*rand.ChaCha8
}

func (c *randomSource) source() *rand.ChaCha8 {
	if c.sequences[c.key] == nil {
		c.sequences[c.key] = rand.NewChaCha8(sha256.Sum256([]byte(c.seed + c.key)))
	}
	return c.sequences[c.key]
}

// Uint64 makes it a rand.Source.
func (c *randomSource) Uint64() uint64 { return c.source().Uint64() }

// followKeys makes a template of YAML tell c which key it is at, before each of its actions.
func (c *randomSource) followKeys(parsed *template.Template, text string) error {
	const atKey = "atKey"
	var keys []string
	functions := template.FuncMap{atKey: func(i int) string { c.key = keys[i]; return "" }}
	parsed.Funcs(functions)
	roots := SyntaxTrees([]byte(text))
	var nodes []parse.Node
	line, counted := 1, 0
	for _, node := range parsed.Root.Nodes {
		if at := int(node.Position()); node.Type() != parse.NodeText && len(roots) > 0 {
			line, counted = line+strings.Count(text[counted:at], "\n"), at
			marker, err := parse.Parse(atKey, "{{"+atKey+" "+strconv.Itoa(len(keys))+"}}", "", "", functions)
			if err != nil {
				return err
			}
			keys, nodes = append(keys, pathAt(roots[0], line)), append(nodes, marker[atKey].Root.Nodes...)
		}
		nodes = append(nodes, node)
	}
	parsed.Root.Nodes = nodes
	return nil
}

// Matches counts the values of part that tree has in the same place.
func Matches(part, tree any) (count int) {
	switch v := part.(type) {
	case Tree:
		other, _ := tree.(Tree)
		for key, item := range v {
			count += Matches(item, other[key])
		}
	case []any:
		other, _ := tree.([]any)
		for i := range min(len(v), len(other)) {
			count += Matches(v[i], other[i])
		}
	default:
		if part != nil && reflect.DeepEqual(part, tree) {
			return 1
		}
	}
	return count
}

// Blank returns a copy of tree with nulls wherever part has a value.
func Blank(tree, part Tree) Tree {
	out := maps.Clone(tree)
	for key, value := range part {
		below, isMap := value.(Tree)
		if inner, wasMap := tree[key].(Tree); isMap && wasMap {
			out[key] = Blank(inner, below)
		} else if _, found := tree[key]; found {
			out[key] = nil
		}
	}
	return out
}
