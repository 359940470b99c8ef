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

	"github.com/drover-io/drover/pkg/internal/values"
)

// manifest is one object, as YAML.
type manifest struct {
	source, kind, name string
	text               []byte
}

// renderRaw adds the files after Helm has run, so that {{ }} in them is text.
func renderRaw(all files, overlays []string, dir string) (Rendering, error) {
	f, err := overlay(all, overlays, dir)
	if err != nil {
		return Rendering{}, err
	}
	synthetic := &chart.Chart{}
	var literal []manifest
	for _, name := range f.names() {
		templated := strings.HasPrefix(name, "templates/")
		partial := templated && strings.HasPrefix(path.Base(name), "_")
		switch {
		case !isManifest(name) && !partial, isFleetFile(name), belongsElsewhere(f, name):
		case templated:
			text, err := values.Normalize(f[name])
			if err != nil {
				return Rendering{}, fmt.Errorf("%s: %w", path.Join(dir, name), err)
			}
			synthetic.Templates = append(synthetic.Templates, &chart.File{Name: name, Data: text})
		default:
			found, err := manifestsIn(path.Join(dir, name), f[name])
			if err != nil {
				return Rendering{}, err
			}
			literal = append(literal, found...)
		}
	}
	return Rendering{Chart: synthetic, PostRender: func(rendered []byte) ([]byte, error) {
		return join(slices.Concat(literal, splitRendered(rendered))), nil
	}}, nil
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name))
}

func isFleetFile(name string) bool { return slices.Contains(fleetFiles, name) }

// belongsElsewhere reports a file below a subdirectory that is a Bundle or a chart of its own.
func belongsElsewhere(f files, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if f.has(dir+"/"+chartFile) || f.has(dir+"/"+fleetFiles[0]) || f.has(dir+"/"+fleetFiles[1]) {
			return true
		}
	}
	return false
}

// manifestsIn returns a file's objects, with lists flattened. Other documents are skipped.
func manifestsIn(name string, data []byte) ([]manifest, error) {
	documents, err := values.Documents(name, data)
	if err != nil {
		return nil, err
	}
	var found []manifest
	for len(documents) > 0 {
		object, _ := documents[0].(values.Tree)
		documents = documents[1:]
		apiVersion, kind := typeOf(object)
		if apiVersion == "" || kind == "" {
			continue
		}
		if items, ok := object["items"].([]any); ok && strings.HasSuffix(kind, "List") {
			documents = slices.Concat(items, documents)
			continue
		}
		if metadata, _ := object["metadata"].(values.Tree); metadata["name"] == nil && metadata["generateName"] == nil {
			return nil, fmt.Errorf("%s: a %s has no metadata.name: give it one, or list the file in %s if it is no manifest", name, kind, ignoreFile)
		}
		text, err := yaml.Marshal(object)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		found = append(found, manifest{source: name, kind: kind, name: nameOf(object), text: text})
	}
	return found, nil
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
