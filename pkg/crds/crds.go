// Package crds holds the CustomResourceDefinitions that are generated from the API types.
package crds

import (
	"embed"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// List returns the definitions of the given API groups, or of all when none is given.
func List(groups ...string) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	var definitions []*apiextensionsv1.CustomResourceDefinition
	for _, entry := range entries {
		data, err := files.ReadFile(entry.Name())
		if err != nil {
			return nil, err
		}
		definition := &apiextensionsv1.CustomResourceDefinition{}
		if err := yaml.Unmarshal(data, definition); err != nil {
			return nil, fmt.Errorf("reading %s: %w", entry.Name(), err)
		}
		if len(groups) == 0 || slices.Contains(groups, definition.Spec.Group) {
			definitions = append(definitions, definition)
		}
	}
	return definitions, nil
}
