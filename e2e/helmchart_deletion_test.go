package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestHelmChartDeletedAsOrphanKeepsItsRelease(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"))
	running := framework.AllOf(w.Untouched("ConfigMap", "web"), w.Deployed("web", 1))
	w.Kubectl("delete", "helmchart", "web", "--cascade=orphan", "--wait=false").Output()
	w.Eventually(w.Absent("HelmChart", "web"), w.Event("HelmChart", "web", "ReleaseKept"), running)

	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"), running)
	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"), w.NoRelease("web"), w.Absent("ConfigMap", "web"))
}

func TestHelmChartWhoseRecordsGoFirstLeavesNothing(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Namespace("$NS-doomed")
	kept := "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: $NS, annotations: {helm.sh/resource-policy: keep}}}"
	outside := "{apiVersion: v1, kind: ConfigMap, metadata: {name: outside, namespace: $NS}}"
	w.HelmChart("$NS-doomed/web", "values: "+framework.ValuesWith(w, "", clusterRoleYAML("$NS", "get"), outside, kept))
	w.HelmChart("web", "values: "+framework.ValuesWith(w, "", clusterRoleYAML("$NS-namesake", "get")))
	w.Eventually(w.Ready("HelmChart", "$NS-doomed/web"), w.Ready("HelmChart", "web"))
	w.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: mirrored, labels: {app.kubernetes.io/managed-by: Helm},
  annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: $NS-doomed}}}`)

	// Drover cannot read the records until the namespace's deletion has taken them.
	allow := w.Server.API.Inject(sandbox.Fault{Method: "GET", Path: "/namespaces/" + w.NS + "-doomed/secrets", Status: 500})
	defer allow()
	w.Delete("Namespace", "$NS-doomed")
	w.Eventually(w.Absent("Secret", "$NS-doomed/"+recordName("web", 1)))
	allow()
	w.Eventually(w.Absent("HelmChart", "$NS-doomed/web"), w.Absent("ClusterRole", "$NS"), w.Absent("ConfigMap", "outside"))
	w.Now(w.Exists("ConfigMap", "kept"), w.Exists("ConfigMap", "mirrored"), w.Exists("ClusterRole", "$NS-namesake"), w.Exists("ConfigMap", "web"))
}
