package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
)

// deploymentInputs are what a BundleDeployment's release is made from, besides the deployment.
type deploymentInputs struct {
	layers []values.Layer
	// files is nil for a chart that is downloaded.
	files func(context.Context) ([]fleet.BundleResource, error)
	// unknown lists the inputs that could not be read.
	unknown []string
}

// releaseOf returns the release that a deployer makes of bd. Two things differ from a stored deployment, so that
// what runs can be compared with what would: HelmChartOptions are the Bundle's,
// and the ID of files is their digest alone.
func (p *Previewer) releaseOf(bd *fleet.BundleDeployment, in deploymentInputs) (*Release, error) {
	options, bundleNamespace := bd.Spec.Options, bd.Labels[fleet.LabelBundleNamespace]
	r := &Release{DeleteNamespace: options.DeleteNamespace && !options.KeepResources}
	// With a bad value the release is deployed all the same, and restarts nothing.
	restarts, _ := restart.Enabled(bd.Annotations)
	for _, c := range listedCopies(bd) {
		if c.annotated = restarts; !slices.ContainsFunc(r.Copies, func(have Copy) bool { return have.Ref == c.Ref }) {
			r.Copies = append(r.Copies, p.ReadCopy(c))
		}
	}
	valuesFrom, unknown, err := readValuesFrom(options, r.Copies)
	if err != nil {
		return nil, err
	}
	digests := desired.DigestsOf(bd.Spec.DeploymentID)
	r.desired, err = deployer.ReleaseFor(bd, deployer.ReleaseInputs{
		Values:     values.Flatten(in.layers),
		ValuesFrom: valuesFrom,
		Files:      in.files,
		Download: func(ctx context.Context, ref chartref.Ref) (*chart.Chart, error) {
			download := cmp.Or(bd.Spec.HelmChartOptions, &fleet.BundleHelmOptions{})
			return p.download(ctx, bundleNamespace, *download, ref, digests)
		},
	})
	if err != nil {
		return nil, err
	}
	// The marks of ownership are on every object and never change, so they are not shown.
	r.desired.ObjectLabels, r.desired.ObjectAnnotations = nil, nil
	r.Name, r.Namespace, r.tracked = r.desired.Name, r.desired.Namespace, r.desired.Values
	r.Layers, r.Unknown = slices.Concat(in.layers, valuesFrom), slices.Concat(in.unknown, unknown)
	for _, c := range r.Copies {
		if c.Unread != nil {
			r.Unknown = append(r.Unknown, fmt.Sprintf("%s could not be read: %v", c.SourceRef(), c.Unread))
		}
	}
	r.Rules = manifest.Rules{
		Keep:       options.KeepResources,
		DeleteCRDs: options.DeleteCRDResources,
		Namespace:  r.Namespace,
		Recreate:   r.desired.Force || r.desired.Recreate,
	}

	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	helm.Values, options.Helm = nil, &helm
	options.Patches, _ = patch.Hide(options.Patches)
	if in.files == nil {
		// Chart describes it, without any login that a URL holds.
		r.Chart = chartref.Ref{Repo: helm.Repo, Chart: helm.Chart, Version: helm.Version}.String()
		if digests.Archive != "" {
			r.Chart += fmt.Sprintf(" (signed, sha256 %.12s)", digests.Archive)
		}
		helm.Repo, helm.Chart, helm.Version = "", "", ""
	} else {
		r.Chart, r.files = "the Bundle's files", bundleFiles{bd: bd, read: in.files}
		helm.Repo, helm.Chart = redact.URL(helm.Repo), redact.URL(helm.Chart)
	}
	r.Settings, err = json.Marshal(options)
	return r, err
}

// readValuesFrom can read only what is copied from the management cluster. The other references are in unknown.
func readValuesFrom(options fleet.BundleDeploymentOptions, copies []Copy) (layers []values.Layer, unknown []string, err error) {
	sources, err := deployer.ValuesSources(options)
	if err != nil {
		return nil, nil, err
	}
	for _, from := range sources {
		i := slices.IndexFunc(copies, func(c Copy) bool { return c.Kind == from.Kind && c.Name == from.Name })
		if i < 0 || copies[i].Source == nil {
			unknown = append(unknown,
				fmt.Sprintf("valuesFrom reads %s (key %s) on the downstream cluster; its values are left out here",
					from, from.Key))
			continue
		}
		layer, err := from.Layer(copies[i].Source)
		if err != nil {
			return nil, nil, err
		}
		layers = append(layers, layer)
	}
	return layers, unknown, nil
}
