package release

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	helm "helm.sh/helm/v3/pkg/release"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

// These are the steps whose cost a chart decides, so they run in child processes.
var (
	checking  = isolate.Define("checking the chart's values and CRDs", checkChart)
	enabling  = isolate.Define("choosing the chart's subcharts", enableChart)
	rendering = isolate.Define("rendering the chart", renderChart)
)

// sharedChart is what all releases of a chart have in common.
type sharedChart struct {
	Chart source.Portable
	// crds holds the files of the crds directories that a child has parsed, by their text.
	crds map[string][]crdObject
}

// chartInput is what one release adds to that. The metadata has annotations of the release's own.
type chartInput struct {
	Metadata *chart.Metadata
	Values   isolate.Tree
}

func (d *Desired) split(c *chart.Chart) (*sharedChart, chartInput) {
	shared, root := &sharedChart{Chart: source.ToPortable(c)}, *c
	root.Metadata, shared.Chart.Chart = nil, &root
	return shared, chartInput{Metadata: c.Metadata, Values: d.helmValues()}
}

// enable returns a copy of the chart with only the subcharts that the values enable, and their defaults among its own.
func (s *sharedChart) enable(in chartInput) (*chart.Chart, error) {
	whole, root := s.Chart, *s.Chart.Chart
	root.Metadata, whole.Chart = in.Metadata, &root
	c := whole.Restore()
	return c, withoutValue(chartutil.ProcessDependenciesWithMerge(c, chartutil.Values(in.Values)))
}

// withoutValue cuts the value out of Helm's error for a subchart's values that are no map.
func withoutValue(err error) error {
	if err == nil {
		return nil
	}
	if _, rest, mismatch := strings.Cut(err.Error(), "type mismatch on "); mismatch {
		name, _, _ := strings.Cut(rest, ":")
		return fmt.Errorf("type mismatch on %s: the values of a subchart must be a map", name)
	}
	return err
}

// enabledChart is what enabling changes in a chart. It is empty for one that lists no dependencies.
type enabledChart struct {
	Metadata  *chart.Metadata
	Values    map[string]any
	Subcharts []string
}

func changesIn(c *chart.Chart, listsDependencies bool) (enabledChart, error) {
	if !listsDependencies {
		return enabledChart{}, nil
	}
	changes := enabledChart{Metadata: c.Metadata, Values: c.Values}
	for _, subchart := range c.Dependencies() {
		changes.Subcharts = append(changes.Subcharts, subchart.Name())
	}
	// Each alias of a subchart, and each import, copies values.
	_, err := source.ParsedSize(&chart.Chart{Metadata: c.Metadata, Values: c.Values})
	return changes, err
}

func (e enabledChart) apply(c *chart.Chart) *chart.Chart {
	if e.Metadata == nil {
		return c
	}
	enabled := &chart.Chart{
		Metadata: e.Metadata, Values: e.Values, Lock: c.Lock, Templates: c.Templates, Schema: c.Schema, Files: c.Files,
	}
	for _, name := range e.Subcharts {
		enabled.AddDependency(&chart.Chart{Metadata: &chart.Metadata{Name: name}})
	}
	return enabled
}

func enableChart(shared *sharedChart, in chartInput, _ isolate.Get) (enabledChart, error) {
	c, err := shared.enable(in)
	if err != nil {
		return enabledChart{}, err
	}
	return changesIn(c, shared.Chart.ListsDependencies)
}

type checkInput struct {
	Given    chartInput
	Validate bool
}

type crdObject struct {
	Content map[string]any
	Source  string
}

// checkChart checks the values against the schemas, and returns the objects in the crds directories.
func checkChart(shared *sharedChart, in checkInput, _ isolate.Get) ([]crdObject, error) {
	c, err := shared.enable(in.Given)
	if err == nil && in.Validate {
		err = validateValues(c, in.Given.Values)
	}
	if err != nil {
		return nil, err
	}
	if shared.crds == nil {
		shared.crds = map[string][]crdObject{}
	}
	var objects []crdObject
	var size int64
	for _, file := range c.CRDObjects() {
		found, parsed := shared.crds[string(file.File.Data)]
		if !parsed {
			items, err := parseManifest(string(file.File.Data))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file.Filename, err)
			}
			for _, i := range items {
				found = append(found, crdObject{Content: i.Object, Source: i.source})
			}
			shared.crds[string(file.File.Data)] = found
		}
		for _, object := range found {
			if size += values.SizeOf(object.Content, maxCRDs); size > maxCRDs {
				return nil, fmt.Errorf("the objects in the crds directories are larger than the limit of %d MiB",
					maxCRDs>>20)
			}
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// maxCRDs bounds the parsed objects of the crds directories.
const maxCRDs = 128 << 20

type renderInput struct {
	Given             chartInput
	Release           chartutil.ReleaseOptions
	Capabilities      *chartutil.Capabilities
	EnableDNS, Lookup bool
}

type renderOutput struct {
	Enabled         enabledChart
	Manifest, Notes string
	Hooks           []*helm.Hook
	// Failure is set in place of those if the templates or their output are at fault. It may quote any input.
	Failure string
	// Declined says that it was a template that failed.
	Declined bool
}

// renderChart makes what Helm's install and upgrade would make of a chart.
func renderChart(shared *sharedChart, in renderInput, get isolate.Get) (out renderOutput, err error) {
	c, err := shared.enable(in.Given)
	if err != nil {
		return out, err
	}
	wanted, have := c.Metadata.KubeVersion, in.Capabilities.KubeVersion.String()
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, have) {
		return out, fmt.Errorf("chart requires kubeVersion: %s which is incompatible with Kubernetes %s", wanted, have)
	}
	scope, err := chartutil.ToRenderValuesWithSchemaValidation(c, in.Given.Values, in.Release, in.Capabilities, true)
	if err != nil {
		return out, withoutValue(err)
	}
	var renderer engine.Engine
	if in.Lookup {
		renderer = engine.New(&rest.Config{
			Host: "http://cluster", QPS: -1, Transport: lookupTransport(get), WarningHandler: rest.NoWarnings{},
		})
	}
	renderer.EnableDNS = in.EnableDNS
	files, err := renderer.Render(c, scope)
	if err != nil {
		return renderOutput{Failure: cmp.Or(isolate.Shorten(err.Error()), "a template failed"), Declined: true}, nil
	}

	out.Notes = files[path.Join(c.Name(), "templates", notesFile)]
	size := len(out.Notes)
	var texts []string
	for name, text := range files {
		if strings.HasSuffix(name, notesFile) {
			delete(files, name)
		} else {
			size, texts = size+len(text), append(texts, text)
		}
	}
	// The parent parses the manifest and the hooks again.
	if err := firstError(checkManifestSize(size), values.CheckAliases(texts...)); err != nil {
		return renderOutput{}, err
	}
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return renderOutput{Failure: isolate.Shorten(err.Error())}, nil
	}
	var manifest strings.Builder
	for _, m := range manifests {
		writeDocument(&manifest, m.Name, m.Content)
	}
	out.Manifest, out.Hooks = manifest.String(), hooks
	out.Enabled, err = changesIn(c, shared.Chart.ListsDependencies)
	return out, err
}

const notesFile = "NOTES.txt"

func writeDocument(out *strings.Builder, source, content string) {
	out.WriteString("---\n" + sourceComment + source + "\n" + content + "\n")
}
