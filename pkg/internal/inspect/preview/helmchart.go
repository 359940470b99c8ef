package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	controller "github.com/drover-io/drover/pkg/internal/controllers/helmchart"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// Inputs returns a HelmChart with its Config, and the means to read what they name.
func (p *Previewer) Inputs(chart *helmv1.HelmChart) (helmchart.Inputs, error) {
	config, err := live.Get[helmv1.HelmChartConfig](p.View, chart.Namespace, chart.Name)
	if config != nil && config.DeletionTimestamp != nil {
		config = nil
	}
	in := helmchart.Inputs{
		Chart: chart, Config: config,
		Secret: func(name string) (*corev1.Secret, error) {
			return live.Get[corev1.Secret](p.View, chart.Namespace, name)
		},
		ConfigMap: func(name string) (*corev1.ConfigMap, error) {
			return live.Get[corev1.ConfigMap](p.View, chart.Namespace, name)
		},
	}
	if !p.offline() {
		connection := p.View.Client.Config
		in.APIServer, in.ClusterCA = helmchart.APIServer(connection.Host), connection.CAData
		if len(in.ClusterCA) == 0 && connection.CAFile != "" {
			// The connection has been made with it, so it can be read.
			in.ClusterCA, _ = os.ReadFile(connection.CAFile)
		}
	}
	return in, err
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
	r := &Release{Rules: manifest.Rules{Recreate: chart.Annotations[fleet.AnnotationRecreate] == "true"}}
	if p.offline() {
		r.Unknown = leaveOutMissing(&in)
	}
	in.LiteralSet = version != "" && p.runsLiteralSet(in)
	options, err := in.Options()
	if err != nil {
		return nil, err
	}
	given, err := in.Values()
	if err != nil {
		return nil, err
	}
	from, err := in.Source()
	if err != nil {
		return nil, err
	}
	if version != "" && !from.Ref.Pinned() && from.Ref.Admits(version) {
		from.Ref.Version = version
	}
	r.Name, r.Namespace, r.Layers, r.tracked = options.Name, options.Namespace, given.Layers, given.Tracked
	r.Chart, r.resolved = from.Ref.String(), from.Ref.Version
	if from.Content != nil {
		r.Chart = "chartContent"
	} else if !from.Ref.Pinned() {
		r.unversioned = source.Ref{Repo: from.Ref.Repo, Chart: from.Ref.Chart}.String()
	}
	if r.desired, err = in.Release(p.charts); err != nil {
		return nil, err
	}
	r.desired.Load = func(ctx context.Context) (release.Chart, error) {
		loaded, err := from.Load(ctx, p.charts)
		return release.Chart{Chart: loaded}, err
	}
	r.Settings, err = json.Marshal(helmv1.HelmChartSpec{
		TargetNamespace: options.Namespace, Timeout: options.Timeout.String(), FailurePolicy: options.FailurePolicy,
		CreateNamespace: options.CreateNamespace, TakeOwnership: options.TakeOwnership,
	})
	return r, err
}

// leaveOutMissing drops the references to what only a cluster could give.
func leaveOutMissing(in *helmchart.Inputs) (unknown []string) {
	missing := func(name string) bool {
		secret, _ := in.Secret(name)
		return secret == nil
	}
	prune := func(sources *helmv1.ValuesSources) {
		sources.ValuesSecrets = slices.DeleteFunc(sources.ValuesSecrets, func(spec helmv1.SecretSpec) bool {
			if missing(spec.Name) {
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
	if spec.RepoCAConfigMap != nil {
		if configMap, _ := in.ConfigMap(spec.RepoCAConfigMap.Name); configMap == nil {
			spec.RepoCAConfigMap = nil
		}
	}
	return unknown
}

// Ignored says why the server leaves a HelmChart alone, and is empty if it does not.
func Ignored(chart *helmv1.HelmChart) string {
	if Unmanaged(chart) {
		return "it is annotated as unmanaged"
	}
	if chart.Spec.Chart == "" && chart.Spec.ChartContent == "" {
		return "it has neither chart nor chartContent"
	}
	return ""
}

// Unmanaged reports whether a HelmChart is annotated so that even its deletion does nothing.
func Unmanaged(chart *helmv1.HelmChart) bool {
	_, unmanaged := chart.Annotations["helmcharts.helm.cattle.io/unmanaged"]
	return unmanaged
}

// OtherManager returns who has claimed a HelmChart, unless that is the server, whose
// controller name may be empty for the default.
func OtherManager(chart *helmv1.HelmChart, name string) string {
	if owner := chart.Annotations[controller.AnnotationManagedBy]; owner != cmp.Or(name, controller.DefaultName) {
		return owner
	}
	return ""
}

// LacksNamespace returns the server's error for a targetNamespace that nothing creates.
func (p *Previewer) LacksNamespace(chart *helmv1.HelmChart) error {
	name := helmchart.Namespace(chart)
	if name == chart.Namespace || chart.Spec.CreateNamespace {
		return nil
	}
	// A user who may not read namespaces is not told that it is missing.
	if namespace, err := live.Get[corev1.Namespace](p.View, "", name); namespace == nil && err == nil {
		return fmt.Errorf("targetNamespace %q does not exist: create it, or set createNamespace", name)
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
	in, err := p.Before().Inputs(chart)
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
	if len(chart.Spec.ValuesSecrets) > 0 || in.Config != nil && len(in.Config.Spec.ValuesSecrets) > 0 {
		// Without a decoy, nothing tells which names were made from a Secret.
		manifest.Hide(objects, nil, nil)
	}
	return objects, nil
}
