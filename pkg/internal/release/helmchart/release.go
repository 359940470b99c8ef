package helmchart

import (
	"cmp"
	"context"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/source"
)

var failurePolicies = map[helmv1.FailurePolicy]release.FailurePolicy{
	helmv1.FailurePolicyReinstall: release.Reinstall,
	helmv1.FailurePolicyRetry:     release.Retry,
	helmv1.FailurePolicyAbort:     release.Abort,
}

// Release is what a HelmChart and its Config declare.
type Release struct {
	Ref release.Ref
	// ValuesSecret shows the inline values to people and scripts. Helm does not read it.
	ValuesSecret *corev1.Secret
	Options      Options
	Values       Values
	Source       Source
	// Patches are the HelmChart's, and then its Config's.
	Patches []fleet.Patch
}

// ReleaseFor builds the values Secret and the release. The Secret is set even with an error,
// unless it is the cause, since it has to follow the inline values of a HelmChart that cannot be deployed.
func ReleaseFor(in Inputs) (r Release, err error) {
	r.Ref = ReleaseRef(in.Chart)
	if r.ValuesSecret, err = in.valuesSecret(); err != nil {
		return r, err
	}
	if r.Options, err = in.Options(); err != nil {
		return r, err
	}
	r.Patches = slices.Concat(in.Chart.Spec.Patches, in.configSpec().Patches)
	if err := target.FirstRefusal(target.CheckPatchesAndRules("", r.Patches, r.Options.Readiness)); err != nil {
		return r, err
	}
	if r.Values, err = in.Values(); err != nil {
		return r, err
	}
	r.Source, err = in.Source()
	return r, err
}

// Desired returns the release as the engine takes it. The result serves one call of the engine.
func (r Release) Desired(charts *source.Charts) release.Desired {
	secrets := patch.SecretValues(r.Patches)
	for _, layer := range r.Values.Layers {
		if layer.Secret {
			secrets = append(secrets, redact.FromTree(layer.Values)...)
		}
	}

	declared := &loader{charts: charts, source: r.Source}
	return release.Desired{
		Ref:         r.Ref,
		Inputs:      release.Inputs{ChartID: r.Source.ID, Values: r.Values.Final, Patches: r.Patches},
		TypedValues: true,
		Tracked:     r.Values.Tracked,
		Options:     r.Options.Options,
		Load:        declared.load,
		Adopt:       declared.adopt,
		LoadDeployed: func(ctx context.Context, deployed *chart.Metadata) (release.Chart, error) {
			return (&loader{charts: charts, source: r.Source, running: deployed}).load(ctx)
		},
		Secrets:    secrets,
		MaxHistory: maxHistory,
		Removal:    release.Removal{Wait: true},
	}
}

// loader fetches the chart once, so that each copy that the engine asks for is of one version.
type loader struct {
	charts *source.Charts
	source Source
	// running is the chart of a release that is being taken over or verified.
	running *chart.Metadata
	loaded  release.Chart
}

// adopt takes any release of the right name, as helm-controller does.
func (l *loader) adopt(existing release.Unmanaged) release.Adoption {
	l.running = existing.Chart
	return release.AdoptAlways
}

func (l *loader) load(ctx context.Context) (_ release.Chart, err error) {
	running := l.running
	if l.loaded.Chart == nil && running != nil && l.source.Content == nil && l.source.Ref.Admits(running.Version) {
		// A change of controller is no reason to move to a newer version.
		same := l.source
		same.Ref.Version = running.Version
		if chart, err := same.Load(ctx, l.charts); err == nil && chart.Name() == running.Name {
			l.loaded.Chart = chart
		}
	}
	if l.loaded.Chart == nil {
		if l.loaded.Chart, err = l.source.Load(ctx, l.charts); err != nil {
			return release.Chart{}, err
		}
	}
	return release.Chart{Chart: source.Copy(l.loaded.Chart)}, nil
}

// These are helm-controller's names, so that charts can move between it and Drover in both directions.
const (
	AnnotationManagedBy = "helmcharts.cattle.io/managed-by"
	annotationUnmanaged = "helmcharts.helm.cattle.io/unmanaged"
)

// IsUnmanaged reports whether a HelmChart is annotated so that even its deletion does nothing.
func IsUnmanaged(chart *helmv1.HelmChart) bool {
	_, unmanaged := chart.Annotations[annotationUnmanaged]
	return unmanaged
}

// OtherManager returns the controller that has claimed a HelmChart, or "" if none but the named one has.
func OtherManager(chart *helmv1.HelmChart, controllerName string) string {
	if manager := chart.Annotations[AnnotationManagedBy]; manager != controllerName {
		return manager
	}
	return ""
}

// IsEmpty reports whether a HelmChart names no chart at all.
func IsEmpty(chart *helmv1.HelmChart) bool {
	return chart.Spec.Chart == "" && chart.Spec.ChartContent == ""
}

// SupportedVersion reports whether the chart's helmVersion is one that Drover serves.
func SupportedVersion(chart *helmv1.HelmChart) bool {
	return chart.Spec.HelmVersion == "" || chart.Spec.HelmVersion == "v3"
}

// Driver is where the records of the chart's release are kept: secret or configmap.
func Driver(chart *helmv1.HelmChart) string { return cmp.Or(chart.Spec.Driver, "secret") }

// Namespace is where the chart's release goes.
func Namespace(chart *helmv1.HelmChart) string {
	return cmp.Or(chart.Spec.TargetNamespace, chart.Namespace)
}

// CheckMissingNamespace is for a chart whose target namespace was not found. It returns an error unless that is no obstacle.
func CheckMissingNamespace(chart *helmv1.HelmChart) error {
	if name := Namespace(chart); name != chart.Namespace && !chart.Spec.CreateNamespace {
		return fault.Waiting("targetNamespace %q does not exist: create it, or set createNamespace", name)
	}
	return nil
}

func ReleaseRef(chart *helmv1.HelmChart) release.Ref {
	ref := release.Ref{Namespace: Namespace(chart), Name: chart.Name}
	if release.Driver(Driver(chart)) == release.ConfigMaps {
		ref.Driver = release.ConfigMaps
	}
	return ref
}
