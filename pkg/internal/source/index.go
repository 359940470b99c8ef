package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v3"
)

var (
	indexLimit = sizeLimit{what: "an index", bytes: 128 << 20}
	// A YAML tree takes many times the memory of its text.
	treeIndexLimit = sizeLimit{what: "an index that uses YAML aliases or flow style", bytes: 32 << 20}

	errNotIndex = errors.New("not a chart repository's index: it has no entries; check the repository's URL")
)

// indexEntry is the part of an index's entry that choosing and fetching a chart need.
type indexEntry struct {
	Name    string   `json:"name" yaml:"name"`
	Version string   `json:"version" yaml:"version"`
	Type    string   `json:"type" yaml:"type"`
	Digest  string   `json:"digest" yaml:"digest"`
	URLs    []string `json:"urls" yaml:"urls"`
	Removed bool     `json:"removed" yaml:"removed"`
}

// add lists the entry, or skips it if it is malformed.
func (l *listing) add(chart string, entry indexEntry) {
	version, err := semver.NewVersion(entry.Version)
	knownType := entry.Type == "" || entry.Type == "application" || entry.Type == "library"
	switch {
	case entry.Removed:
	case err != nil || entry.Name == "" || !knownType || len(entry.URLs) == 0 || entry.URLs[0] == "":
		l.skipped++
	default:
		sum := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(entry.Digest)), "sha256:")
		l.charts[chart] = append(l.charts[chart], release{version: entry.Version, parsed: version, url: entry.URLs[0], sum: sum})
	}
}

// smallIndex is the size up to which even a YAML tree takes little memory.
const smallIndex = 1 << 20

// parseIndex takes the semaphore only for a large YAML tree. The other forms take little memory beside
// their text, so any number are read at once, and no repository waits for another's.
func parseIndex(ctx context.Context, data []byte, semaphore chan struct{}) (listing, error) {
	index, ok := parseJSONIndex(data)
	if !ok {
		index, ok = scanIndex(ctx, data)
	}
	if !ok && ctx.Err() != nil {
		return listing{}, ctx.Err()
	}
	if !ok {
		if size := int64(len(data)); size > smallIndex && size <= treeIndexLimit.bytes {
			select {
			case semaphore <- struct{}{}:
				defer func() { <-semaphore }()
			case <-ctx.Done():
				return listing{}, ctx.Err()
			}
		}
		var err error
		if index, err = parseIndexTree(data); err != nil {
			return listing{}, err
		}
	}
	index.sort()
	return index, nil
}

// jsonEntry and jsonEntries become empty where they are malformed, so that the rest is still read.
type (
	jsonEntry   indexEntry
	jsonEntries []jsonEntry
)

func (e *jsonEntry) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*indexEntry)(e)) != nil {
		*e = jsonEntry{}
	}
	return nil
}

func (e *jsonEntries) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]jsonEntry)(e)) != nil {
		*e = jsonEntries{{}}
	}
	return nil
}

func parseJSONIndex(data []byte) (listing, bool) {
	var file struct {
		Entries map[string]jsonEntries `json:"entries"`
	}
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) || json.Unmarshal(data, &file) != nil || file.Entries == nil {
		return listing{}, false
	}
	index := listing{charts: map[string][]release{}}
	for chart, entries := range file.Entries {
		for _, entry := range entries {
			index.add(chart, indexEntry(entry))
		}
	}
	return index, true
}

// parseIndexTree reads any YAML. Its errors quote nothing, since the URL may have led to any file at all.
func parseIndexTree(data []byte) (listing, error) {
	if int64(len(data)) > treeIndexLimit.bytes {
		return listing{}, treeIndexLimit.exceeded()
	}
	var file struct {
		Entries yaml.Node `yaml:"entries"`
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		var line int
		if _, err := fmt.Sscanf(err.Error(), "yaml: line %d:", &line); err == nil {
			return listing{}, fmt.Errorf("not a chart repository's index: invalid YAML near line %d; check the repository's URL", line)
		}
		return listing{}, errNotIndex
	}
	charts := followAlias(&file.Entries)
	if charts.IsZero() || (charts.Kind != yaml.MappingNode && charts.Tag != "!!null") {
		return listing{}, errNotIndex
	}

	index := listing{charts: map[string][]release{}}
	// Aliases could list one long sequence under very many names.
	budget := len(data)
	for i := 0; i+1 < len(charts.Content); i += 2 {
		entries := followAlias(charts.Content[i+1])
		if entries.Kind != yaml.SequenceNode {
			continue
		}
		if budget -= len(entries.Content); budget < 0 {
			return listing{}, errors.New("the index's YAML aliases expand to more entries than it has bytes")
		}
		for _, node := range entries.Content {
			var entry indexEntry
			if node.Decode(&entry) != nil {
				entry = indexEntry{}
			}
			index.add(followAlias(charts.Content[i]).Value, entry)
		}
	}
	return index, nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Alias != nil {
		return node.Alias
	}
	return node
}
