package sops

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var errNotAsWritten = errors.New("it is not as sops writes it: " + changedByHand)

// decryptYAML decrypts the syntax tree in place, which keeps the order of keys and the comments.
func decryptYAML(text []byte, keys *Keys) (File, error) {
	documents, m, err := readYAML(text)
	if err != nil {
		return File{}, err
	}
	d, err := newDecrypter(m, keys)
	if err != nil {
		return File{}, err
	}
	var plain bytes.Buffer
	encoder := yaml.NewEncoder(&plain)
	for _, document := range documents {
		if err := d.node(nil, document); err != nil {
			return File{}, err
		}
		if encoder.Encode(document) != nil {
			return File{}, errNotAsWritten
		}
	}
	if encoder.Close() != nil {
		return File{}, errNotAsWritten
	}
	return d.finish(YAML, plain.Bytes())
}

// readYAML returns the documents without their metadata. SOPS gives each the same, with one MAC for them all.
func readYAML(text []byte) (documents []*yaml.Node, first *metadata, _ error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		document := &yaml.Node{}
		if err := decoder.Decode(document); errors.Is(err, io.EOF) && first != nil {
			return documents, first, nil
		} else if err != nil {
			return nil, nil, errNotAsWritten
		}
		root := document.Content[0]
		if root.ShortTag() == "!!null" {
			continue
		} else if first == nil && root.Kind != yaml.MappingNode {
			// A dotenv file that has been reformatted ends up here.
			return nil, nil, errNotAsWritten
		}
		m, err := takeMetadata(root)
		if err != nil {
			return nil, nil, err
		}
		first = cmp.Or(first, m)
		if m == nil || m.MAC != first.MAC {
			return nil, nil, errors.New("its documents were not encrypted together, so no MAC covers them all: " +
				"give each a file of its own, or encrypt the whole file at once")
		}
		documents = append(documents, document)
	}
}

// takeMetadata removes the metadata from a document, and returns nil if it has none.
func takeMetadata(root *yaml.Node) (*metadata, error) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		key, m := root.Content[i], &metadata{}
		if key.Value != metadataKey {
			continue
		}
		if root.Content[i+1].Decode(m) != nil {
			return nil, errMetadata
		}
		if i > 0 {
			// The document's last comment stands right above the metadata.
			root.Content[i-2].FootComment = joinComments(root.Content[i-2].FootComment, key.HeadComment)
		} else {
			root.HeadComment = joinComments(root.HeadComment, key.HeadComment)
		}
		root.Content = slices.Delete(root.Content, i, i+2)
		return m, nil
	}
	return nil, nil
}

func (d *decrypter) node(path []string, node *yaml.Node) error {
	d.comments(path, node)
	switch node.Kind {
	case yaml.DocumentNode:
		return d.node(path, node.Content[0])
	case yaml.SequenceNode:
		return d.sequence(path, node)
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if ciphertext.MatchString(strings.TrimPrefix(value.LineComment, "#")) {
				// SOPS prints it above its line.
				key.HeadComment, value.LineComment = joinComments(key.HeadComment, value.LineComment), ""
			}
			d.comments(path, key)
			if err := d.node(append(path, key.Value), value); err != nil {
				return err
			}
		}
		return nil
	}
	if _, isComment, err := d.scalar(path, node); err != nil || !isComment {
		return err
	}
	return errNotAsWritten
}

// sequence also turns the items that stand for comments back into comments.
func (d *decrypter) sequence(path []string, node *yaml.Node) error {
	var items []*yaml.Node
	var pending string
	for _, item := range node.Content {
		if item.Kind != yaml.ScalarNode {
			if err := d.node(path, item); err != nil {
				return err
			}
		} else if text, isComment, err := d.scalar(path, item); err != nil {
			return err
		} else if d.comments(path, item); isComment {
			pending = joinComments(pending, "#"+string(text))
			continue
		}
		item.HeadComment, pending = joinComments(pending, item.HeadComment), ""
		items = append(items, item)
	}
	if last := len(items) - 1; last >= 0 {
		items[last].FootComment = joinComments(items[last].FootComment, pending)
	}
	node.Content = items
	return nil
}

// scalar puts the plain value into node, unless that stands for a comment. SOPS writes no aliases.
func (d *decrypter) scalar(path []string, node *yaml.Node) (_ comment, isComment bool, _ error) {
	var stored any
	if node.Kind != yaml.ScalarNode || node.Decode(&stored) != nil {
		return "", false, errNotAsWritten
	}
	value, err := d.value(path, stored)
	if text, isComment := value.(comment); isComment || err != nil {
		return text, isComment, err
	}
	plain := yaml.Node{}
	if text, _ := value.(string); strings.Contains(text, "\n") && strings.TrimSpace(text[:1]) == "" {
		// The library gets the indentation of such a block wrong.
		plain = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text}
	} else if plain.Encode(value) != nil {
		return "", false, errNotAsWritten
	}
	node.Tag, node.Style, node.Value = plain.Tag, plain.Style, plain.Value
	return "", false, nil
}

func (d *decrypter) comments(path []string, node *yaml.Node) {
	for _, block := range []*string{&node.HeadComment, &node.LineComment, &node.FootComment} {
		var plain string
		for line := range strings.SplitSeq(*block, "\n") {
			if text := d.comment(path, strings.TrimPrefix(line, "#")); text != "" || line == "#" {
				plain = joinComments(plain, "#"+text)
			}
		}
		*block = plain
	}
}

func joinComments(a, b string) string { return strings.Trim(a+"\n"+b, "\n") }
