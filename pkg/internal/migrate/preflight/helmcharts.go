package preflight

import (
	"fmt"
	"slices"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/manifest"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// compareHelmChart compares a HelmChart that Drover would take over with Helm's record of its release.
func (s *surveyor) compareHelmChart(chart *helmv1.HelmChart) {
	changes, unknown, err := s.helmChartChanges(chart)
	if err != nil {
		unknown = []string{fmt.Sprintf("its objects cannot be compared: %v", err)}
	}
	if len(changes) > 0 || err != nil {
		s.report.Changes = append(s.report.Changes, ReleaseChanges{
			Ref: live.RefOf(chart), Release: helmchart.Namespace(chart) + "/" + chart.Name, Objects: objectChanges(changes), Unknown: unknown,
		})
	}
}

func (s *surveyor) helmChartChanges(chart *helmv1.HelmChart) (changes []manifest.Change, unknown []string, err error) {
	if chart, err = preview.AsDeployed(s.View, chart); err != nil {
		return nil, nil, err
	}
	declared, err := s.RunningHelmChart(chart)
	if err != nil {
		return nil, nil, err
	}
	var recorded []manifest.Object
	if chart.Status.Revision > 0 {
		if adopted, err := preview.IsAdopted(s.View, chart, declared); adopted || err != nil {
			return nil, nil, err
		}
		if recorded, err = preview.Recorded(s.View, chart); err != nil {
			return nil, nil, err
		}
	}
	wanted, err := declared.Render(s.View.Context(), "")
	if err != nil {
		return nil, nil, err
	}
	// A record does not list what the crds directories hold.
	objects := slices.DeleteFunc(slices.Clone(wanted.Objects), func(object manifest.Object) bool { return object.FromCRDs && chart.Status.Revision > 0 })
	return manifest.Compare(recorded, objects, declared.Rules), wanted.Unknown, nil
}
