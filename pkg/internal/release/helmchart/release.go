package helmchart

import (
	"context"

	"helm.sh/helm/v3/pkg/chart"
	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/redact"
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
	if r.Values, err = in.Values(); err != nil {
		return r, err
	}
	r.Source, err = in.Source()
	return r, err
}

// Desired returns the release as the engine takes it. The result serves one call of the engine.
func (r Release) Desired(charts *source.Charts) release.Desired {
	var secrets redact.Values
	for _, layer := range r.Values.Layers {
		if layer.Secret {
			secrets = append(secrets, redact.FromTree(layer.Values)...)
		}
	}

	declared := &loader{charts: charts, source: r.Source}
	return release.Desired{
		Ref:         r.Ref,
		Inputs:      release.Inputs{ChartID: r.Source.ID, Values: r.Values.Final},
		TypedValues: true,
		Tracked:     r.Values.Tracked,
		Options: release.Options{
			Timeout:       r.Options.Timeout,
			TakeOwnership: r.Options.TakeOwnership,
			OnFailure:     failurePolicies[r.Options.FailurePolicy],
			Recreate:      r.Options.Recreate,
			CRDs:          r.Options.CRDs,
		},
		Load:  declared.load,
		Adopt: declared.adopt,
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
