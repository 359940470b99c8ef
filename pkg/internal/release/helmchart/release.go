package helmchart

import (
	"context"

	"helm.sh/helm/v3/pkg/chart"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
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

// ReleaseRef names the chart's release.
func ReleaseRef(chart *helmv1.HelmChart) release.Ref {
	ref := release.Ref{Namespace: Namespace(chart), Name: chart.Name}
	if release.Driver(Driver(chart)) == release.ConfigMaps {
		ref.Driver = release.ConfigMaps
	}
	return ref
}

// Release is the release that the inputs declare, for one call of the engine.
func (in Inputs) Release(charts *source.Charts) (release.Desired, error) {
	options, err := in.Options()
	if err != nil {
		return release.Desired{}, err
	}
	given, err := in.Values()
	if err != nil {
		return release.Desired{}, err
	}
	from, err := in.Source()
	if err != nil {
		return release.Desired{}, err
	}
	var secrets redact.Values
	for _, layer := range given.Layers {
		if layer.Secret {
			secrets = append(secrets, redact.FromTree(layer.Values)...)
		}
	}

	loader := newLoader(charts, from, nil)
	return release.Desired{
		Ref:         ReleaseRef(in.Chart),
		Inputs:      release.Inputs{ChartID: from.ID, Values: given.Final},
		TypedValues: true,
		Tracked:     given.Tracked,
		Options: release.Options{
			Timeout: options.Timeout, TakeOwnership: options.TakeOwnership, OnFailure: failurePolicies[options.FailurePolicy],
			Recreate: in.Chart.Annotations[fleet.AnnotationRecreate] == "true",
			CRDs:     release.CRDPolicyOf(in.Chart.Annotations),
		},
		Load:  loader.load,
		Adopt: loader.adopt,
		LoadDeployed: func(ctx context.Context, deployed *chart.Metadata) (release.Chart, error) {
			return newLoader(charts, from, deployed).load(ctx)
		},
		Secrets:    secrets,
		MaxHistory: MaxHistory,
		Removal:    release.Removal{Wait: true},
	}, nil
}

// loader fetches the chart once, so that each copy that the engine asks for is of one version.
type loader struct {
	charts *source.Charts
	source Source
	// running is the chart of a release that is being taken over or verified.
	running *chart.Metadata
	loaded  release.Chart
}

func newLoader(charts *source.Charts, from Source, running *chart.Metadata) *loader {
	return &loader{charts: charts, source: from, running: running}
}

// adopt takes any release of the right name, as helm-controller does.
func (l *loader) adopt(existing release.Unmanaged) release.Adoption {
	l.running = existing.Chart
	return release.AdoptAlways
}

func (l *loader) load(ctx context.Context) (_ release.Chart, err error) {
	if running := l.running; l.loaded.Chart == nil && running != nil && l.source.Content == nil && l.source.Ref.Admits(running.Version) {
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
