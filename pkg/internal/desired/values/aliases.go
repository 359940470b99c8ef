package values

import (
	"fmt"
	"regexp"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
)

// maxExpanded bounds what the documents that have aliases may stand for.
const maxExpanded = 64 << 20

var (
	anchor        = regexp.MustCompile(`&[\w-]`)
	alias         = regexp.MustCompile(`\*[\w-]`)
	documentStart = regexp.MustCompile(`(?m)^---`)
)

// CheckAliases refuses YAML whose aliases multiply it past a limit, so that it is safe to give to a parser that
// copies what they stand for. It leaves malformed documents for that parser to report.
func CheckAliases(texts ...string) error {
	var size int64
	for _, text := range texts {
		if !strings.Contains(text, "&") || !strings.Contains(text, "*") {
			continue
		}
		for _, document := range documentStart.Split(text, -1) {
			var tree any
			if !anchor.MatchString(document) || !alias.MatchString(document) ||
				yamlv2.Unmarshal([]byte(document), &tree) != nil {
				continue
			}
			if size += SizeOf(tree, maxExpanded); size > maxExpanded {
				return fmt.Errorf("with its aliases expanded, the YAML is larger than the limit of %d MiB", maxExpanded>>20)
			}
		}
	}
	return nil
}

// DataSize returns the bytes of all values in data, which is how Kubernetes measures a Secret or ConfigMap.
func DataSize[V string | []byte](data map[string]V) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}

// SizeOf estimates the bytes that decoded YAML takes once nothing in it is shared. It stops counting past limit.
func SizeOf(node any, limit int64) int64 {
	const perNode = 24
	size := int64(perNode)
	add := func(child any) {
		if size <= limit {
			size += SizeOf(child, limit-size)
		}
	}
	switch node := node.(type) {
	case string:
		size += int64(len(node))
	case []any:
		for _, child := range node {
			add(child)
		}
	case Tree:
		for key, child := range node {
			size += int64(len(key))
			add(child)
		}
	case map[any]any:
		for key, child := range node {
			add(key)
			add(child)
		}
	}
	return size
}
