package desired

import (
	"maps"
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

func TestFleetsPinsCountForTheirOwnPlace(t *testing.T) {
	const repo = "https://charts.example.com"
	spec := func(top string, targets ...string) *fleet.BundleSpec {
		s := &fleet.BundleSpec{}
		s.Helm = &fleet.HelmOptions{Repo: repo, Chart: "app", Version: top}
		for _, version := range targets {
			s.Targets = append(s.Targets, fleet.BundleTarget{BundleDeploymentOptions: fleet.BundleDeploymentOptions{Helm: &fleet.HelmOptions{Version: version}}})
		}
		return s
	}
	key := func(version string) string {
		return PinKey(target.ChartUse{Repo: repo, Chart: "app", Version: version})
	}
	got := fleetPins(spec("1.0.0", ">=1", "1.5.0", ""), spec("1.x", ">=1", "^1", "", "<9"), "").Versions
	if want := map[string]Pin{key("1.x"): {Version: "1.0.0"}, key("^1"): {Version: "1.5.0"}}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
