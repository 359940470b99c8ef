package bundledir

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// formatFile, among a Bundle's files, says by which rules they are rendered.
const formatFile = ".drover/format"

// format is a set of rules for building and rendering. A correction of them must
// not change what a stored Bundle deploys, so each Bundle keeps those that built it.
type format string

const (
	// formatUnmarked is that of Bundles that Fleet, Rancher or a user wrote, and of those for which the formats agree.
	formatUnmarked format = ""
	// formatFirst takes a raw or kustomized hook for a plain object, and keeps a chart's hooks from kustomize.
	formatFirst format = "1"
	// formatCurrent builds a kustomization under each of its names, and leaves hidden files to the tool that reads them.
	formatCurrent format = "2"
)

func formatOf(f files) format { return format(bytes.TrimSpace(f[formatFile])) }

func (v format) check() error {
	if slices.Contains([]format{formatUnmarked, formatFirst, formatCurrent}, v) {
		return nil
	}
	return fmt.Errorf("the Bundle has format %.20q in %s, and this Drover knows formats up to %s: upgrade Drover",
		v, formatFile, formatCurrent)
}

// InFirstFormat marks the resources of a deployment that Drover's first release made, so that they render as they did there.
func InFirstFormat(resources []fleet.BundleResource) []fleet.BundleResource {
	if slices.ContainsFunc(resources, func(r fleet.BundleResource) bool { return r.Name == formatFile }) {
		return resources
	}
	return append(slices.Clone(resources), fleet.BundleResource{Name: formatFile, Content: string(formatFirst)})
}

// FirstFormatCommit returns the commit that Drover's first release last saw of a GitRepo, for as long as it is the latest.
func FirstFormatCommit(status *fleet.GitRepoStatus) string {
	if strings.HasPrefix(status.Handled.Request, "v1:") {
		return status.PollingCommit
	}
	return ""
}

// inFirstFormat reports whether this build must come out as it did in Drover's first release. A pinned commit can be abbreviated.
func (o Options) inFirstFormat() bool {
	return o.FirstFormatCommit != "" && strings.HasPrefix(o.Commit, o.FirstFormatCommit)
}

// markFormat marks only files that the formats render differently, since the mark itself is a change that upgrades the release.
func markFormat(f files, spec *fleet.BundleSpec) {
	f[formatFile] = []byte(formatCurrent)
	matters := slices.ContainsFunc(stylesOf(f, spec), func(s style) bool {
		switch {
		case s.kustomizeDir == "." && !f.has(fleetKustomization), s.kustomizeDir != "" && s.chartDir != "":
			return true
		case s.chartDir != "":
			return false
		}
		return slices.ContainsFunc(f.names(), func(name string) bool {
			return bytes.Contains(f[name], []byte("helm.sh/hook")) ||
				s.raw() && isManifest(name) && (hidden(name) || hasUntypedItems(f[name]))
		})
	})
	if !matters {
		delete(f, formatFile)
	}
}

func hasUntypedItems(data []byte) bool {
	if !bytes.Contains(data, []byte("items")) {
		return false
	}
	found, _ := manifestsIn("", data) // a broken file is reported where it is rendered
	return slices.ContainsFunc(found, func(m manifest) bool { return m.untyped })
}

// KustomizationUnknownToFleet returns the kustomization at the root of a Bundle if Fleet does not know its name, and else "".
func KustomizationUnknownToFleet(resources []fleet.BundleResource) string {
	names := files{}
	for _, r := range resources {
		names[r.Name] = nil
	}
	if name := kustomizationIn(names, "."); name != fleetKustomization && names.has(formatFile) {
		return name
	}
	return ""
}

// hidden reports a path with a segment that starts with a dot.
func hidden(name string) bool { return strings.Contains("/"+name, "/.") }

// parentDir stands for ".." in the name of a file from outside the Bundle's directory, which a kustomization refers to.
const parentDir = ".drover-parent"

// storedName turns a clean path, relative to the Bundle's directory, into the name that the file has in the Bundle.
func storedName(relative string) string { return replaceLeading(relative, "..", parentDir) }

// relativeName is the reverse of storedName.
func relativeName(stored string) string { return replaceLeading(stored, parentDir, "..") }

func replaceLeading(name, old, replacement string) string {
	segments := strings.Split(name, "/")
	for i := 0; i < len(segments) && segments[i] == old; i++ {
		segments[i] = replacement
	}
	return strings.Join(segments, "/")
}

// isOwn reports a file that Drover has put among those of the Bundle's directory.
func isOwn(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	return nested && (top == downloads || top == parentDir || top == path.Dir(formatFile))
}
