package bundledir

import (
	"encoding/base64"
	"path"
	"strings"

	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// SecretValues returns the Secret data in packed files, for masking it in messages. Names and other
// settings in those files are left out, since messages would be of no use without them.
func SecretValues(packed []byte) (found redact.Values) {
	resources, _ := unpackSecretFiles(packed) // damage is reported where they are rendered
	f, _ := decode(resources)
	for _, name := range f.names() {
		if isManifest(name) || path.Base(name) == "Kustomization" {
			documents, _ := values.Documents(name, asUTF8(f[name])) // a template's data comes from elsewhere
			found = append(found, dataIn(documents)...)
			continue
		}
		if isTemplate(name, f[name]) {
			continue
		}
		text := string(f[name])
		found = append(found, text)
		if path.Ext(name) == ".env" {
			found = append(found, assigned(strings.Split(text, "\n"))...)
		}
	}
	return found
}

// dataIn finds the data of Secrets, of their patches and of their generators.
func dataIn(node any) (found redact.Values) {
	switch v := node.(type) {
	case []any:
		for _, item := range v {
			found = append(found, dataIn(item)...)
		}
	case values.Tree:
		if kind, _ := v["kind"].(string); kind == "ConfigMap" {
			return nil
		}
		found = append(redact.FromTree(v["stringData"]), assigned(redact.FromTree(v["literals"]))...)
		for _, encoded := range redact.FromTree(v["data"]) {
			if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
				encoded = string(plain)
			}
			found = append(found, encoded)
		}
		found = append(append(found, dataIn(v["items"])...), dataIn(v["secretGenerator"])...)
	}
	return found
}

// assigned returns the values of entries in the form key=value.
func assigned(entries []string) (found redact.Values) {
	for _, entry := range entries {
		if _, value, isPair := strings.Cut(entry, "="); isPair {
			found = append(found, strings.TrimSpace(value))
		}
	}
	return found
}
