package e2e

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
)

const helmControllerRunning = "HelmControllerRunning"

// heldLeaseYAML is a Lease that its holder has just renewed, and that lasts for the length of a test.
func heldLeaseYAML(namespace, name string) string {
	return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s, namespace: %s},
spec: {holderIdentity: node-1, leaseDurationSeconds: 3600, renewTime: %q}}`, name, namespace, time.Now().UTC().Format(metav1.RFC3339Micro))
}

func serverNodeYAML(distribution, args string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: node-1, annotations: {%s.io/node-args: '%s'}}}`, distribution, args)
}

func TestHoldsOffWhileHelmControllerRuns(t *testing.T) {
	w := framework.NewWorkspace(t)
	neighbour := w.Another()
	// One that watches a single namespace has its Lease there.
	w.Apply(heldLeaseYAML("$NS", "helm-controller-lock"))
	w.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm-web, annotations: ` + helmControllerMarks("web") + `}}`)
	w.Barrier()
	w.HelmChart("web", "")
	neighbour.HelmChart("web", "")
	w.Eventually(w.Condition("HelmChart", "web", helmControllerRunning, "True", "$NS/helm-controller-lock", "--controller-name"),
		w.Event("HelmChart", "web", "Warning", helmControllerRunning), neighbour.Ready("HelmChart", "web"))
	w.Now(w.NoRelease("web"), w.Exists("ServiceAccount", "helm-web"), w.Field("HelmChart", "web", ".metadata.finalizers", ""))

	w.Patch("Lease", "helm-controller-lock", "spec: {leaseDurationSeconds: 1}")
	w.Eventually(w.Ready("HelmChart", "web"), w.Silent("HelmChart", "web", "holds off"), w.Absent("ServiceAccount", "helm-web"))
}

func TestOnK3sAndBesideRKE2(t *testing.T) {
	t.Parallel()
	server := framework.NewInstallation(t, framework.NewCluster(t), "--controllers=helmchart")
	w := server.Workspace(t)
	w.WhileDown(func() {
		// "drover check" goes by the same signs as the server.
		w.HelmChart("theirs", "")
		w.Kubectl("patch", "helmchart/theirs", "--subresource=status", "--type=merge", "-p", `{"status":{"jobName":"job"}}`).Output()
		w.Apply(serverNodeYAML("k3s", `["server"]`))
		w.Drover("check", "-n", "default").Run().MustSay(t, "Node node-1: k3s runs helm-controller")
		w.Apply(heldLeaseYAML("kube-system", "k3s"))
		w.Apply(serverNodeYAML("k3s", `["server","--disable-helm-controller"]`))
		w.Drover("check", "-n", "default").Run().MustSay(t, "Must be stopped first\n  nothing")
		w.Delete("Node", "node-1")
		w.Drover("check", "-n", "default").Run().MustSay(t, "Lease kube-system/k3s: k3s runs helm-controller")
		w.Delete("HelmChart", "theirs")
		w.HelmChart("web", "")
	})
	w.Eventually(w.Condition("HelmChart", "web", helmControllerRunning, "True", "kube-system/k3s", "--disable-helm-controller"))
	w.Apply(serverNodeYAML("k3s", `["server","--disable","traefik"]`))
	w.Eventually(w.Condition("HelmChart", "web", helmControllerRunning, "True", "node-1"), w.NoRelease("web"))
	w.Apply(serverNodeYAML("k3s", `["server","--disable-helm-controller","true"]`))
	w.Eventually(w.Ready("HelmChart", "web"))

	// These are the manual's steps for RKE2.
	installByHand(w, w.Helm4, "moved")
	w.WhileDown(func() {
		w.Delete("Node", "node-1")
		w.Apply(serverNodeYAML("rke2", `["server"]`))
		w.HelmChart("kube-system/rke2-canal", "targetNamespace: $NS")
		w.Apply(fmt.Sprintf(`
{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm-moved, annotations: %s}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, spec: %s,
 metadata: {name: moved, finalizers: [%s], annotations: {helmcharts.cattle.io/managed-by: helm-controller}}}`,
			helmControllerMarks("moved"), installedByHand, helmChartFinalizer))
		w.HelmChart("new", "")
		server.Args = append(server.Args, "--controller-name=drover")
	})
	theirs := framework.AllOf(w.Field("HelmChart", "kube-system/rke2-canal", ".metadata.finalizers", ""), w.NoRelease("rke2-canal"))
	w.Eventually(w.Ready("HelmChart", "new"))
	w.Now(theirs, w.Exists("ServiceAccount", "helm-moved"), w.Field("HelmChart", "moved", ".status", ""))
	w.Kubectl("annotate", "--overwrite", "helmchart/moved", "helmcharts.cattle.io/managed-by=drover").Output()
	w.Eventually(w.Ready("HelmChart", "moved"), w.Deployed("moved", 1), w.Absent("ServiceAccount", "helm-moved"), theirs)
}
