package preflight

import (
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

func TestTheLocalClustersKubeconfigIsCheckedIfTheServerUsesIt(t *testing.T) {
	for secret, refusals := range map[string]int{"local-cluster": 0, "another": 1} {
		cache, err := live.CacheOf(
			&fleet.Cluster{
				ObjectMeta: metav1.ObjectMeta{Namespace: "fleet-local", Name: "local"},
				Spec:       fleet.ClusterSpec{KubeConfigSecret: secret},
			},
			&corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: "fleet-local", Name: secret},
				Data:       map[string][]byte{"value": []byte("not a kubeconfig")},
			},
		)
		if err != nil {
			t.Fatal(err)
		}
		f := &findings{}
		checkClusters(f, cache.View(t.Context()), "")
		if f.err != nil || len(f.Differences) != refusals {
			t.Errorf("with Secret %s, the differences are %v, and the error is %v", secret, f.Differences, f.err)
		}
	}
}

func TestAWaitIsPromisedOnlyForTheLeasesThatTheServerWaitsFor(t *testing.T) {
	for id, want := range map[string]string{
		"cattle-fleet-system/fleet-controller": "Drover holds off",
		"fleet-system/fleet-agent":             "Drover holds off",
		"cattle-fleet-system/gitjob-leader":    "Drover may not hold off",
		"shop/fleet-controller":                "Drover may not hold off",
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("pod")}}
		lease.Namespace, lease.Name, _ = strings.Cut(id, "/")
		f := &findings{}
		checkLease(f, lease)
		if len(f.StopFirst) != 1 || !strings.Contains(f.StopFirst[0].Message, want) {
			t.Errorf("%s: got %v, want %q", id, f.StopFirst, want)
		}
	}
}
