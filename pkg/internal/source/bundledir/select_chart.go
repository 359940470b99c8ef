package bundledir

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxPackedSubchart bounds how much of a packed subchart is searched. A larger one is taken to read any file.
const maxPackedSubchart = 16 << 20

var (
	// filesUse matches a use of .Files, with the name or pattern that it asks for if that is a plain string.
	filesUse = regexp.MustCompile(`[."]Files\b(?:\.(?:Get|GetBytes|GetString|Lines|Glob)\s+"([^"\\]*)")?`)
	callsTpl = regexp.MustCompile(`\btpl\b`)
)

// isChartSource reports a file that Helm reads by itself. Templates reach the others through .Files alone.
func isChartSource(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	if nested {
		return top == "templates" || top == "charts" || top == "crds"
	}
	return slices.Contains([]string{
		chartFile, "Chart.lock", "values.yaml", "values.schema.json", "requirements.yaml", "requirements.lock", ".helmignore",
	}, name)
}

// filePrefixes returns how the names of the files that text reads begin. A name that is computed can be any.
func filePrefixes(text string) (prefixes []string) {
	if !strings.Contains(text, "Files") {
		return nil
	}
	for _, use := range filesUse.FindAllStringSubmatch(text, -1) {
		name := use[1]
		if wildcard := strings.IndexAny(name, "*?[{"); wildcard >= 0 {
			name = name[:wildcard]
		}
		prefixes = append(prefixes, name)
	}
	return prefixes
}

func hasAnyPrefix(name string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// selectChart keeps a chart without the files that no template can read, such as a README
// or another target's kustomization. A downloaded chart stays as it was published.
func selectChart(all files, dir string, selection Selection, keep map[string]bool) {
	var prefixes []string
	if selection.valuesReadFiles || strings.HasPrefix(dir, downloads+"/") {
		prefixes = append(prefixes, "")
	}
	rest := all.below(dir)
	// A file that is read may be passed through tpl, and read others in turn.
	for found := true; found; {
		found = false
		for name, data := range rest {
			if isOwn(name) || !isChartSource(name) && !hasAnyPrefix(name, prefixes) {
				continue
			}
			delete(rest, name)
			keep[path.Join(dir, name)], found = true, true
			if slices.Contains(prefixes, "") {
				continue
			}
			text, readable := searchable(name, data)
			if !readable || selection.unknownValues && callsTpl.MatchString(text) {
				prefixes = append(prefixes, "")
			}
			prefixes = append(prefixes, filePrefixes(text)...)
		}
	}
}

// searchable returns the text in a chart's file. A subchart's named templates can run with its parent's files.
func searchable(name string, data []byte) (text string, readable bool) {
	if !strings.HasPrefix(name, "charts/") || path.Ext(name) != ".tgz" {
		return string(textOf(data)), true
	}
	archive, err := gunzip(data, maxPackedSubchart)
	// The name in a tar header ends with a zero byte, and an archive within this one cannot be searched.
	return string(archive), err == nil && !bytes.Contains(archive, []byte(".tgz\x00"))
}
