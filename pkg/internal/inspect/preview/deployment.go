package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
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
// what runs can be compared with what would: HelmChartOptions are the Bundle's, and the ID is a digest of the files alone.
func (p *Previewer) releaseOf(bd *fleet.BundleDeployment, in deploymentInputs) (*Release, error) {
	options, bundleNamespace := bd.Spec.Options, bd.Labels[fleet.LabelBundleNamespace]
	r := &Release{DeleteNamespace: options.DeleteNamespace && !options.KeepResources}
	for _, entry := range options.DownstreamResources {
		ref := live.Ref{Kind: entry.Kind, Namespace: options.ReleaseNamespace(), Name: entry.Name}
		c := p.ReadCopy(Copy{Ref: ref, From: bundleNamespace, clusterNamespace: bd.Namespace})
		if !slices.ContainsFunc(r.Copies, func(have Copy) bool { return have.Ref == c.Ref }) {
			r.Copies = append(r.Copies, c)
		}
	}
	valuesFrom, unknown, err := readValuesFrom(options, r.Copies)
	if err != nil {
		return nil, err
	}
	r.desired, err = deployer.ReleaseFor(bd, deployer.ReleaseInputs{
		Values:     values.Flatten(in.layers),
		ValuesFrom: valuesFrom,
		Files:      in.files,
		Download: func(ctx context.Context, ref chartref.Ref) (*chart.Chart, error) {
			return p.download(ctx, bundleNamespace, *cmp.Or(bd.Spec.HelmChartOptions, &fleet.BundleHelmOptions{}), ref)
		},
	})
	if err != nil {
		return nil, err
	}
	// The marks of ownership are on every object and never change, so they are not shown.
	r.desired.ObjectLabels, r.desired.ObjectAnnotations = nil, nil
	r.Name, r.Namespace, r.tracked = r.desired.Name, r.desired.Namespace, r.desired.Values
	r.Layers, r.Unknown = slices.Concat(in.layers, valuesFrom), slices.Concat(in.unknown, unknown)
	r.Rules = manifest.Rules{
		Keep:       options.KeepResources,
		DeleteCRDs: options.DeleteCRDResources,
		Recreate:   r.desired.Force || r.desired.Recreate,
	}

	helm := *cmp.Or(options.Helm, &fleet.HelmOptions{})
	helm.Values, options.Helm = nil, &helm
	if in.files == nil {
		// Chart describes it, without any login that a URL holds.
		r.Chart = chartref.Ref{Repo: helm.Repo, Chart: helm.Chart, Version: helm.Version}.String()
		helm.Repo, helm.Chart, helm.Version = "", "", ""
	} else {
		r.Chart, r.files = "the Bundle's files", bundleFiles{bd: bd, read: in.files}
		helm.Repo, helm.Chart = redact.URLs(helm.Repo), redact.URLs(helm.Chart)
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
				fmt.Sprintf("valuesFrom reads %s (key %s) on the downstream cluster; its values are left out here", from, from.Key))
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

// Copy is one entry of downstreamResources.
type Copy struct {
	// Ref is the copy's, downstream.
	live.Ref
	// From is the source's namespace.
	From string
	// Source has the copy's content. After an error it is what the server has staged
	// for the cluster and goes on with, or nil.
	Source metav1.Object
	Err    error

	clusterNamespace string
}

// ReadCopy returns c with its source as this Previewer sees it. Its Err is that of desired.ReadCopySource.
func (p *Previewer) ReadCopy(c Copy) Copy {
	var copyable bool
	c.Source, c.Err = desired.ReadCopySource(p.View.Reader(), c.Kind, c.From, c.Name)
	if c.Kind, copyable = desired.CopyKind(c.Kind); !copyable {
		return c
	}
	if fault.IsWaiting(c.Err) && p.View.Offline() {
		c.Err = fault.Waiting("%s %q is not among the files", c.Kind, c.Name)
	}
	if fault.IsWaiting(c.Err) || fault.IsPermanent(c.Err) {
		// One that cannot be read counts as not staged, and Err already says that something is wrong.
		kind, _ := live.KindNamed(c.Kind)
		staged, _ := p.Base.Object(kind, c.clusterNamespace, naming.StagedCopy(c.Kind, c.From, c.Name))
		if staged, found := staged.(applyset.Object); found {
			c.Source = desired.DeliveredCopy(staged, c.From, c.Name)
		}
	}
	return c
}

// Object returns a copy as it arrives downstream: the source's content and type,
// and nothing of its metadata.
func (c Copy) Object() manifest.Object {
	tree := values.Tree{}
	if c.Source != nil {
		// Both kinds of source convert.
		tree, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(c.Source)
	}
	tree["apiVersion"], tree["kind"] = "v1", c.Kind
	tree["metadata"] = values.Tree{"name": c.Name, "namespace": c.Namespace}
	return manifest.New(tree, c.Namespace)
}

// DeliveredCopies returns the copies that a deployment has downstream.
func DeliveredCopies(bd *fleet.BundleDeployment) (refs []live.Ref) {
	for _, held := range bd.Status.Copies {
		refs = append(refs, live.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name})
	}
	if bd.Status.ObservedGeneration != 0 {
		return refs
	}
	// Fleet's agents, and a deployer that has not reported yet, leave only the spec to go by.
	for _, entry := range bd.Spec.Options.DownstreamResources {
		if kind, known := live.KindNamed(entry.Kind); known {
			refs = append(refs, live.Ref{Kind: kind.Kind, Namespace: bd.Spec.Options.ReleaseNamespace(), Name: entry.Name})
		}
	}
	return refs
}
