package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Release is one cluster's release, before it is rendered.
type Release struct {
	Name, Namespace string
	// Chart describes the chart and its version.
	Chart string
	// Signature says whose signature the chart or the commit needs, if it needs one.
	Signature string
	// Settings are the options, without values or credentials, as JSON.
	Settings []byte
	Layers   []values.Layer
	Copies   []Copy
	Rules    manifest.Rules
	// DeleteNamespace says that a removal takes the namespace along.
	DeleteNamespace bool
	// Unknown lists the inputs that only the downstream cluster has.
	Unknown []string

	desired release.Desired
	files   bundleFiles
	// tracked changes when the server upgrades for the values.
	tracked values.Tree
	// resolved is the version to load, where the chart's ID holds only a constraint.
	resolved string
	// unversioned names a chart whose version is known only once it is loaded.
	unversioned string
}

// Key is equal for releases that render alike.
func (r *Release) Key() string {
	if r == nil {
		return ""
	}
	inputs, _ := json.Marshal(r.desired.Inputs)
	secret, _ := json.Marshal(values.SecretPart(r.Layers))
	skipSchema := strconv.FormatBool(r.desired.SkipSchemaValidation)
	return naming.Hash(r.Namespace, r.Name, r.resolved, string(inputs), string(secret), skipSchema)
}

// Revision is equal for releases between which Helm does not run.
func (r *Release) Revision() string {
	if r == nil {
		return ""
	}
	inputs := r.desired.Inputs
	inputs.Values = r.tracked
	data, _ := json.Marshal(inputs)
	return naming.Hash(r.Namespace, r.Name, string(data))
}

// Reveal stops hiding the values that one of the others, which may be nil, sets to the same, and not from a Secret.
func (r *Release) Reveal(others ...*Release) {
	others = slices.DeleteFunc(others, func(other *Release) bool { return other == nil })
	hasRandom := func(other *Release) bool { return slices.ContainsFunc(other.Layers, target.IsRandom) }
	// The values of a HelmOp are not secret, except for random ones that have the seed of Drover's first release.
	if r == nil || len(others) == 0 || !r.Layers[0].Secret && !slices.ContainsFunc(others, hasRandom) {
		return
	}
	stored, secret := r.Layers[0].Values, r.Layers[0].Values
	for _, other := range others {
		open := slices.DeleteFunc(slices.Clone(other.Layers), func(layer values.Layer) bool { return layer.Secret })
		secret = values.Changes(values.Flatten(open), secret)
	}
	r.Layers = slices.Concat([]values.Layer{{Values: stored}, {Values: secret, Secret: true}}, r.Layers[1:])
}

// ChartID is equal for releases of the same chart.
func (r *Release) ChartID() string { return r.desired.ChartID }

// Rendering is a release's objects, with whatever came from a Secret hidden.
type Rendering struct {
	// Chart is the release's, with the version that a constraint came to.
	Chart        string
	ChartVersion string
	// Objects are the CRDs, the manifest and the hooks, in that order.
	Objects []manifest.Object
	// Unknown says where the real objects can differ.
	Unknown []string
	// Notes say what its patches, rules of readiness and tests come to.
	Notes []string
}

// Render renders the release for a cluster of that Kubernetes version.
func (r *Release) Render(ctx context.Context, kubeVersion string) (*Rendering, error) {
	if err := r.desired.CRDs.Check(); err != nil {
		return nil, err
	}
	secret, decrypted := values.SecretPart(r.Layers), r.files.decrypted(ctx)
	d := r.desired
	// Errors are compared as they are, and masked after that.
	d.Secrets = nil
	var loaded *chart.Chart
	d.Load = func(ctx context.Context) (release.Chart, error) {
		c, err := r.desired.Load(ctx)
		loaded = c.Chart
		return c, err
	}
	rendering, err := render(ctx, d, kubeVersion)
	if err != nil && loaded == nil {
		return nil, r.files.hideIn(ctx, err)
	}
	if err != nil {
		return nil, r.describeFailure(ctx, err, d, kubeVersion, loaded)
	}
	if rendering.Chart = r.Chart; r.unversioned != "" {
		rendering.Chart = r.unversioned + " " + rendering.ChartVersion
	}
	rendering.Unknown = append(slices.Clip(r.Unknown), clusterDependencies(loaded, r.desired.Values, kubeVersion)...)
	if len(secret) > 0 || decrypted.HasFiles() {
		withDecoys := func(flip bool) []manifest.Object {
			decoy := func(value any) any { return manifest.Decoy(value, flip) }
			d := r.files.replacing(d, decrypted, decoy)
			d.Values, d.SkipSchemaValidation = values.Merge(d.Values, decoy(secret).(values.Tree)), true
			other, err := render(ctx, d, kubeVersion)
			if err != nil {
				// A decoy that the chart refuses matches nothing, and so hides everything.
				return nil
			}
			return other.Objects
		}
		manifest.Hide(rendering.Objects, withDecoys(false), withDecoys(true))
	}
	if d.ForceNamespace {
		if err := rendering.checkNamespaced(); err != nil {
			return nil, err
		}
	}
	return rendering, nil
}

