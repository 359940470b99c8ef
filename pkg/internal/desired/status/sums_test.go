package status

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func randomDeployment(random *rand.Rand, key types.NamespacedName) *fleet.BundleDeployment {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	object := func() fleet.ResourceKey { return fleet.ResourceKey{Kind: "Service", Name: pick("a", "b", "c")} }
	bd := &fleet.BundleDeployment{Spec: fleet.BundleDeploymentSpec{DeploymentID: "1",
		StagedDeploymentID: pick("1", "1", "2")}}
	bd.Namespace, bd.Name = key.Namespace, key.Name
	bd.Labels = map[string]string{fleet.LabelCluster: key.Namespace, fleet.LabelBundleName: key.Name}
	s := &bd.Status
	s.AppliedDeploymentID, s.Ready, s.NonModified = pick("1", "1", "1", "0"), true, true
	s.IncompleteState, s.ResourceCounts = random.IntN(8) == 0,
		fleet.ResourceCounts{DesiredReady: 2, Ready: random.IntN(3)}
	s.Resources = []fleet.BundleDeploymentResource{{ResourceKey: object()}, {ResourceKey: object()}}
	if random.IntN(3) == 0 {
		summary := fleet.ObjectSummary{Error: random.IntN(2) == 0, Message: []string{key.String()}}
		s.Ready, s.NonReadyStatus = false, []fleet.NonReadyStatus{{ResourceKey: object(), Summary: summary}}
	}
	return bd
}

func TestSumsThatAreKeptEqualThoseMadeAnew(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var bundles []*fleet.Bundle
	for _, name := range []string{"db", "web"} {
		b := &fleet.Bundle{}
		b.Name, b.Status.Summary = name, fleet.BundleSummary{DesiredReady: 8, Ready: 4, WaitApplied: 4}
		b.Status.Conditions = []fleet.Condition{{Type: fleet.ConditionReady}}
		bundles = append(bundles, b)
	}
	kept, deployments := NewSums(nil, nil), map[types.NamespacedName]*fleet.BundleDeployment{}
	var earlier, earlierCopy fleet.StatusBase
	for step := range 500 {
		key := types.NamespacedName{Namespace: fmt.Sprint("c", random.IntN(8)), Name: bundles[random.IntN(2)].Name}
		if deployments[key] = randomDeployment(random, key); random.IntN(3) == 0 {
			delete(deployments, key)
		}
		kept.Set(key, deployments[key], nil)

		var got, want fleet.StatusBase
		Owner(&got, Owned{Bundles: bundles, Sums: kept})
		Owner(&want, Owned{Bundles: bundles, Sums: NewSums(slices.Collect(maps.Values(deployments)), nil)})
		got.Conditions, want.Conditions = nil, nil
		if diff := cmp.Diff(want, got) + cmp.Diff(earlierCopy, earlier); diff != "" {
			t.Fatalf("step %d: %s", step, diff)
		}
		earlier, earlierCopy = got, *got.DeepCopy()
	}
}
