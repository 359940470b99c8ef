package values

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var errSOPS = errors.New("it is encrypted with SOPS, so the ciphertext would be deployed. Drover decrypts the files " +
	"of a GitRepo that has the annotation drover.io/decryption-secret, and on the command line with " +
	"SOPS_AGE_KEY_FILE; keep other data in a Secret, and name that in downstreamResources, valuesFrom or valuesSecrets")

// flatSOPS finds SOPS's metadata in its dotenv and INI formats, also after a formatter has been over it.
// An indented line does not count, since that is a file within a manifest, for something in the cluster to decrypt.
// In quotes only a whole ciphertext does, since a script may hold the start of one to search for.
var flatSOPS = regexp.MustCompile(`(?m)(?:^(?:export +)?sops_mac|^\[sops\] *\r?\n(?:(?:[^\[\n].*)?\n)*?(?i:mac))` +
	`\s*=\s*(?:ENC\[|["']ENC\[[^\]\s]+\])`)

// RefuseSOPS returns an error that begins with name if IsSOPS holds for data.
func RefuseSOPS(name string, data []byte) error {
	if IsSOPS(data) {
		return fmt.Errorf("%s: %w", name, errSOPS)
	}
	return nil
}

// IsSOPS reports a file that SOPS has encrypted, in any of its formats.
func IsSOPS(data []byte) bool {
	if text, err := Normalize(data); err == nil {
		data = text
	}
	if !bytes.Contains(data, []byte("ENC[")) || !bytes.Contains(data, []byte("sops")) {
		return false
	}
	if flatSOPS.Match(data) {
		return true
	}
	documents, _ := Documents("", data) // what SOPS writes is well formed
	return slices.ContainsFunc(documents, func(document any) bool {
		tree, _ := document.(Tree)
		return encryptedWithSOPS(tree)
	})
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
