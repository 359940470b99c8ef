package bundleset

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func deployment(cluster, staged, applied string) *fleet.BundleDeployment {
	bd := &fleet.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: cluster}}
	bd.Spec.StagedDeploymentID, bd.Spec.DeploymentID, bd.Status.AppliedDeploymentID = staged, staged, applied
	return bd
}

func TestAwaited(t *testing.T) {
	type deployments = []*fleet.BundleDeployment
	for name, c := range map[string]struct {
		generation, observed int64
		summary              fleet.BundleSummary
		deployments          deployments
		waits                bool
	}{
		"applied":                    {2, 2, fleet.BundleSummary{DesiredReady: 1}, deployments{deployment("a", "2", "2")}, false},
		"targets no cluster":         {2, 2, fleet.BundleSummary{}, nil, false},
		"behind on another cluster":  {2, 2, fleet.BundleSummary{DesiredReady: 2, WaitApplied: 1}, deployments{deployment("a", "2", "2"), deployment("b", "2", "1")}, false},
		"not written yet":            {1, 1, fleet.BundleSummary{DesiredReady: 1}, deployments{deployment("a", "1", "1")}, true},
		"not targeted yet":           {2, 1, fleet.BundleSummary{DesiredReady: 1}, deployments{deployment("a", "1", "1")}, true},
		"not applied yet":            {2, 2, fleet.BundleSummary{DesiredReady: 1, WaitApplied: 1}, deployments{deployment("a", "2", "1")}, true},
		"the cache shows it old":     {2, 2, fleet.BundleSummary{DesiredReady: 1, WaitApplied: 1}, deployments{deployment("a", "1", "1")}, true},
		"the cache does not show it": {2, 2, fleet.BundleSummary{DesiredReady: 1, Pending: 1}, nil, true},
	} {
		old := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "old", Annotations: map[string]string{fleet.AnnotationSuccessors: successors{"new": 2}.String()}}}
		successor := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "new", Generation: c.generation}, Status: fleet.BundleStatus{
			Summary: c.summary, Conditions: []fleet.Condition{{Type: fleet.ConditionReady, Status: corev1.ConditionFalse, ObservedGeneration: c.observed}},
		}}
		set := Set{Deployments: func(bundle string) deployments {
			return map[string]deployments{"old": {deployment("a", "1", "1")}, "new": c.deployments}[bundle]
		}}
		if got := set.Awaited(old, Live{Bundles: map[string]*fleet.Bundle{"new": successor}}); (len(got) > 0) != c.waits {
			t.Errorf("%s: waits for %v", name, got)
		}
	}
}
