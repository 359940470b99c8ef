package release

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// postRenderer adapts a function to Helm.
type postRenderer func(manifest string) (string, error)

func (p postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	manifest, err := p(rendered.String())
	return bytes.NewBufferString(manifest), err
}

// shape turns Helm's output into the manifest to store. It needs no cluster.
func (d *Desired) shape(chart Chart, manifest string) (string, []item, error) {
	if chart.PostRender != nil && len(manifest) <= MaxManifest {
		output, err := chart.PostRender([]byte(manifest))
		if err != nil {
			return "", nil, fault.Permanent("%w", d.Secrets.Error(err))
		}
		manifest = string(output)
	}
	if len(manifest) > MaxManifest {
		return "", nil, fault.Permanent("the chart renders to %d bytes, and the limit is %d MiB", len(manifest), MaxManifest>>20)
	}
	items, err := parseManifest(manifest)
	if err != nil || !d.ForceNamespace && !d.AnnotateCRDs && len(d.ObjectLabels)+len(d.ObjectAnnotations) == 0 {
		return manifest, items, err
	}
	for _, i := range items {
		i.mark(d.ObjectLabels, d.ObjectAnnotations)
		if d.AnnotateCRDs && i.kind() == kindCRD && !AsksToBeKept(i.Unstructured) {
			i.mark(nil, map[string]string{annotationPolicy: "keep", annotationAddedPolicy: "true"})
		}
		if d.ForceNamespace {
			i.SetNamespace(d.Namespace)
		}
	}
	manifest, err = formatManifest(items)
	return manifest, items, err
}

// loadChart returns the chart for Helm, with its values checked, and the definitions in its crds directories.
func (d *Desired) loadChart(ctx context.Context) (Chart, []item, error) {
	chart, err := d.Load(ctx)
	if err != nil {
		return chart, nil, &loadError{err}
	}
	if chart.Metadata.Type == "library" {
		return chart, nil, fault.Permanent("%s is a library chart, which cannot be installed", chart.Name())
	}
	if err := action.CheckDependencies(chart.Chart, chart.Metadata.Dependencies); err != nil {
		return chart, nil, fault.Permanent("the chart lacks dependencies: %w", err)
	}
	if len(d.ChartAnnotations) > 0 {
		annotations := map[string]string{}
		maps.Copy(annotations, chart.Metadata.Annotations)
		maps.Copy(annotations, d.ChartAnnotations)
		chart.Metadata.Annotations = annotations
	}
	validate := !d.SkipSchemaValidation && hasSchema(chart.Chart)
	if !validate && len(chart.CRDObjects()) == 0 {
		return chart, nil, nil
	}

	given := d.helmValues()
	enabled, err := d.loadEnabled(ctx, given)
	if err != nil {
		return chart, nil, err
	}
	if validate {
		if err := validateValues(enabled.Chart, given); err != nil {
			return chart, nil, err
		}
	}
	var crds []item
	for _, file := range enabled.CRDObjects() {
		items, err := parseManifest(string(file.File.Data))
		if err != nil {
			return chart, nil, fault.Permanent("%s: %w", file.Filename, err)
		}
		crds = append(crds, items...)
	}
	return chart, crds, nil
}

// loadEnabled returns the chart as Helm renders and records it: with the subcharts that the values
// enable, and their defaults among its own. That changes the chart, so Helm must get another copy.
func (d *Desired) loadEnabled(ctx context.Context, given map[string]any) (Chart, error) {
	chart, err := d.Load(ctx)
	if err != nil {
		return chart, &loadError{err}
	}
	if err := chartutil.ProcessDependenciesWithMerge(chart.Chart, given); err != nil {
		return chart, fault.Permanent("%w", err)
	}
	return chart, nil
}

// loadError is a chart that could not be had. Whatever the cause, the source may mend it, so it is never permanent.
type loadError struct{ cause error }

func (e *loadError) Error() string { return e.cause.Error() }

// declined is a permanent error of a chart that is well formed, and cannot be rendered for this release.
type declined struct{ error }

func (e declined) Unwrap() error { return e.error }

// IsDeclined reports whether a template failed, or made an object that a forced namespace does not allow.
func IsDeclined(err error) bool { return errors.As(err, new(declined)) }

// renderFailure sorts what Helm says when it cannot render. Helm has no types for these errors.
func renderFailure(err error) error {
	failure := fault.Permanent("%w", err)
	if text := err.Error(); strings.Contains(text, "YAML parse error") || strings.Contains(text, "chart requires kubeVersion") {
		return failure
	}
	return declined{failure}
}

// Rendering is what a release would consist of.
type Rendering struct {
	// Objects are those of the manifest, in the order that they are applied. One that names no namespace has none here.
	Objects []*unstructured.Unstructured
	// Hooks and CRDs are the chart's hooks, and the definitions in its crds directories.
	Hooks, CRDs  []*unstructured.Unstructured
	ChartVersion string
}

// Render renders a release as Ensure would install it, but without a cluster: lookup
// finds nothing, and the capabilities are Helm's defaults, with kubeVersion if given.
func Render(ctx context.Context, d Desired, kubeVersion string) (rendering Rendering, err error) {
	defer func() { err = d.Secrets.Error(err) }()
	chart, crds, err := d.loadChart(ctx)
	if err != nil {
		return rendering, err
	}
	install := action.NewInstall(&action.Configuration{Log: discard})
	install.ClientOnly, install.DryRun, install.SkipSchemaValidation = true, true, true
	install.ReleaseName, install.Namespace = d.Name, d.Namespace
	if kubeVersion == "" {
		// Helm's own default, unless its build stamps another, is one that most charts refuse.
		kubeVersion = DefaultKubeVersion
	}
	if install.KubeVersion, err = chartutil.ParseKubeVersion(kubeVersion); err != nil {
		return rendering, fault.Permanent("%q is not a Kubernetes version", kubeVersion)
	}
	var items []item
	var shapeErr error
	install.PostRenderer = postRenderer(func(manifest string) (string, error) {
		manifest, items, shapeErr = d.shape(chart, manifest)
		return manifest, shapeErr
	})
	rendered, err := install.RunWithContext(ctx, chart.Chart, d.helmValues())
	if err != nil {
		return rendering, firstError(shapeErr, renderFailure(err))
	}
	rendering = Rendering{Objects: objectsOf(items), CRDs: objectsOf(crds), ChartVersion: chart.Metadata.Version}
	for _, hook := range rendered.Hooks {
		items, err := parseManifest(hook.Manifest)
		if err != nil {
			return rendering, err
		}
		rendering.Hooks = append(rendering.Hooks, objectsOf(items)...)
	}
	return rendering, nil
}

// DefaultKubeVersion is the version that Render assumes: that of the Kubernetes libraries.
const DefaultKubeVersion = "v1.37.0"

func objectsOf(items []item) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(items))
	for n, i := range items {
		objects[n] = i.Unstructured
	}
	return objects
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// discard is Helm's log. Its lines quote errors that may hold values, and those errors are returned anyway.
func discard(string, ...any) {}
