package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	helmaction "helm.sh/helm/v3/pkg/action"
	helmchart "helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	helm "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// rendered is a revision before it is written.
type rendered struct {
	// chart is as Helm records it.
	chart           *helmchart.Chart
	manifest, notes string
	items           []item
	hooks           []*helm.Hook
	// unmatched describes the patches that matched nothing.
	unmatched []string
}

// renderOnCluster renders a revision with the cluster's capabilities and lookups.
func renderOnCluster(op *operation, chart Chart, revision int, upgrade bool) (rendered, error) {
	return op.desired.render(op.ctx, chart, op.resolver.capabilities(), op.lookups, revision, upgrade)
}

// renderLike renders the chart as the revision that a record holds.
func renderLike(op *operation, like *record, chart Chart) (rendered, error) {
	revision, upgrade := 1, like.Version > 1 && (like.Stamp == nil || !like.Stamp.Fresh)
	if upgrade {
		revision = like.Version
	}
	made, err := renderOnCluster(op, chart, revision, upgrade)
	if err != nil {
		return made, err
	}
	return made, op.resolver.resolve(made.items, op.desired.Namespace)
}

// render makes a revision of a chart. With nil for cluster, lookup finds nothing.
func (d *Desired) render(
	ctx context.Context, chart Chart, capabilities *chartutil.Capabilities, cluster *lookups, revision int, upgrade bool,
) (rendered, error) {
	shared, given := d.split(chart.Chart)
	var get isolate.Get
	if cluster != nil {
		get, cluster.failure = cluster.get, ""
	} else {
		cluster = &lookups{}
	}
	out, err := rendering.Call(ctx, shared, renderInput{
		Given: given, Capabilities: capabilities, EnableDNS: d.EnableDNS, Lookup: get != nil,
		Release: chartutil.ReleaseOptions{
			Name: d.Name, Namespace: d.Namespace, Revision: revision, IsInstall: !upgrade, IsUpgrade: upgrade,
		},
	}, get)
	if err != nil {
		return rendered{}, err
	}
	secret := func() bool { return len(cluster.secrets) > 0 || d.hasSecretValues() || d.hasSecretFiles(chart.Chart) }
	if out.Failure != "" {
		if secret() {
			out.Failure = redact.Rendering(out.Failure, chart.Chart, d.plainValues())
		}
		return rendered{}, slices.Concat(d.Secrets, cluster.secrets).Error(out.failure(secret(), cluster.failure))
	}
	r := rendered{chart: out.Enabled.apply(chart.Chart), manifest: out.Manifest, notes: out.Notes, hooks: out.Hooks}
	if chart.PostRender != nil {
		if r.manifest, r.hooks, err = postRender(chart, r.manifest, r.hooks, secret); err != nil {
			return rendered{}, d.Secrets.Error(err)
		}
	}
	if len(d.Patches) > 0 {
		if err := d.applyPatches(ctx, &r, secret()); err != nil {
			return rendered{}, slices.Concat(d.Secrets, cluster.secrets).OwnError(err)
		}
	}
	r.manifest, r.items, err = d.shape(r.manifest)
	return r, err
}

// failure is the error of a chart that did not render. lookupFailure is set if that may be the cluster's fault.
func (out renderOutput) failure(secret bool, lookupFailure string) error {
	message := out.Failure
	switch {
	case lookupFailure != "" && secret:
		return fmt.Errorf("%s; %s", message, lookupFailure)
	case lookupFailure != "":
		return errors.New(message)
	case out.Declined:
		return declined{fault.Permanent("%s", message)}
	}
	return fault.Permanent("%s", message)
}

