package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// installByHand installs chart app as helm-controller's Job would, with a values file and a --set.
func installByHand(w *framework.Workspace, helm func(...string) *framework.Command, name string) {
	w.T.Helper()
	archive := filepath.Join(w.T.TempDir(), "app.tgz")
	framework.NoError(w.T, os.WriteFile(archive, sandbox.App("app", "1.0.0").Archive(), 0o600))
	install := helm("install", name, archive, "--values=-", "--set=replicas=3", "--labels=helmcharts.helm.cattle.io/configHash=ABC")
	install.Stdin = "size: 10000000\nnested: {list: [a], none: null}"
	install.Output()
}

const installedByHand = `{repo: "$REPO", chart: app, version: 1.0.0, valuesContent: "size: 10000000\nnested: {list: [a], none: null}", set: {replicas: 3}}`

// helmControllerMarks are the annotations that helm-controller puts on what it generates for a HelmChart.
func helmControllerMarks(chart string) string {
	return fmt.Sprintf(`{objectset.rio.cattle.io/id: helm-controller-chart-registration, objectset.rio.cattle.io/owner-gvk: "helm.cattle.io/v1, Kind=HelmChart",
  objectset.rio.cattle.io/owner-name: %s, objectset.rio.cattle.io/owner-namespace: $NS}`, chart)
}

func TestHelmChartAdoptsWithoutARevision(t *testing.T) {
	w := framework.NewWorkspace(t)
	installByHand(w, w.Helm3, "three")
	installByHand(w, w.Helm4, "four")
	installByHand(w, w.Helm4, "floating")
	installByHand(w, w.Helm4, "different")
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	untouched := []framework.Check{w.Untouched("ConfigMap", "three"), w.Untouched("ConfigMap", "four"), w.Untouched("ConfigMap", "floating")}
	same := w.SameUID("ConfigMap", "different", w.UID("ConfigMap", "different"))

	w.HelmChart("three", installedByHand)
	w.HelmChart("four", installedByHand)
	w.HelmChart("floating", strings.Replace(installedByHand, "1.0.0", "null", 1))
	w.HelmChart("different", "values: {only: this}")
	for _, name := range []string{"three", "four", "floating"} {
		w.Eventually(w.Ready("HelmChart", name), w.Field("HelmChart", name, ".status.version", "1.0.0"))
		w.Now(w.Deployed(name, 1))
	}
	w.Now(untouched...)
	w.Eventually(w.Deployed("different", 2), w.Values("different", "only: this"), same)

	w.Delete("HelmChart", "four")
	w.Eventually(w.Absent("HelmChart", "four"), w.NoRelease("four"), w.Absent("ConfigMap", "four"))
}

func TestHelmChartTakesOverFromHelmController(t *testing.T) {
	w := framework.NewWorkspace(t)
	installByHand(w, w.Helm4, "web")
	w.Set("MARKS", w.Expand(helmControllerMarks("web")))
	w.API.SetWorkloads(w.NS, "helm-install-web", sandbox.Unready)
	w.Apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-web, annotations: $MARKS}
spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: helm, image: example.invalid/klipper-helm}]}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: helm-web, annotations: $MARKS}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: helm-$NS-web, annotations: $MARKS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: helm-web, namespace: $NS}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: chart-content-web, annotations: $MARKS}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: chart-values-web}, data: {someone: else}}
---
{apiVersion: v1, kind: Secret, metadata: {name: chart-values-web, annotations: $MARKS}, stringData: {values-10_HelmChartConfig.yaml: "stale: true"}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: web, finalizers: [wrangler.cattle.io/helm-controller]}, spec: {}}`)
	w.Eventually(w.Field("Job", "helm-install-web", ".status.active", "1"))
	record, foreign := w.Untouched("Secret", "sh.helm.release.v1.web.v1"), w.Untouched("ConfigMap", "chart-values-web")
	w.Apply(`
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata:
  name: web
  annotations: {helmcharts.cattle.io/managed-by: helm-controller}
  finalizers: [wrangler.cattle.io/helm-controller, ` + helmChartFinalizer + `]
