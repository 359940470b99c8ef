package preview

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/kinds"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Rendering is a release's objects, with whatever came from a Secret hidden.
type Rendering struct {
	// Chart is the release's, with the version that a constraint came to.
	Chart        string
	ChartVersion string
	// Objects are the CRDs, the manifest and the hooks, in that order.
	Objects []manifest.Object
	// Unknown says where the real objects can differ.
	Unknown []string
}

// Render renders a release.
func (p *Previewer) Render(r *Release) (*Rendering, error) {
	if err := r.desired.CRDs.Check(); err != nil {
		return nil, err
	}
	secret := values.SecretPart(r.Layers)
	d := r.desired
	// Errors are compared as they are, and masked after that.
	d.Secrets = nil
	var loaded *chart.Chart
	d.Load = func(ctx context.Context) (release.Chart, error) {
		c, err := r.desired.Load(ctx)
		loaded = c.Chart
		return c, err
	}
	rendering, err := p.render(d)
	if err != nil && loaded == nil {
		return nil, err
	}
	if err != nil {
		return nil, p.failure(err, r, d, loaded)
	}
	if rendering.Chart = r.Chart; r.unversioned != "" {
		rendering.Chart = r.unversioned + " " + rendering.ChartVersion
	}
	rendering.Unknown = append(slices.Clip(r.Unknown), p.blindSpots(loaded, r.desired.Values)...)
	if len(secret) > 0 {
		// A decoy that the chart refuses matches nothing, and so hides everything.
		sameTruth, otherTruth := manifest.Decoys(secret)
		same, _ := p.renderDecoy(d, sameTruth)
		other, _ := p.renderDecoy(d, otherTruth)
		manifest.Hide(rendering.Objects, same, other)
	}
	if d.ForceNamespace {
		if err := rendering.confine(); err != nil {
			return nil, err
		}
	}
	return rendering, nil
}

// confine refuses what the server refuses while namespace is set.
func (r *Rendering) confine() error {
	var suspect string
	for _, object := range r.Objects {
		switch ref := object.Ref(); {
		case object.Hook || object.FromCRDs && ref.Kind == "CustomResourceDefinition" || !manifest.ClusterScoped(ref.Kind):
		case object.BuiltIn():
			return fmt.Errorf("%s %s is cluster-scoped, and a forced namespace allows no such object: use defaultNamespace instead", ref.Kind, ref.Name)
		default:
			suspect = ref.Kind
		}
	}
	if suspect != "" {
		r.Unknown = append(r.Unknown, fmt.Sprintf("a %s seems to be cluster-scoped, which fails the deployment while namespace is set; use defaultNamespace", suspect))
	}
	return nil
}

func (p *Previewer) renderDecoy(d release.Desired, decoy values.Tree) ([]manifest.Object, error) {
	d.Values, d.SkipSchemaValidation = values.Merge(d.Values, decoy), true
	rendering, err := p.render(d)
	if err != nil {
		return nil, err
	}
	return rendering.Objects, nil
}

// LooksUp reports whether a release's chart calls lookup, and so may read its copies.
func (p *Previewer) LooksUp(r *Release) bool {
	loaded, err := r.desired.Load(p.View.Context())
	return err == nil && uses(loaded.Chart, r.desired.Values, callsLookup)
}

func (p *Previewer) render(d release.Desired) (*Rendering, error) {
	rendered, err := release.Render(p.View.Context(), d, p.KubeVersion)
	if err != nil {
		return nil, err
	}
	if d.CRDs == release.SkipCRDs {
		rendered.CRDs = nil
	}
	out := &Rendering{ChartVersion: rendered.ChartVersion}
	for n, object := range slices.Concat(rendered.CRDs, rendered.Objects, rendered.Hooks) {
		fromCRDs := n < len(rendered.CRDs)
		if fromCRDs && d.ForceNamespace && !manifest.ClusterScoped(object.GetKind()) {
			object.SetNamespace(d.Namespace)
		}
		shown := manifest.New(object.Object, d.Namespace)
		shown.FromCRDs, shown.CreateOnly = fromCRDs, fromCRDs && d.CRDs == release.CreateCRDs
		out.Objects = append(out.Objects, shown)
	}
	return out, nil
}

const lookupNote = "the chart calls lookup, which finds nothing here and reads the target cluster there"

var (
	callsLookup       = regexp.MustCompile(`\{\{[^}]*\blookup\s`)
	readsCapabilities = regexp.MustCompile(`\.Capabilities\b`)
	readsRevision     = regexp.MustCompile(`\.Release\.(Revision|IsUpgrade|IsInstall)\b`)
)

// uses also searches the values, which charts pass through tpl.
func uses(c *chart.Chart, given values.Tree, pattern *regexp.Regexp) bool {
	inValues, _ := json.Marshal(given)
	return pattern.Match(inValues) || slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return pattern.Match(file.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), func(below *chart.Chart) bool { return uses(below, nil, pattern) })
}

// blindSpots names what a chart asks of the cluster that it is installed on.
func (p *Previewer) blindSpots(c *chart.Chart, given values.Tree) (notes []string) {
	for _, spot := range []struct {
		pattern *regexp.Regexp
		note    string
	}{
		{callsLookup, lookupNote},
		{readsCapabilities, "the chart reads .Capabilities: here Kubernetes " + p.KubeVersion + " with its built-in APIs only; see --kube-version"},
		{readsRevision, "the chart reads the release's revision: here that of a first install"},
	} {
		if uses(c, given, spot.pattern) {
			notes = append(notes, spot.note)
		}
	}
	return notes
}

// Defaults returns the chart's own values, with those of its subcharts.
func (p *Previewer) Defaults(r *Release) (values.Tree, error) {
	loaded, err := r.desired.Load(p.View.Context())
	if err != nil {
		return nil, err
	}
	defaults, err := chartutil.CoalesceValues(loaded.Chart, nil)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(defaults)
	if err != nil {
		return nil, err
	}
	return values.Parse("the chart's values", data)
}

// Object returns a copy as it arrives downstream: the source's content and type,
// and nothing of its metadata.
func (c Copy) Object() manifest.Object {
	tree := values.Tree{}
	if c.Source != nil {
		// Both kinds of source convert.
		tree, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(c.Source)
	}
	return Stub(c.Ref, tree)
}

// Stub gives tree the identity of a core object.
func Stub(ref kinds.Ref, tree values.Tree) manifest.Object {
	tree["apiVersion"], tree["kind"] = "v1", ref.Kind
	tree["metadata"] = values.Tree{"name": ref.Name, "namespace": ref.Namespace}
	return manifest.New(tree, ref.Namespace)
}
