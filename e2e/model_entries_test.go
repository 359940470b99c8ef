package e2e

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover-io/drover/e2e/framework"
)

// A modelEntry is an entry of downstreamResources.
type modelEntry struct {
	Kind string   `json:"kind"`
	Name string   `json:"name"`
	As   string   `json:"as,omitempty"`
	Keys []string `json:"keys,omitempty"`
}

// modelShaped has the entries that are not a whole source under its own name, by their copy's "Kind/name".
var modelShaped = map[string]modelEntry{
	"Secret/alias":   {Kind: "Secret", Name: "green", As: "alias"},
	"Secret/part":    {Kind: "Secret", Name: "red", As: "part", Keys: []string{"key"}},
	"ConfigMap/part": {Kind: "ConfigMap", Name: "grey", As: "part", Keys: []string{"key"}},
	"Secret/own":     {Kind: "Secret", Name: "own-${ .ClusterName }", As: "own"},
}

// entryOf returns the entry that declares a copy.
func entryOf(copyKey string) modelEntry {
	if entry, shaped := modelShaped[copyKey]; shaped {
		return entry
	}
	kind, name, _ := strings.Cut(copyKey, "/")
	return modelEntry{Kind: kind, Name: name}
}

func entriesYAML(copyKeys []string) string {
	entries := []modelEntry{}
	for _, key := range copyKeys {
		entries = append(entries, entryOf(key))
	}
	return "downstreamResources: " + framework.ToJSON(entries)
}

// sourceOn returns the "Kind/name" of the entry's source for one cluster.
func (e modelEntry) sourceOn(s *framework.Cluster) string {
	return e.Kind + "/" + strings.ReplaceAll(e.Name, "${ .ClusterName }", s.Name)
}

func (e modelEntry) copyOf(source modelObject) modelObject {
	if e.Keys != nil {
		source.Data = maps.Clone(source.Data)
		maps.DeleteFunc(source.Data, func(key, _ string) bool { return !slices.Contains(e.Keys, key) })
	}
	return source
}
