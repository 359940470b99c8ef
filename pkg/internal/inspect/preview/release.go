package preview

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/drover-io/drover/pkg/internal/base/naming"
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

// Reveal stops hiding the values that next sets to the same, and not from a Secret.
func (r *Release) Reveal(next *Release) {
	// The values of a HelmOp are not secret, except for random ones that have the seed of Drover's first release.
	if r == nil || next == nil || !r.Layers[0].Secret && !slices.ContainsFunc(next.Layers, target.IsRandom) {
		return
	}
	open := values.Flatten(slices.DeleteFunc(slices.Clone(next.Layers), func(layer values.Layer) bool { return layer.Secret }))
	stored := r.Layers[0].Values
	r.Layers = slices.Concat([]values.Layer{{Values: stored}, {Values: values.Changes(open, stored), Secret: true}}, r.Layers[1:])
}

// ChartID is equal for releases of the same chart.
func (r *Release) ChartID() string { return r.desired.ChartID }