// shape turns Helm's output into the manifest to store. It needs no cluster.
func (d *Desired) shape(manifest string) (string, []item, error) {
	if err := checkManifestSize(len(manifest)); err != nil {
		return "", nil, err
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

func checkManifestSize(size int) error {
	if size > maxManifest {
		return fault.Permanent("the chart renders to %d bytes, and the limit is %d MiB", size, maxManifest>>20)
	}
	return nil
}

// Rendering is what a release would consist of.
type Rendering struct {
	// Objects are those of the manifest, in the order that they are applied. One that names no namespace has none here.
	Objects []*unstructured.Unstructured
	// Hooks and CRDs are the chart's hooks, and the CRDs in its crds directories.
	Hooks, CRDs  []*unstructured.Unstructured
	ChartVersion string
	// UnmatchedPatches has a sentence for each patch that matches nothing.
	UnmatchedPatches []string
	// Tests counts the hooks that are tests.
	Tests int
}

// Render renders a release as Ensure would install it, but without a cluster: lookup
// finds nothing, and the capabilities are Helm's defaults, with kubeVersion if given.
func Render(ctx context.Context, d Desired, kubeVersion string) (rendering Rendering, err error) {
	defer func() { err = d.Secrets.OwnError(err) }()
	chart, crds, err := d.loadChart(ctx)
	if err != nil {
		return rendering, err
	}
	if err := chartutil.ValidateReleaseName(d.Name); err != nil {
		return rendering, fault.Permanent("release name %q: %w", d.Name, err)
	}
	// Helm's own default, unless its build stamps another, is one that most charts refuse.
	version, err := chartutil.ParseKubeVersion(cmp.Or(kubeVersion, DefaultKubeVersion))
	if err != nil {
		return rendering, fault.Permanent("%q is not a Kubernetes version", kubeVersion)
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	r, err := d.render(ctx, chart, capabilities, nil, 1, false)
	if err != nil {
		return rendering, err
	}
	rendering = Rendering{Objects: objectsOf(r.items), CRDs: objectsOf(crds), ChartVersion: chart.Metadata.Version}
	rendering.UnmatchedPatches = r.unmatched
	for _, hook := range r.hooks {
		items, err := parseManifest(hook.Manifest)
		if err != nil {
			return rendering, err
		}
		rendering.Hooks = append(rendering.Hooks, objectsOf(items)...)
		if isTest(hook) {
			rendering.Tests++
		}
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

// loadChart returns the chart, with its values checked, and the objects in its crds directories.
func (d *Desired) loadChart(ctx context.Context) (Chart, []item, error) {
	chart, err := d.Load(ctx)
	if err != nil {
		return chart, nil, &loadError{err}
	}
	if chart.Metadata.Type == "library" {
		return chart, nil, fault.Permanent("%s is a library chart, which cannot be installed", chart.Name())
	}
	if err := d.checkDependencies(ctx, chart.Chart); err != nil {
		return chart, nil, err
	}
	if len(d.ChartAnnotations) > 0 {
		d.annotated(chart.Chart)
	}
	validate := !d.SkipSchemaValidation && hasSchema(chart.Chart)
	if !validate && len(chart.CRDObjects()) == 0 {
		return chart, nil, nil
	}

	shared, given := d.split(chart.Chart)
	objects, err := checking.Call(ctx, shared, checkInput{Given: given, Validate: validate}, nil)
	var crds []item
	for _, object := range objects {
		crds = append(crds, newItem(object.Content, object.Source))
	}
	return chart, crds, err
}

// annotated returns a chart with the annotations that its record is to have.
func (d *Desired) annotated(c *helmchart.Chart) *helmchart.Chart {
	c.Metadata.Annotations = labels.Merge(c.Metadata.Annotations, d.ChartAnnotations)
	return c
}

// checkDependencies refuses a chart that lacks a subchart, unless the values disable that one.
func (d *Desired) checkDependencies(ctx context.Context, c *helmchart.Chart) error {
	if helmaction.CheckDependencies(c, c.Metadata.Dependencies) == nil {
		return nil
	}
	enabled, err := d.enable(ctx, c)
	if err != nil {
		return err
	}
	if err := helmaction.CheckDependencies(enabled, enabled.Metadata.Dependencies); err != nil {
		return fault.Permanent("the chart lacks dependencies: %w", err)
	}
	return nil
}

// enable returns a chart as Helm records it: with the defaults of the subcharts that the values
// enable among its own. Of those subcharts it has only the names.
func (d *Desired) enable(ctx context.Context, c *helmchart.Chart) (*helmchart.Chart, error) {
	shared, given := d.split(c)
	changes, err := enabling.Call(ctx, shared, given, nil)
	return changes.apply(c), err
}
