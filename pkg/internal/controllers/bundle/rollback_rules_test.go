package bundle

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestOnlyARulesFailureCountsForAnyKind(t *testing.T) {
	for _, c := range []struct {
		summary fleet.ObjectSummary
		want    bool
	}{
		{fleet.ObjectSummary{Error: true, ByRule: true}, true},
		{fleet.ObjectSummary{Transitioning: true, ByRule: true}, false},
		{fleet.ObjectSummary{Error: true}, false},
	} {
		bd := &fleet.BundleDeployment{}
		bd.Status.NonReadyStatus = []fleet.NonReadyStatus{{ResourceKey: fleet.ResourceKey{Kind: "Kafka"}, Summary: c.summary}}
		if got := hasFailedWorkload(bd); got != c.want {
			t.Errorf("%+v: got %t", c.summary, got)
		}
	}
}
