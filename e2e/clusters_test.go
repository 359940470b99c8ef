package e2e

import (
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestClusterThatHangsIsShownAndDelaysNoOther(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.ClusterGroup("all", "{}")
	w.HelmOp("web", "")
	w.HelmOp("idle", "")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "idle"), w.Ready(framework.FleetCluster, "one"), w.Ready("ClusterGroup", "all"))

	one.Link.Hang()
	w.HelmOp("web", "helm: {values: {round: 2}}")
	w.Eventually(two.Values("web", "{round: 2}"))
	w.Within(time.Minute, w.Condition(framework.FleetCluster, "one", "Reachable", "False"), w.NotReady(framework.FleetCluster, "one"), w.NotReady("HelmOp", "idle", "$NS/one", "unreachable"))
	w.Eventually(w.Event("HelmOp", "idle", "unreachable"), w.Field("ClusterGroup", "all", ".status.display.readyClusters", "1/2 (one)"),
		helmOpSays(w, "idle", func(s fleet.HelmOpStatus) bool {
			return s.ReadyClusters == 1 && s.Summary.Ready == 1 && s.ResourceCounts.Unknown == 1
		}))

	one.Link.Restore()
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "idle"), w.Ready(framework.FleetCluster, "one"), one.Values("web", "{round: 2}"), w.Silent("HelmOp", "idle", "unreachable"))
}

func TestKubeconfigIsRotatedToAnAddressWithAPath(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"))

	// Rancher replaces the Secret, where a user would edit it.
	w.Delete("Secret", "one-kubeconfig")
	w.Eventually(w.NotReady(framework.FleetCluster, "one", "one-kubeconfig"))
	for _, s := range []*framework.Cluster{one, two} {
		w.Secret(s.Name+"-kubeconfig", "value", string(w.NewProxy(s.API, "/k8s/clusters/c-"+s.Name).Kubeconfig()))
		s.Proxy.Cut()
	}
	w.HelmOp("web", "helm: {values: {workload: ready}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 2), two.Deployed("web", 2), w.Ready(framework.FleetCluster, "one"))
}

func TestKubeconfigInAnotherNamespace(t *testing.T) {
	w := framework.NewWorkspace(t)
	other := w.Another()
	other.Cluster("theirs")
	w.Set("OTHER", other.NS)
	w.Namespace("fleet-default")
	w.Secret("fleet-default/$NS", "value", string(framework.SharedCluster(t, 1).Kubeconfig()))
	w.Apply(`
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: rancher}, spec: {kubeConfigSecret: $NS, kubeConfigSecretNamespace: fleet-default}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: borrowed}, spec: {kubeConfigSecret: theirs-kubeconfig, kubeConfigSecretNamespace: $OTHER}}`)
	w.HelmOp("web", "")
	w.Eventually(w.On(framework.SharedCluster(t, 1)).Deployed("web", 1), w.NotReady(framework.FleetCluster, "borrowed", "kubeConfigSecretNamespace"), w.NotReady("HelmOp", "web", "$NS/borrowed"))
	w.Now(w.On(framework.SharedCluster(t, 0)).NoRelease("web"))
}
