package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// ConfigOf returns the Config that applies to a HelmChart, or nil.
func ConfigOf(view *live.View, chart *helmv1.HelmChart) (*helmv1.HelmChartConfig, error) {
	config, err := live.Get[helmv1.HelmChartConfig](view, chart.Namespace, chart.Name)
	if config != nil && config.DeletionTimestamp != nil {
		config = nil
	}
	return config, err
}

// HelmChartInputs reads a HelmChart's Config, and what the two refer to.
// With an error, the result holds what was read before it, and an empty HelmChart if the Config was not.
func (p *Previewer) HelmChartInputs(chart *helmv1.HelmChart) (helmchart.Inputs, error) {
	config, err := ConfigOf(p.View, chart)
	if err != nil {
		return helmchart.Inputs{Chart: &helmv1.HelmChart{}}, err
	}
	var cluster helmchart.Cluster
	if !p.View.Offline() {
		// The connection has been made with the CA, so it can be read.
		cluster, _ = helmchart.ClusterOf(p.View.Client.Config)
	}
	return helmchart.Read(p.View.Reader(), cluster, chart, config)
}

// HelmChart returns the release that a HelmChart and its Config ask for.
func (p *Previewer) HelmChart(chart *helmv1.HelmChart) (*Release, error) {
	return p.helmChart(chart, "")
}

// RunningHelmChart is HelmChart at the version that is deployed.
func (p *Previewer) RunningHelmChart(chart *helmv1.HelmChart) (*Release, error) {
	return p.Before().helmChart(chart, chart.Status.Version)
}

func (p *Previewer) helmChart(chart *helmv1.HelmChart, version string) (*Release, error) {
	in, err := p.HelmChartInputs(chart)
	if err != nil {
		return nil, err
	}
	r := &Release{}
	if p.View.Offline() {
		r.Unknown = leaveOutMissing(&in)
	}
	var signatures signatureNote
	in.Verification, signatures = readableKeys(p.View, in.Verification)
	r.Signature, r.Unknown = signatures.checked, append(r.Unknown, signatures.unknown...)
	in.LiteralSet = version != "" && runsLiteralSet(p.Base, in)
	declared, err := helmchart.ReleaseFor(in)
	if err != nil {
		return nil, err
	}
	from, options := declared.Source, declared.Options
	r.Rules = manifest.Rules{Namespace: declared.Ref.Namespace, Recreate: options.Recreate}
	if version != "" && !from.Ref.Pinned() && from.Ref.Admits(version) {
		from.Ref.Version = version
	}
	r.Name, r.Namespace = declared.Ref.Name, declared.Ref.Namespace
	r.Layers, r.tracked = declared.Values.Layers, declared.Values.Tracked
	r.Chart, r.resolved = from.Ref.String(), from.Ref.Version
	if from.Content != nil {
		r.Chart = "chartContent"
	} else if !from.Ref.Pinned() {
		r.unversioned = source.Ref{Repo: from.Ref.Repo, Chart: from.Ref.Chart}.String()
	}
	r.desired = declared.Desired(p.charts)
	r.desired.Load = func(ctx context.Context) (release.Chart, error) {
		loaded, err := from.Load(ctx, p.charts)
		return release.Chart{Chart: loaded}, err
	}
	patches, _ := patch.Hide(declared.Patches)
	var helm helmv1.HelmOptions
	if options.Test {
		helm.Test = &options.Test
	}
	r.Settings, err = json.Marshal(helmv1.HelmChartSpec{
		TargetNamespace: r.Namespace, Timeout: options.Timeout.String(), FailurePolicy: options.FailurePolicy,
		CreateNamespace: options.CreateNamespace, TakeOwnership: options.TakeOwnership,
		Patches: patches, Readiness: options.Readiness, Helm: helm,
	})
	return r, err
}

// leaveOutMissing drops the references to what only a cluster could give.
func leaveOutMissing(in *helmchart.Inputs) (unknown []string) {
	missing := func(name string) bool { return in.Secrets[name] == nil }
	prune := func(sources *helmv1.ValuesSources) {
		sources.ValuesSecrets = slices.DeleteFunc(sources.ValuesSecrets, func(spec helmv1.SecretSpec) bool {
			if missing(spec.Name) && len(spec.Keys) > 0 {
				unknown = append(unknown, fmt.Sprintf(
					"valuesSecrets names Secret %s, which is not among the files; its values are left out here", spec.Name))
			}
			return missing(spec.Name)
		})
	}
	in.Chart, in.Config = in.Chart.DeepCopy(), in.Config.DeepCopy()
	spec := &in.Chart.Spec
	prune(&spec.ValuesSources)
	if in.Config != nil {
		prune(&in.Config.Spec.ValuesSources)
	}
	for _, login := range []**corev1.LocalObjectReference{&spec.AuthSecret, &spec.DockerRegistrySecret} {
		if *login != nil && missing((*login).Name) {
			*login = nil
		}
	}
	if in.CAConfigMap == nil {
		spec.RepoCAConfigMap = nil
	}
	return unknown
}

// Ignored says why the server leaves a HelmChart alone, and is empty if it does not.
func Ignored(chart *helmv1.HelmChart) string {
	if helmchart.IsUnmanaged(chart) {
		return "it is annotated as unmanaged"
	}
	if helmchart.IsEmpty(chart) {
		return "it has neither chart nor chartContent"
	}
	return ""
}

// OtherManager returns who has claimed a HelmChart, unless that is the server, whose
// controller name may be empty for the default.
func OtherManager(chart *helmv1.HelmChart, name string) string {
	return helmchart.OtherManager(chart, cmp.Or(name, controller.DefaultName))
}
