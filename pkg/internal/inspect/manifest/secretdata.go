package manifest

import (
	"encoding/base64"
	"slices"

	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// SecretHas reports whether match holds for a value of any Secret among objects, as it is written or decoded.
func SecretHas(objects []Object, match func(data string) bool) bool {
	return slices.ContainsFunc(objects, func(o Object) bool {
		if textAt(o.real, "kind") != "Secret" {
			return false
		}
		texts := redact.FromTree([]any{o.real["data"], o.real["stringData"]})
		return slices.ContainsFunc(texts, func(text string) bool {
			decoded, err := base64.StdEncoding.DecodeString(text)
			return match(text) || err == nil && match(string(decoded))
		})
	})
}
