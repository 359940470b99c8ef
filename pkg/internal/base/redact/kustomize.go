package redact

import "regexp"

// nameHash is the suffix that a kustomize generator adds to a name, in the alphabet that kustomize writes it in.
var nameHash = regexp.MustCompile(`\b-[24-9bcdfghkmt]{10}\b`)

// NameHashes masks the suffixes of generated names. Each is an unkeyed hash of the object's data, against which a
// password could be guessed.
func NameHashes(text string) string { return nameHash.ReplaceAllLiteralString(text, "-"+Mask) }

// NameHashesError is NameHashes for an error.
func NameHashesError(err error) error {
	if err == nil {
		return nil
	}
	return masked{message: NameHashes(err.Error()), cause: err}
}
