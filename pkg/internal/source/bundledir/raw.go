package bundledir

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/releaseutil"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// manifest is one object, as YAML.
type manifest struct {
	source, kind, name string
	text               []byte
	// untyped is set for an item of a list that left its type to the list.
	untyped bool
}

// renderRaw adds the files after Helm has run, so that {{ }} in them is text.
func renderRaw(all files, overlays []string, dir string, version format) (Rendering, error) {
	f, err := overlay(all, overlays, dir)
	if err != nil {
		return Rendering{}, err
	}
	synthetic := &chart.Chart{}
	var literal []manifest
	for _, name := range f.names() {
		rendered, templated := rawUse(f, name)
		if !rendered {
			continue
		}
		// An encrypted file without an object, such as another tool's values, is skipped like any other.
		err := checkUsable(path.Join(dir, name), f[name])
		if err != nil && (templated || isPointer(f[name]) || isObject(name, f[name])) {
			return Rendering{}, err
		}
		if templated {
			text, err := values.Normalize(f[name])
			if err != nil {
				return Rendering{}, fmt.Errorf("%s: %w", path.Join(dir, name), err)
			}
			synthetic.Templates = append(synthetic.Templates, &chart.File{Name: name, Data: text})
		} else {
			found, err := manifestsIn(path.Join(dir, name), f[name])
			if err != nil {
				return Rendering{}, err
			}
			found = slices.DeleteFunc(found, func(m manifest) bool { return m.untyped && version == formatFirst })
			literal = append(literal, found...)
		}
	}
	return Rendering{Chart: synthetic, PostRender: func(rendered []byte) ([]byte, error) {
		return join(slices.Concat(literal, splitRendered(rendered))), nil
	}}, nil
}

// rawUse reports whether raw rendering reads a file, and whether Helm runs it as a template.
func rawUse(f files, name string) (rendered, templated bool) {
	templated = strings.HasPrefix(name, "templates/")
	partial := templated && strings.HasPrefix(path.Base(name), "_")
	return (isManifest(name) || partial) && !isFleetFile(name) && !belongsElsewhere(f, name), templated
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

func isFleetFile(name string) bool { return slices.Contains(fleetFiles, name) }

func (f files) hasFleetFileIn(dir string) bool {
	return f.has(dir+"/"+fleetFiles[0]) || f.has(dir+"/"+fleetFiles[1])
}

// belongsElsewhere reports a file below a subdirectory that is a Bundle or a chart of its own.
func belongsElsewhere(f files, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if f.has(dir+"/"+chartFile) || f.hasFleetFileIn(dir) {
			return true
		}
	}
	return false
}

// manifestsIn returns a file's objects, with lists flattened. Other documents are skipped.
func manifestsIn(name string, data []byte) ([]manifest, error) {
	found, _, err := documentsIn(name, data)
	return found, err
}

// documentsIn also returns the metadata.name, if any, of each document that it skips and that is not empty.
func documentsIn(name string, data []byte) (found []manifest, skipped []string, err error) {
	documents, err := filledDocuments(name, data)
	if err != nil {
		return nil, nil, err
	}
	for len(documents) > 0 {
		object, _ := documents[0].(values.Tree)
		item, untyped := documents[0].(untypedItem)
		if untyped {
			object = item.object
		}
		documents = documents[1:]
		apiVersion, kind := typeOf(object)
		metadata, _ := object["metadata"].(values.Tree)
		if object != nil && len(object) == 0 {
			continue // {} is how a JSON file is emptied
		}
		if apiVersion == "" || kind == "" {
			objectName, _ := metadata["name"].(string)
			skipped = append(skipped, objectName)
			continue
		}
		if items, listed := object["items"]; strings.HasSuffix(kind, "List") && listed {
			if list, isList := items.([]any); isList || items == nil {
				documents = slices.Concat(typedItems(list, apiVersion, kind), documents)
				continue
			}
		}
		if metadata["name"] == nil && metadata["generateName"] == nil {
			return nil, nil, fmt.Errorf("%s: a %s has no metadata.name: "+
				"give it one, or list the file in %s if it is no manifest", name, kind, ignoreFile)
		}
		text, err := yaml.Marshal(object)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", name, err)
		}
		found = append(found, manifest{source: name, kind: kind, name: nameOf(object), text: text, untyped: untyped})
	}
	return found, skipped, nil
}

type untypedItem struct{ object values.Tree }

// typedItems gives the items of a list such as a ConfigMapList the type that they leave out, as kubectl does.
func typedItems(items []any, apiVersion, listKind string) []any {
	for i, item := range items {
		if object, isMap := item.(values.Tree); isMap && object["apiVersion"] == nil && object["kind"] == nil {
			object["apiVersion"], object["kind"] = apiVersion, strings.TrimSuffix(listKind, "List")
			items[i] = untypedItem{object}
		}
	}
	return items
}

// filledDocuments returns the documents of a file that are not empty.
func filledDocuments(name string, data []byte) ([]any, error) {
	documents, err := values.Documents(name, data)
	return slices.DeleteFunc(documents, func(d any) bool { return d == nil }), err
}

func typeOf(object values.Tree) (apiVersion, kind string) {
	apiVersion, _ = object["apiVersion"].(string)
	kind, _ = object["kind"].(string)
	return apiVersion, kind
}

// splitRendered takes Helm's output apart without changing any document.
func splitRendered(rendered []byte) []manifest {
	var found []manifest
	for text := range bytes.SplitSeq(append([]byte("\n"), rendered...), []byte("\n---\n")) {
		var head struct {
			Kind string `yaml:"kind"`
		}
		_ = yaml.Unmarshal(text, &head) // Helm has parsed it; an unknown kind sorts last
		if len(bytes.TrimSpace(text)) > 0 {
			found = append(found, manifest{kind: head.Kind, text: append(bytes.Clone(bytes.TrimSuffix(text, []byte("\n"))), '\n')})
		}
	}
	return found
}

// join puts manifests in Helm's order of installation, which Helm itself
// establishes only before post-rendering.
func join(manifests []manifest) []byte {
	rank := func(m manifest) int {
		if i := slices.Index(releaseutil.InstallOrder, m.kind); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	slices.SortStableFunc(manifests, func(a, b manifest) int { return rank(a) - rank(b) })
	var out bytes.Buffer
	for _, m := range manifests {
		out.WriteString("---\n")
		if m.source != "" {
			// A line break in a file's name must not end the comment.
			fmt.Fprintf(&out, "# Source: %s\n", strings.Join(strings.Fields(m.source), " "))
		}
		out.Write(m.text)
	}
	return out.Bytes()
}