// checkNamespaced refuses what the server refuses while namespace is set.
func (r *Rendering) checkNamespaced() error {
	var suspect string
	for _, object := range r.Objects {
		switch ref := object.Ref(); {
		case object.Hook || object.FromCRDs && ref.Kind == "CustomResourceDefinition" || !manifest.ClusterScoped(ref.Kind):
		case object.BuiltIn():
			return fmt.Errorf("%s %s is cluster-scoped, and a forced namespace allows no such object: "+
				"use defaultNamespace instead", ref.Kind, ref.Name)
		default:
			suspect = ref.Kind
		}
	}
	if suspect != "" {
		r.Unknown = append(r.Unknown, fmt.Sprintf("a %s seems to be cluster-scoped, "+
			"which fails the deployment while namespace is set; use defaultNamespace", suspect))
	}
	return nil
}

// CallsLookup reports whether the release's chart calls lookup, and so may read its copies.
func (r *Release) CallsLookup(ctx context.Context) bool {
	loaded, err := r.desired.Load(ctx)
	return err == nil && uses(loaded.Chart, r.desired.Values, callsLookup)
}

func render(ctx context.Context, d release.Desired, kubeVersion string) (*Rendering, error) {
	rendered, err := release.Render(ctx, d, kubeVersion)
	if err != nil {
		return nil, err
	}
	if d.CRDs == release.SkipCRDs {
		rendered.CRDs = nil
	}
	out := &Rendering{ChartVersion: rendered.ChartVersion, Notes: notesOn(d, rendered)}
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
	return pattern.Match(inValues) ||
		slices.ContainsFunc(c.Templates, func(file *chart.File) bool { return pattern.Match(file.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), func(below *chart.Chart) bool { return uses(below, nil, pattern) })
}

// clusterDependencies names what a chart asks of the cluster that it is installed on.
func clusterDependencies(c *chart.Chart, given values.Tree, kubeVersion string) (notes []string) {
	if uses(c, given, callsLookup) {
		notes = append(notes, lookupNote)
	}
	if uses(c, given, readsCapabilities) {
		notes = append(notes, "the chart reads .Capabilities: here Kubernetes "+kubeVersion+
			" with its built-in APIs only; see --kube-version")
	}
	if uses(c, given, readsRevision) {
		notes = append(notes, "the chart reads the release's revision: here that of a first install")
	}
	return notes
}

// Defaults returns the chart's own values, with those of its subcharts. Any that were encrypted are hidden.
func (r *Release) Defaults(ctx context.Context) (values.Tree, error) {
	hidden := r.files.replacing(r.desired, r.files.decrypted(ctx), func(any) any { return manifest.Hidden })
	loaded, err := hidden.Load(ctx)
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

// UncertainError is a failure to render that the target cluster may not have, since
// inputs that only it has were left out.
type UncertainError struct {
	Cause   error
	Unknown []string
}

func (e *UncertainError) Error() string {
	return e.Cause.Error() + "\nIt may render on the cluster: " + strings.Join(e.Unknown, "; ")
}

// describeFailure returns what may be said of a chart that was loaded and did not render.
func (r *Release) describeFailure(
	ctx context.Context, err error, d release.Desired, kubeVersion string, loaded *chart.Chart,
) error {
	// Helm has no type for a template that does not parse, which no input mends.
	malformed := strings.HasPrefix(err.Error(), "parse error ")
	if isolate.IsStopped(err) {
		return err
	}
	decrypted := r.files.decrypted(ctx)
	d.Secrets = slices.Concat(redact.FromTree(values.SecretPart(r.Layers)), patch.SecretValues(d.Patches),
		decrypted.Secrets(nil), r.files.secretValues(ctx))
	if d.Decrypted = decrypted.HasFiles(); d.Decrypted || len(d.Secrets) > 0 {
		// Told of the secret values, the engine words the failure as it does for a condition.
		if _, err = render(ctx, d, kubeVersion); err == nil {
			err = errors.New("the chart does not always render: " + redact.Withheld)
		}
		err = errors.New(strings.ReplaceAll(err.Error(), redact.Mask, manifest.Hidden))
	}
	unknown := slices.Clip(r.Unknown)
	if uses(loaded, d.Values, callsLookup) {
		unknown = append(unknown, lookupNote)
	}
	if malformed || len(unknown) == 0 {
		return err
	}
	return &UncertainError{Cause: err, Unknown: unknown}
}