spec: ` + installedByHand)
	w.Patch("HelmChart", "web", "status: {jobName: helm-install-web}", "status")

	w.Eventually(w.NotReady("HelmChart", "web", "helm-install-web"))
	w.Consistently(record, w.Exists("Job", "helm-install-web"), w.Exists("ClusterRoleBinding", "helm-$NS-web"), w.Exists("ServiceAccount", "helm-web"))
	w.API.SetWorkloads(w.NS, "helm-install-web", sandbox.Ready)

	w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("web", 1), foreign,
		w.Absent("Job", "helm-install-web"), w.Absent("ServiceAccount", "helm-web"), w.Absent("ClusterRoleBinding", "helm-$NS-web"), w.Absent("ConfigMap", "chart-content-web"),
		w.Field("Secret", "chart-values-web", ".type", "helmcharts.helm.cattle.io/values"),
		w.Data("Secret", "chart-values-web", "HelmChartValuesContent", "size: 10000000\nnested: {list: [a], none: null}"),
		w.Field("HelmChart", "web", ".metadata.finalizers[*]", helmChartFinalizer), w.Field("HelmChart", "web", ".status.jobName", ""),
		w.Field("HelmChartConfig", "web", ".metadata.finalizers", ""))
}

func TestHelmChartAlreadyDeletingAtTakeover(t *testing.T) {
	w := framework.SerialWorkspace(t)
	installByHand(w, w.Helm4, "web")
	installByHand(w, w.Helm4, "bystander")
	w.WhileDown(func() {
		w.Apply(fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: chart-values-web, annotations: %s}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web, finalizers: [%s]}, spec: %s}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: bystander, finalizers: [example.com/hold]}, spec: %[3]s}`,
			helmControllerMarks("web"), helmChartFinalizer, installedByHand))
		w.Delete("HelmChart", "web")
		w.Delete("HelmChart", "bystander")
	})
	w.Eventually(w.Absent("HelmChart", "web"), w.NoRelease("web"), w.Absent("ConfigMap", "web"), w.Absent("Secret", "chart-values-web"))
	w.Consistently(w.Deployed("bystander", 1))
}

func TestControllersFlag(t *testing.T) {
	t.Parallel()
	const helmCRD, fleetCRD = "helmcharts.helm.cattle.io", "helmops.fleet.cattle.io"
	server := framework.NewInstallation(t, framework.NewCluster(t), "--controllers=helmchart", "--namespace=watched", "--controller-name=second", "--job-cluster-role=charts")
	w, elsewhere := server.WorkspaceNamed(t, "watched"), server.Workspace(t)
	w.Now(w.Exists("CustomResourceDefinition", helmCRD), w.Absent("CustomResourceDefinition", fleetCRD), w.Absent("Namespace", "fleet-local"))

	w.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: charts}
rules: [{apiGroups: [""], resources: [secrets, configmaps], verbs: ["*"]}]
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: firsts, annotations: {helmcharts.cattle.io/managed-by: helm-controller}}, spec: {repo: "$REPO", chart: app}}`)
	elsewhere.HelmChart("unwatched", "")
	w.HelmChart("allowed", "targetNamespace: "+elsewhere.NS)
	w.HelmChart("denied", "values: {workload: ready}")
	w.Eventually(w.Ready("HelmChart", "allowed"), w.NotReady("HelmChart", "denied", "forbidden", "deployments"))
	w.Now(w.Field("HelmChart", "allowed", `.metadata.annotations.helmcharts\.cattle\.io/managed-by`, "second"), w.Absent("Deployment", "denied"),
		w.NoRelease("firsts"), elsewhere.NoRelease("unwatched"), elsewhere.Field("HelmChart", "unwatched", ".metadata.finalizers", ""))

	w.StopServer()
	args := strings.NewReplacer("--controllers=helmchart", "--controllers=fleet", "--namespace=watched", "--debug", "--job-cluster-role=charts", "--debug")
	for i, arg := range server.Args {
		server.Args[i] = args.Replace(arg)
	}
	w.Delete("CustomResourceDefinition", "helmchartconfigs.helm.cattle.io")
	w.Eventually(w.Absent("CustomResourceDefinition", "helmchartconfigs.helm.cattle.io"))
	w.StartServer()
	w.HelmChart("unserved", "")
	w.Consistently(w.Exists("CustomResourceDefinition", fleetCRD), w.Absent("CustomResourceDefinition", "helmchartconfigs.helm.cattle.io"), w.NoRelease("unserved"))
}
