package bundledir

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v2"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source/sops"
)

// Each decrypted file has a record among the Bundle's files, which goes wherever the file does. It makes the file
// a secret one, whatever is in it, and tells deployers and the command line what to hide.
const (
	recordsDir = ".drover/decrypted.v1/"
	// recordSuffix keeps a record from passing for a manifest.
	recordSuffix = ".record"
	// valuesRecord stands for the files that have been folded into the Helm values.
	valuesRecord = recordsDir + "values"
)

// record says which parts of a file were encrypted. It holds none of them.
type record struct {
	Format sops.Format `json:"format,omitempty"`
	Paths  [][]string  `json:"paths"`
}

func recordOf(file sops.File) record {
	r := record{Format: file.Format}
	for _, keys := range file.Paths {
		r.Paths = append(r.Paths, withoutMergeKeys(keys))
	}
	return r
}

// withoutMergeKeys returns the path that a value has once YAML's merges are done.
func withoutMergeKeys(keys []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return key == "<<" })
}

func recordName(file string) string { return recordsDir + url.PathEscape(file) + recordSuffix }

func isRecord(name string) bool { return strings.HasPrefix(name, recordsDir) }

// replace returns a file in which change has replaced each scalar that was encrypted, or else the whole text.
func (r record) replace(data []byte, change func(any) any) []byte {
	changeText := func(text string) string {
		changed, _ := change(text).(string)
		return changed
	}
	var out bytes.Buffer
	if r.Format == sops.Dotenv {
		for line := range strings.Lines(string(data)) {
			if key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "="); r.covers([]string{key}) {
				out.WriteString(key + "=" + changeText(value) + "\n")
			} else if !strings.HasPrefix(line, "#") {
				out.WriteString(line)
			}
		}
		return out.Bytes()
	}
	documents, err := filledDocuments("", data)
	structured := !slices.ContainsFunc(documents, func(d any) bool { _, isMap := d.(values.Tree); return !isMap })
	// The keys of a file that was encrypted as a whole are secret too, unless they are those of objects.
	if err != nil || !structured || r.Format == sops.INI || r.Format == sops.Binary && !isObject("", data) {
		return []byte(changeText(string(data)))
	}
	for i, document := range documents {
		if i > 0 {
			out.WriteString("---\n")
		}
		text, _ := yaml.Marshal(r.replaceIn(nil, document, change)) // it was decoded from YAML
		out.Write(text)
	}
	return out.Bytes()
}

func (r record) covers(keys []string) bool {
	_, found := slices.BinarySearchFunc(r.Paths, keys, slices.Compare)
	return found || r.Format == sops.Binary
}

func (r record) replaceIn(keys []string, node any, change func(any) any) any {
	switch v := node.(type) {
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = r.replaceIn(keys, item, change)
		}
		return out
	case values.Tree:
		out := values.Tree{}
		apiVersion, kind := typeOf(v)
		isManifest := apiVersion != "" && kind != "" && (len(keys) == 0 || keys[len(keys)-1] == "items")
		for key, item := range v {
			out[key] = item
			// What an object is and what it is called shows in every status, even if SOPS has encrypted it.
			if isManifest && (key == "apiVersion" || key == "kind") {
				continue
			}
			metadata, isMap := item.(values.Tree)
			if !isManifest || key != "metadata" || !isMap {
				out[key] = r.replaceIn(append(keys, key), item, change)
				continue
			}
			metadata = maps.Clone(metadata)
			for field, value := range metadata {
				if field != "name" && field != "namespace" {
					metadata[field] = r.replaceIn(append(keys, key, field), value, change)
				}
			}
			out[key] = metadata
		}
		return out
	}
	if node != nil && r.covers(keys) {
		return change(node)
	}
	return node
}

// secretsIn returns what was encrypted of a file.
func (r record) secretsIn(data []byte) (found redact.Values) {
	r.replace(data, func(value any) any {
		found = append(found, redact.FromTree(value)...)
		return value
	})
	return found
}

// Decrypted is what SOPS had encrypted of some files of a Bundle, and of its values.
type Decrypted struct {
	files   files
	records map[string]record
	// ValuePaths lead to the Helm values that were encrypted, for any of the Bundle's targets.
	ValuePaths [][]string
}

// DecryptedIn reads the records among resources that have no placeholders.
func DecryptedIn(resources []fleet.BundleResource) Decrypted {
	if !slices.ContainsFunc(resources, func(r fleet.BundleResource) bool { return isRecord(r.Name) }) {
		return Decrypted{}
	}
	f, _ := decode(resources) // damage is reported where they are rendered
	d := Decrypted{files: f, records: map[string]record{}}
	for name := range f {
		if stored, decrypted := f[recordName(name)]; decrypted {
			// Of a file whose record cannot be read, everything is secret.
			r := record{Format: sops.Binary}
			_ = json.Unmarshal(stored, &r)
			r.Paths = sortedPaths(r.Paths)
			d.records[name] = r
		}
	}
	var ofValues record
	_ = json.Unmarshal(f[valuesRecord], &ofValues) // there may be none
	d.ValuePaths = ofValues.Paths
	return d
}

// DecryptedInPacked is DecryptedIn for packed secret files, which include every decrypted one.
func DecryptedInPacked(packed []byte) Decrypted {
	resources, _ := unpackSecretFiles(packed) // damage is reported where they are rendered
	return DecryptedIn(resources)
}

// HasFiles reports whether any file was decrypted, apart from those that became values.
func (d Decrypted) HasFiles() bool { return len(d.records) > 0 }

// Secrets returns what was encrypted of the files and of a release's values, for masking it in messages.
func (d Decrypted) Secrets(given values.Tree) redact.Values {
	_, secret := values.Split(given, d.ValuePaths)
	found := redact.FromTree(secret)
	for name, r := range d.records {
		found = append(found, r.secretsIn(d.files[name])...)
	}
	return found
}

// Replace returns all the files, with whatever was encrypted in them replaced by what change makes of it.
func (d Decrypted) Replace(change func(any) any) []fleet.BundleResource {
	f := maps.Clone(d.files)
	for name, r := range d.records {
		f[name] = r.replace(f[name], change)
	}
	return encodeUncompressed(f)
}
