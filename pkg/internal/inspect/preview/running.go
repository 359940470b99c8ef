package preview

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/inspect/kinds"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Running returns the release that was last given to a cluster, or nil if none was.
func (p *Previewer) Running(bd *fleet.BundleDeployment) (*Release, error) {
	if bd == nil || bd.Spec.DeploymentID == "" {
		return nil, nil
	}
	before := p.Before()
	d := deployed{
		namespace: bd.Labels[fleet.LabelBundleNamespace], bundle: bd.Labels[fleet.LabelBundleName], deployment: bd.Name, meta: bd.ObjectMeta, inbox: bd.Namespace,
		options: bd.Spec.Options, content: desired.ContentOf(bd.Spec.DeploymentID),
	}
	bundle, err := live.Get[fleet.Bundle](p.Base, d.namespace, d.bundle)
	if err != nil {
		return nil, err
	}
	if bd.Spec.HelmChartOptions != nil {
		d.content, d.download = "", &fleet.BundleHelmOptions{}
		if bundle != nil && bundle.Spec.HelmOpOptions != nil {
			d.download = bundle.Spec.HelmOpOptions
		}
	}
	layer, err := before.runningValues(bd)
	if err != nil {
		return nil, err
	}
	d.layers = []values.Layer{layer}
	if d.download == nil {
		options, helm := bd.Spec.Options, *cmp.Or(bd.Spec.Options.Helm, &fleet.HelmOptions{})
		if helm.Values, err = values.ToJSON(layer.Values); err != nil {
			return nil, err
		}
		options.Helm = &helm
		// Files that cannot be read keep the Content's name, and fail only if they have to be rendered.
		files := p.runningFiles(bd, options)
		d.content = cmp.Or(files.digest, d.content)
		if desired.FromFirstRelease(bd.Spec.DeploymentID) {
			files.resources = bundledir.InFirstFormat(files.resources)
		}
		d.resources = func() ([]fleet.BundleResource, error) { return files.resources, files.err }
	}
	return before.fleetRelease(d)
}

// Held returns the copies that a deployment has downstream.
func Held(bd *fleet.BundleDeployment) (refs []kinds.Ref) {
	for _, held := range bd.Status.Copies {
		refs = append(refs, kinds.Ref{Kind: held.Kind, Namespace: held.Namespace, Name: held.Name})
	}
	if bd.Status.ObservedGeneration != 0 {
		return refs
	}
	// Fleet's agents, and a deployer that has not reported yet, leave only the spec to go by.
	for _, entry := range bd.Spec.Options.DownstreamResources {
		if kind, known := kinds.Named(entry.Kind); known {
			refs = append(refs, kinds.Ref{Kind: kind.Kind, Namespace: bd.Spec.Options.ReleaseNamespace(), Name: entry.Name})
		}
	}
	return refs
}

// runningValues reads a deployment's values, which are secret unless its Bundle had them inline.
func (p *Previewer) runningValues(bd *fleet.BundleDeployment) (layer values.Layer, err error) {
	layer.Name = "the deployment's values"
	if bd.Spec.ValuesHash == "" {
		layer.Values, err = values.FromJSON(cmp.Or(bd.Spec.Options.Helm, &fleet.HelmOptions{}).Values)
		return layer, err
	}
	name, byFleet := naming.ValuesSecret(bd.Name), !strings.HasPrefix(bd.Spec.ValuesHash, "v1:")
	if byFleet {
		name = bd.Name
	}
	// Equal digests stand for equal values, so one reading serves every cluster that shares them.
	secret, known := p.stored[bd.Spec.ValuesHash]
	if !known {
		if secret, err = live.Get[corev1.Secret](p.View, bd.Namespace, name); secret == nil {
			return layer, cmp.Or(err, fmt.Errorf("the Secret %s/%s with its values is gone", bd.Namespace, name))
		}
		p.stored[bd.Spec.ValuesHash] = secret
	}
	layer.Secret = len(secret.Data[fleet.KeySalt]) > 0 || byFleet && bd.Spec.HelmChartOptions == nil
	layer.Values, err = values.Parse(layer.Name, secret.Data[fleet.KeyValues])
	return layer, err
}
