package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// HelmChartConfig returns the Config that applies to a HelmChart, or nil.
func (p *Previewer) HelmChartConfig(chart *helmv1.HelmChart) (*helmv1.HelmChartConfig, error) {
	config, err := p.View.Reader().HelmChartConfig(chart.Namespace, chart.Name)
	if config != nil && config.DeletionTimestamp != nil {
		config = nil
	}
	return config, err
}

// Inputs reads a HelmChart's Config, and what the two refer to.
// With an error, the result holds what was read before it, and an empty HelmChart if the Config was not.
func (p *Previewer) Inputs(chart *helmv1.HelmChart) (helmchart.Inputs, error) {
	config, err := p.HelmChartConfig(chart)
	if err != nil {
		return helmchart.Inputs{Chart: &helmv1.HelmChart{}}, err
	}
	var cluster helmchart.Cluster
	if !p.offline() {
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
	in, err := p.Inputs(chart)
	if err != nil {
		return nil, err
	}
	r := &Release{}
	if p.offline() {
		r.Unknown = leaveOutMissing(&in)
	}
	in.LiteralSet = version != "" && p.runsLiteralSet(in)
	declared, err := helmchart.ReleaseFor(in)
	if err != nil {
		return nil, err
	}
	from, options := declared.Source, declared.Options
	r.Rules.Recreate = options.Recreate
	if version != "" && !from.Ref.Pinned() && from.Ref.Admits(version) {
		from.Ref.Version = version
	}
	r.Name, r.Namespace, r.Layers, r.tracked = declared.Ref.Name, declared.Ref.Namespace, declared.Values.Layers, declared.Values.Tracked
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
	r.Settings, err = json.Marshal(helmv1.HelmChartSpec{
		TargetNamespace: r.Namespace, Timeout: options.Timeout.String(), FailurePolicy: options.FailurePolicy,
		CreateNamespace: options.CreateNamespace, TakeOwnership: options.TakeOwnership,
	})
	return r, err
}

// leaveOutMissing drops the references to what only a cluster could give.
func leaveOutMissing(in *helmchart.Inputs) (unknown []string) {
	missing := func(name string) bool { return in.Secrets[name] == nil }
	prune := func(sources *helmv1.ValuesSources) {
		sources.ValuesSecrets = slices.DeleteFunc(sources.ValuesSecrets, func(spec helmv1.SecretSpec) bool {
			if missing(spec.Name) && len(spec.Keys) > 0 {
				unknown = append(unknown, fmt.Sprintf("valuesSecrets names Secret %s, which is not among the files; its values are left out here", spec.Name))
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
	if Unmanaged(chart) {
		return "it is annotated as unmanaged"
	}
	if helmchart.IsEmpty(chart) {
		return "it has neither chart nor chartContent"
	}
	return ""
}

// Unmanaged reports whether a HelmChart is annotated so that even its deletion does nothing.
func Unmanaged(chart *helmv1.HelmChart) bool {
	return helmchart.IsUnmanaged(chart)
}

// OtherManager returns who has claimed a HelmChart, unless that is the server, whose
// controller name may be empty for the default.
func OtherManager(chart *helmv1.HelmChart, name string) string {
	return helmchart.OtherManager(chart, cmp.Or(name, controller.DefaultName))
}

// LacksNamespace returns the server's error for a targetNamespace that nothing creates.
func (p *Previewer) LacksNamespace(chart *helmv1.HelmChart) error {
	missing := helmchart.CheckMissingNamespace(chart)
	if missing == nil {
		return nil
	}
	// A user who may not read namespaces is not told that it is missing.
	if namespace, err := p.View.Reader().Namespace(helmchart.Namespace(chart)); namespace == nil && err == nil {
		return missing
	}
	return nil
}

// HeldOff says why the server holds off from a HelmChart, and is empty if it does not.
func HeldOff(chart *helmv1.HelmChart) string {
	for _, condition := range chart.Status.Conditions {
		if condition.Type == controller.ConditionHeld && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	return ""
}

// record returns the data of Helm's record of a stored HelmChart's deployed revision.
func (p *Previewer) record(chart *helmv1.HelmChart) (data []byte, err error) {
	namespace, name := helmchart.Namespace(chart), fmt.Sprintf("sh.helm.release.v1.%s.v%d", chart.Name, chart.Status.Revision)
	if helmchart.Driver(chart) == "configmap" {
		var record *corev1.ConfigMap
		if record, err = live.Get[corev1.ConfigMap](p.Base, namespace, name); record != nil {
			data = []byte(record.Data["release"])
		}
	} else {
		var record *corev1.Secret
		if record, err = live.Get[corev1.Secret](p.Base, namespace, name); record != nil {
			data = record.Data["release"]
		}
	}
	if data == nil {
		return nil, cmp.Or(err, fmt.Errorf("no record of its deployed revision was found in namespace %s", namespace))
	}
	return data, nil
}

// runsLiteralSet reports whether the deployed revision still has the $$ of set, which its next upgrade reads as $.
func (p *Previewer) runsLiteralSet(in helmchart.Inputs) bool {
	if !helmchart.SetHasEscapes(in.Chart) {
		return false
	}
	in.LiteralSet = true
	given, err := in.Values()
	data, _ := p.record(in.Chart) // One that cannot be read holds no values.
	return err == nil && release.RecordedWith(data, given.Final)
}

// Recorded returns the objects of a stored HelmChart's deployed revision, from Helm's record.
func (p *Previewer) Recorded(chart *helmv1.HelmChart) ([]manifest.Object, error) {
	config, err := p.Before().HelmChartConfig(chart)
	if err != nil {
		return nil, err
	}
	data, err := p.record(chart)
	if err != nil {
		return nil, err
	}
	namespace := helmchart.Namespace(chart)
	recorded, err := release.Recorded(data)
	if _, newer := errors.AsType[*fault.FormatError](err); newer {
		return nil, fmt.Errorf("the record of revision %d in namespace %s cannot be read: %w", chart.Status.Revision, namespace, err)
	}
	if err != nil {
		// The cause can quote the manifest.
		return nil, fmt.Errorf("the record of revision %d in namespace %s is damaged", chart.Status.Revision, namespace)
	}
	objects := make([]manifest.Object, len(recorded))
	for i, object := range recorded {
		objects[i] = manifest.New(object.Object, namespace)
	}
	if len(chart.Spec.ValuesSecrets) > 0 || config != nil && len(config.Spec.ValuesSecrets) > 0 {
		// Without a decoy, nothing tells which names were made from a Secret.
		manifest.Hide(objects, nil, nil)
	}
	return objects, nil
}
