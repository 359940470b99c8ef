package overview

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

func TestTheMessageIsTheFirstClustersCause(t *testing.T) {
	failed := status.Deployment{Cluster: "ws/a", State: fleet.ErrApplied, Message: "no such key", Failed: true}
	waiting := status.Deployment{Cluster: "ws/b", State: fleet.WaitApplied}
	for _, c := range []struct {
		deployments []status.Deployment
		// resolving is why the HelmOp's spec has not reached the Bundle.
		resolving, want string
	}{
		{[]status.Deployment{failed}, "", "cluster ws/a: no such key"},
		{[]status.Deployment{waiting, failed}, "", "no such key (cluster ws/a, and 1 more not Ready)"},
		{[]status.Deployment{waiting}, "", "WaitApplied(1) [Bundle web: cluster ws/b]"},
		{[]status.Deployment{failed}, "resolving", "resolving; WaitApplied(1)"},
	} {
		meta := metav1.ObjectMeta{Namespace: "ws", Name: "web", Generation: 1}
		op, bundles := &fleet.HelmOp{ObjectMeta: meta}, []*fleet.Bundle{{ObjectMeta: meta}}
		status.Bundle(&bundles[0].Status, 1, c.deployments, nil)
		status.Owner(&op.Status.StatusBase, status.Owned{Generation: 1, Bundles: bundles, Waiting: c.resolving})
		if item, err := ReadItem(nil, op, bundles); err != nil || item.Message != c.want {
			t.Errorf("got %q, %v, want %q", item.Message, err, c.want)
		}
	}
}
