package live

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/heartbeat"
)

func TestAHeartbeatCountsOnlyForWhatItsServerServes(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	lease := func(group, namespace, holder string, age time.Duration) (l coordinationv1.Lease) {
		l.Labels = map[string]string{heartbeat.Label: group}
		l.Annotations = map[string]string{"drover.io/served-namespace": namespace}
		l.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: &holder, LeaseDurationSeconds: new(int32(30)), RenewTime: new(metav1.NewMicroTime(now.Add(-age))),
		}
		return l
	}
	const fleets, helms = "fleet.cattle.io", "helm.cattle.io"
	op, chart := &fleet.HelmOp{}, &helmv1.HelmChart{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}}
	for name, c := range map[string]struct {
		lease   coordinationv1.Lease
		object  metav1.Object
		says    string
		stopped bool
	}{
		"renewed":           {lease(fleets, "", "x", 29*time.Second), op, "", false},
		"run out":           {lease(fleets, "", "x", time.Minute), op, "last seen at 2029-12-31T23:59:00Z", true},
		"freed":             {lease(fleets, "", "", 0), op, "no Drover server is running (", true},
		"the other API":     {lease(fleets, "", "x", 0), chart, "for these objects of helm.cattle.io", false},
		"its namespace":     {lease(helms, "a", "x", 0), chart, "", false},
		"another namespace": {lease(helms, "b", "x", 0), chart, "for these objects", false},
	} {
		got := heartbeats{leases: []coordinationv1.Lease{c.lease}, now: now}.missing(scopeOf(c.object))
		if (got == nil) != (c.says == "") || got != nil && (got.Stopped != c.stopped || !strings.Contains(got.Message, c.says)) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
