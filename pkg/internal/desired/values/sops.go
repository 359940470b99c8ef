package values

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var errSOPS = errors.New("it is encrypted with SOPS, which Drover does not decrypt, " +
	"so the ciphertext would be deployed: keep the data in a Secret, " +
	"and name that in downstreamResources, valuesFrom or valuesSecrets")

// flatSOPS finds SOPS's metadata in its dotenv and INI formats.
var flatSOPS = regexp.MustCompile(`(?m)^sops_mac=ENC\[|^\[sops\]\r?\n(?:[^\[\n].*\n)*?mac\s*=\s*ENC\[`)

// RefuseSOPS returns an error that begins with name if data is a file that SOPS has encrypted, in any of its formats.
func RefuseSOPS(name string, data []byte) error {
	if text, err := Normalize(data); err == nil {
		data = text
	}
	if !bytes.Contains(data, []byte("ENC[")) || !bytes.Contains(data, []byte("sops")) {
		return nil
	}
	if flatSOPS.Match(data) {
		return fmt.Errorf("%s: %w", name, errSOPS)
	}
	documents, _ := Documents(name, data) // what SOPS writes is well formed
	for _, document := range documents {
		if tree, _ := document.(Tree); encryptedWithSOPS(tree) {
			return fmt.Errorf("%s: %w", name, errSOPS)
		}
	}
	return nil
}

// encryptedWithSOPS reports a document with SOPS's metadata and a ciphertext. A SopsSecret is
// not one, since it is meant to reach the cluster encrypted, where its operator reads it.
func encryptedWithSOPS(document Tree) bool {
	metadata, _ := document["sops"].(Tree)
	if metadata["mac"] == nil && metadata["lastmodified"] == nil && metadata["version"] == nil {
		return false
	}
	if kind, _ := document["kind"].(string); kind == "SopsSecret" {
		return false
	}
	return slices.ContainsFunc(stringsIn(document), func(text string) bool { return strings.HasPrefix(text, "ENC[") })
}
