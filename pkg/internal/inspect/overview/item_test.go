package overview

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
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

func TestAHelmChartWhoseCRDDropsTheGeneration(t *testing.T) {
	ready := helmv1.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionTrue}
	unready := helmv1.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionFalse, Message: "Helm is at work"}
	failed := helmv1.Condition{Type: "Failed", Status: corev1.ConditionTrue, Message: "spec.patches is gone"}
	for want, conditions := range map[string][]helmv1.Condition{
		"has not yet handled":         nil,
		"has replaced the CRD":        {ready},
		"Pending: " + unready.Message: {unready},
		"Failed: " + failed.Message:   {unready, failed},
	} {
		chart := &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
		chart.Status.Conditions = conditions
		if item := ItemOf(chart); item.Ready || !strings.Contains(item.State+": "+item.Message, want) {
			t.Errorf("got %+v, want %q", item, want)
		}
	}
}

func TestAFailedObjectIsAFailureByTheBundlesStatusToo(t *testing.T) {
	job := fleet.NonReadyStatus{ResourceKey: fleet.ResourceKey{Kind: "Job", Name: "migrate"}}
	job.Summary.Error = true
	b := &fleet.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "ws"}}
	b.Status.Running = []fleet.RunningGroup{{State: fleet.NotReady, Clusters: []string{"a", "b"}}}
	b.Status.Summary.NonReadyResources = []fleet.NonReadyResource{
		{Name: "ws/a", State: fleet.NotReady, NonReadyStatus: []fleet.NonReadyStatus{job}},
	}
	if groups := groupsInStatus(b); len(groups) != 2 || !groups[0].Failed || groups[1].Failed {
		t.Errorf("got %+v", groups)
	}
}

func TestALongRefusalComesBeforeTheClustersCause(t *testing.T) {
	meta := metav1.ObjectMeta{Namespace: "ws", Name: "web", Generation: 1}
	op, bundles := &fleet.HelmOp{ObjectMeta: meta}, []*fleet.Bundle{{ObjectMeta: meta}}
	failed := status.Deployment{Cluster: "ws/a", State: fleet.ErrApplied, Message: "no such key", Failed: true}
	status.Bundle(&bundles[0].Status, 1, []status.Deployment{failed}, nil)
	// Ready has it clipped in another place than Accepted.
	refusal := "refused: " + strings.Repeat("x", status.MaxMessage)
	status.SetError(&op.Status.Conditions, fleet.ConditionAccepted, 1, errors.New(refusal))
	status.Owner(&op.Status.StatusBase, status.Owned{Generation: 1, Bundles: bundles, Declared: "web", Failure: refusal})
	if item, err := ReadItem(nil, op, bundles); err != nil || !strings.HasPrefix(item.Message, "refused: ") {
		t.Errorf("got %.80q, %v", item.Message, err)
	}
}
