package helmop

import (
	"testing"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestKeepReachesOnlyTheTargetThatAsks(t *testing.T) {
	b := &fleet.Bundle{Spec: fleet.BundleSpec{Targets: []fleet.BundleTarget{
		{Name: "edge", ClusterMatcher: fleet.ClusterMatcher{ClusterName: "one"}},
		{Name: "edge", ClusterMatcher: fleet.ClusterMatcher{ClusterName: "two"}},
	}}}
	declared := b.Spec.DeepCopy()
	declared.Targets[1].KeepResources = true
	if !addKeep(b, declared) || b.Spec.Targets[0].KeepResources || !b.Spec.Targets[1].KeepResources {
		t.Errorf("got %+v", b.Spec.Targets)
	}
}
