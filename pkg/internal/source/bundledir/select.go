package bundledir

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Selection is the part of a cluster's options that decides which files it renders. It can be a map's key.
type Selection struct {
	chart                  source.Ref
	kustomizeDir, overlays string
	// A chart that passes its values through tpl runs the templates in them, and those can read its files.
	valuesReadFiles, unknownValues bool
}

// SelectionOf takes merged options, with their values.
func SelectionOf(options fleet.BundleDeploymentOptions) Selection {
	s := Selection{chart: chartOf(options.Helm), kustomizeDir: cmp.Or(options.Kustomize, &fleet.KustomizeOptions{}).Dir}
	if options.YAML != nil {
		s.overlays = strings.Join(options.YAML.Overlays, "\n")
	}
	if helm := options.Helm; helm != nil {
		s.valuesReadFiles = helm.Values != nil && bytes.Contains(helm.Values.Raw, []byte(".Files"))
		s.unknownValues = len(helm.ValuesFrom) > 0
	}
	return s
}

// Select returns the files that one cluster renders. Chart makes of them what it makes of all the
// files, errors included. Wherever it cannot be told whether a file is read, the file stays.
func (f Files) Select(selection Selection) (Files, error) {
	s, err := styleOf(f.all, fleet.BundleDeploymentOptions{
		Helm:      &fleet.HelmOptions{Repo: selection.chart.Repo, Chart: selection.chart.Chart, Version: selection.chart.Version},
		Kustomize: &fleet.KustomizeOptions{Dir: selection.kustomizeDir},
		YAML:      &fleet.YAMLOptions{Overlays: style{overlays: selection.overlays}.overlayNames()},
	})
	if err != nil {
		return Files{}, fault.Permanent("%w", err)
	}
	keep := map[string]bool{formatFile: true}
	if s.raw() {
		selectRaw(withoutHidden(f.all), s.overlayNames(), keep)
	}
	if s.chartDir != "" {
		selectChart(f.all, s.chartDir, selection, keep)
	}
	if s.kustomizeDir != "" {
		selectKustomization(f.all, s.kustomizeDir, keep)
	}
	return f.only(keep), nil
}

// Marked reports whether the files name the rules that they are rendered by, which Drover's first release would ignore.
func (f Files) Marked() bool { return formatOf(f.all) == formatCurrent }

// selectRaw keeps each manifest in the last version that an overlay gives it, with the patches that follow that.
func selectRaw(all files, overlays []string, keep map[string]bool) {
	laid, parts := files{}, map[string][]string{}
	for name, data := range all {
		if !strings.HasPrefix(name, overlaysDir+"/") {
			laid[name], parts[name] = data, []string{name}
		}
	}
	for _, overlay := range overlays {
		root := path.Join(overlaysDir, overlay)
		layer := all.below(root)
		for _, name := range layer.names() {
			switch base, isPatch := patchTarget(name); {
			case !isPatch:
				laid[name], parts[name] = layer[name], []string{path.Join(root, name)}
			case laid.has(base):
				parts[base] = append(parts[base], path.Join(root, name))
			default:
				// Rendering reports it.
				keep[path.Join(root, name)] = true
			}
		}
	}
	for name, data := range laid {
		templated := strings.HasPrefix(name, "templates/")
		partial := templated && strings.HasPrefix(path.Base(name), "_")
		if !isManifest(name) && !partial || isFleetFile(name) || belongsElsewhere(laid, name) {
			continue
		}
		if templated || len(parts[name]) > 1 || mayHoldObjects(name, data) {
			for _, part := range parts[name] {
				keep[part] = true
			}
		}
	}
}

var plainlyAnObject = regexp.MustCompile(`(?m)^apiVersion: .*\nkind: `)

// mayHoldObjects parses only the few files that do not start an object in the usual way.
func mayHoldObjects(name string, data []byte) bool {
	if plainlyAnObject.Match(data) || checkUsable(name, data) != nil {
		return true
	}
	found, err := manifestsIn(name, data)
	return err != nil || len(found) > 0
}

// encodeUncompressed is encode without gzip, whose output is not the same in every version of Go.
func encodeUncompressed(f files) []fleet.BundleResource {
	resources := make([]fleet.BundleResource, 0, len(f))
	for _, name := range f.names() {
		r := fleet.BundleResource{Name: name}
		if data := f[name]; !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			r.Encoding, r.Content = encodingBase64, base64.StdEncoding.EncodeToString(data)
		} else {
			r.Content = string(data)
		}
		resources = append(resources, r)
	}
	return resources
}
