package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
)

func TestDetachLeavesFleetWhatItsAgentsRegisterWith(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t)).Workspace(t)
	w.Cluster("one")
	w.Eventually(w.Exists(framework.FleetCluster, "fleet-local/local"))
	// Fleet makes an import token for each Cluster that it reaches by a kubeconfig. A user has made the third.
	tokens := []string{"$NS/import-token-one", "fleet-local/import-token-local", "$NS/edge"}
	var fleetsOwn []framework.Check
	w.WhileDown(func() {
		for _, token := range tokens {
			namespace, name := w.Split(token)
			w.In(namespace).Apply(fmt.Sprintf(`
{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterRegistrationToken, metadata: {name: %[1]s}, spec: {ttl: 12h}}
---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, type: fleet.cattle.io/cluster-registration-values, stringData: {values: "token: fleets"}}`, name))
			w.Patch("ClusterRegistrationToken", token, "status: {secretName: "+name+"}", "status")
		}
		for _, token := range tokens[:2] {
			fleetsOwn = append(fleetsOwn, w.Untouched("Secret", token), w.Untouched("ClusterRegistrationToken", token))
		}
	})
	w.Eventually(w.Ready("ClusterRegistrationToken", "edge"))
	w.Consistently(fleetsOwn...)

	// After "helm uninstall" the server has had no right to free its Lease.
	w.KillServer()
	w.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: drover-fleet, namespace: kube-system},
  spec: {holderIdentity: gone, leaseDurationSeconds: 10, renewTime: %s}}`, framework.ToJSON(metav1.NewMicroTime(time.Now()))))
	if output := w.Drover("detach").Output(); !strings.Contains(output, "Every release keeps running") {
		t.Errorf("detach says:\n%s", output)
	}
	w.Now(append(fleetsOwn, w.Absent("Secret", "edge"), w.Field("ClusterRegistrationToken", "edge", ".status.secretName", ""),
		w.Field(framework.FleetCluster, "one", ".status.agentDeployedGeneration", ""))...)

	w.StartServer()
	w.Eventually(w.Ready("ClusterRegistrationToken", "edge"), w.Exists("Secret", "edge"))
}
