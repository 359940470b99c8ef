package redact

import (
	"encoding/base64"
	"regexp"
)

var dataPath = regexp.MustCompile(`\b(data|stringData)\b`)

// FromSecret returns the data in a Secret's manifest, in a merge patch for one, or in one operation of a JSON patch.
// It has each value as it is written, and also decoded if it is base64.
func FromSecret(fields map[string]any) Values {
	data := []any{fields["data"], fields["stringData"]}
	if path, _ := fields["path"].(string); dataPath.MatchString(path) {
		data = append(data, fields["value"])
	} else if whole, isMap := fields["value"].(map[string]any); isMap {
		data = append(data, whole["data"], whole["stringData"])
	}
	values := FromTree(data)
	for _, value := range values {
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
			values = append(values, string(plain))
		}
	}
	return values
}
