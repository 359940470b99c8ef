package overview

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestAReadyHelmOpShowsAVersionThatRuns(t *testing.T) {
	for want, running := range map[string][]string{"1": {"2", "1"}, "2,3": {"3", "2"}} {
		item, b := Item{Ref: live.Ref{Kind: "HelmOp", Name: "web"}, Ready: true, Version: "1"}, &fleet.Bundle{}
		for _, version := range running {
			var group fleet.RunningGroup
			group.Version = version
			b.Status.Running = append(b.Status.Running, group)
		}
		item.addRunning([]*fleet.Bundle{b}, nil)
		if item.Version != want {
			t.Errorf("with %v running it shows %q, want %q", running, item.Version, want)
		}
	}
}
