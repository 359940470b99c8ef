package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	helmChartFinalizer = "wrangler.cattle.io/on-helm-chart-remove"
	// refusedObject renders, and the API server then refuses it, which leaves a failed revision.
	refusedObject = "valuesContent: 'objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: refused}, data: {bad key: x}}]'"
)

func TestHelmChartLifecycle(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "version: null")
	w.Kubectl("wait", "--for=condition=Ready", "--timeout=60s", "helmchart/web").Output()
	w.Now(w.Deployed("web", 1), w.Condition("HelmChart", "web", "Failed", "False"),
		w.Field("HelmChart", "web", ".metadata.finalizers[*]", helmChartFinalizer),
		w.Field("HelmChart", "web", `.metadata.annotations.helmcharts\.cattle\.io/managed-by`, "helm-controller"))

	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	w.HelmChart("web", "version: 1.1.0")
	w.Kubectl("wait", "--for=condition=Ready", "--timeout=60s", "helmchart/web").Output()
	w.Now(w.Deployed("web", 2), w.Field("HelmChart", "web", ".status.version", "1.1.0"), w.Field("HelmChart", "web", ".status.revision", "2"))
	if table := strings.Join(strings.Fields(w.Kubectl("get", "hc").Output()), " "); !strings.HasSuffix(table, "False True 1.1.0 2") {
		t.Errorf("kubectl prints %s", table)
	}

	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"))
	w.Now(w.NoRelease("web"), w.Absent("ConfigMap", "web"), w.Absent("Secret", "chart-values-web"))
}

func TestHelmChartResolvesItsVersionWhenHelmRuns(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "version: ^1")
	w.Eventually(w.Ready("HelmChart", "web"))
	w.Repo.Publish(sandbox.App("app", "1.1.0"), sandbox.App("app", "2.0.0"))
	w.Patch("HelmChart", "web", "spec: {timeout: 1m}")
	w.Eventually(w.Ready("HelmChart", "web"))
	w.Now(w.Deployed("web", 1))
	w.HelmChart("web", "{version: ^1, values: {a: 1}}")
	w.Eventually(w.Deployed("web", 2), w.Field("HelmChart", "web", ".status.version", "1.1.0"))
}

func TestHelmChartAndTheHelmCLI(t *testing.T) {
	w := framework.NewWorkspace(t)
	for round := 1; round <= 2; round++ {
		w.HelmChart("web", fmt.Sprintf("values: {round: %d}", round))
		w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("web", round))
	}
	if listed, values := w.Helm4("list").Output(), w.Helm4("get", "values", "web").Output(); !strings.Contains(listed, "app-1.0.0") || !strings.Contains(values, "round: 2") {
		t.Errorf("helm shows\n%s%s", listed, values)
	}
	w.Helm4("rollback", "web", "1").Output()
	w.Eventually(w.Deployed("web", 4), w.Values("web", "round: 2"), w.Field("HelmChart", "web", ".status.revision", "4"))
	w.Helm4("uninstall", "web").Output()
	w.Eventually(w.Deployed("web", 1), w.Values("web", "round: 2"), w.Field("HelmChart", "web", ".status.revision", "1"))
}

func TestHelmChartKeepsTenRevisions(t *testing.T) {
	w := framework.NewWorkspace(t)
	for round := 1; round <= 11; round++ {
		w.HelmChart("web", fmt.Sprintf("values: {round: %d}", round))
		w.Eventually(w.Ready("HelmChart", "web"))
	}
	if history := w.History("web"); len(history) != 10 || history[0].Version != 2 {
		t.Errorf("%d revisions, from %d", len(history), history[0].Version)
	}
}

func TestHelmChartInlineContentAndConfigMapDriver(t *testing.T) {
	w := framework.NewWorkspace(t)
	inline := func(version string) string {
		encoded := base64.StdEncoding.EncodeToString(sandbox.App("inline", version).Archive())
		return fmt.Sprintf("{driver: configmap, chart: ignored, chartContent: %q}", encoded[:76]+"\r\n"+encoded[76:]+"\n")
	}
	w.HelmChart("web", inline("3.0.0"))
	w.Eventually(w.Ready("HelmChart", "web"), w.Field("ConfigMap", "web", ".data.version", "3.0.0"), w.Exists("ConfigMap", "sh.helm.release.v1.web.v1"))
	w.HelmChart("web", inline("3.1.0"))
	w.Eventually(w.Deployed("web", 2), w.Field("ConfigMap", "web", ".data.version", "3.1.0"))
	if err := w.TryApply("{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: web}, spec: {driver: secret}}"); err == nil {
		t.Error("the driver could be changed")
	}
	w.Delete("HelmChart", "web")
	w.Eventually(w.Absent("HelmChart", "web"), w.NoRelease("web"))
	if requests := w.Repo.Requests(""); len(requests) > 0 {
		t.Errorf("the repository was asked: %v", requests)
	}
}

func TestHelmChartTargetNamespace(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", "targetNamespace: $NS-a")
	w.Eventually(w.NotReady("HelmChart", "web", "$NS-a", "createNamespace"), w.Absent("Namespace", "$NS-a"))
	w.Namespace("$NS-a")
	w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("$NS-a/web", 1))

	rival := w.Another()
	rival.HelmChart("web", "{values: {from: rival}, targetNamespace: "+w.NS+"-a}")
	rival.Eventually(rival.NotReady("HelmChart", "web", w.NS+"/web"))
	rival.Delete("HelmChart", "web")
	rival.Eventually(rival.Absent("HelmChart", "web"), w.Deployed("$NS-a/web", 1))

	w.HelmChart("web", "{targetNamespace: $NS-b, createNamespace: true, version: 9.9.9}")
	w.Eventually(w.NotReady("HelmChart", "web", "9.9.9"))
	w.Now(w.Deployed("$NS-a/web", 1))
	w.HelmChart("web", "{targetNamespace: $NS-b, createNamespace: true}")
	w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("$NS-b/web", 1), w.NoRelease("$NS-a/web"), w.Absent("ConfigMap", "$NS-a/web"))
}

func TestHelmChartFailurePolicies(t *testing.T) {
	for _, policy := range []string{"reinstall", "retry", "abort"} {
		t.Run(policy, func(t *testing.T) {
			w := framework.NewWorkspace(t)
			// A Config that sets no policy must not override the chart's.
			w.ChartConfig("web", "values: {from: config}")
			w.HelmChart("web", "failurePolicy: "+policy)
			w.Eventually(w.Ready("HelmChart", "web"))
			kept := w.SameUID("ConfigMap", "web", w.UID("ConfigMap", "web"))

			w.HelmChart("web", "failurePolicy: "+policy+"\n"+refusedObject)
			w.Eventually(w.NotReady("HelmChart", "web", "bad key"), w.Condition("HelmChart", "web", "Failed", "True"), w.Release("web", 0, release.StatusFailed))
			w.Now(kept, w.Field("HelmChart", "web", ".status.revision", "1"))

			w.HelmChart("web", "{values: {mended: true}, failurePolicy: "+policy+"}")
			if policy == "abort" {
				w.Eventually(w.NotReady("HelmChart", "web", "abort"))
				w.Consistently(w.Release("web", 2, release.StatusFailed))
				w.ChartConfig("web", "{values: {from: config}, failurePolicy: retry}")
			}
			w.Eventually(w.Ready("HelmChart", "web"), w.Condition("HelmChart", "web", "Failed", "False"), w.Values("web", "{from: config, mended: true}"), kept)
		})
	}
}

func TestHelmChartReinstallsWhatNeverDeployed(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", refusedObject)
	w.Eventually(w.NotReady("HelmChart", "web", "bad key"), w.Event("HelmChart", "web", "Warning", "bad key"))
	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"), w.Deployed("web", 1))
}

func TestHelmChartWaitsForHooksOnly(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("unready", "values: {workload: unready}")
	w.HelmChart("hooked", `
timeout: 1s
failurePolicy: abort
values:
  objects:
    - apiVersion: batch/v1
      kind: Job
      metadata: {name: hook, annotations: {helm.sh/hook: pre-install, sandbox.drover.io/state: unready}}
      spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: example.invalid/c}]}}}`)
	w.Eventually(w.Ready("HelmChart", "unready"), w.NotReady("HelmChart", "hooked", "timed out after 1s", "hook"), w.Release("hooked", 1, release.StatusFailed))
}

func TestHelmChartTakeOwnership(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.ConfigMap("web", "mine", "x")
	untouched, same := w.Untouched("ConfigMap", "web"), w.SameUID("ConfigMap", "web", w.UID("ConfigMap", "web"))
	w.HelmChart("web", "")
	w.Eventually(w.NotReady("HelmChart", "web", "ConfigMap", "takeOwnership"), untouched)
	w.HelmChart("web", "takeOwnership: true")
	w.Eventually(w.Ready("HelmChart", "web"), same, w.Field("ConfigMap", "web", ".data.version", "1.0.0"))
}

func TestHelmChartReportsFieldsWithoutEffect(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.ChartConfig("web", "forceConflicts: true")
	w.HelmChart("web", `{bootstrap: true, jobImage: x, backOffLimit: 1, podSecurityContext: {runAsUser: 1}, securityContext: {runAsUser: 1}, serverSide: "true"}`)
	fields := []string{"bootstrap", "jobImage", "backOffLimit", "podSecurityContext", "securityContext", "serverSide", "forceConflicts", "no effect"}
	w.Eventually(w.Ready("HelmChart", "web"), w.Reports("HelmChart", "web", fields...), w.Event("HelmChart", "web", fields...), w.Absent("Job", "helm-install-web"))
	w.Delete("HelmChartConfig", "web")
	w.HelmChart("web", "")
	w.Eventually(w.Ready("HelmChart", "web"), w.Silent("HelmChart", "web", "no effect"), w.Deployed("web", 1))
}

func TestHelmChartRefusals(t *testing.T) {
	w := framework.NewWorkspace(t)
	cases := map[string][2]string{
		"v2":                    {"helmVersion: v2", "helmVersion"},
		"timeout":               {"timeout: soon", "timeout"},
		"oci":                   {"repo: oci://registry.invalid/charts", "repo cannot be"},
		"content":               {"chartContent: aGVsbG8=", "chartContent"},
		strings.Repeat("n", 54): {"", "53"},
	}
	for name, c := range cases {
		w.HelmChart(name, c[0])
	}
	for name, c := range cases {
		w.Eventually(w.NotReady("HelmChart", name, c[1]), w.Condition("HelmChart", name, "Failed", "True"), w.NoRelease(name))
	}
	w.Eventually(w.Field("HelmChart", "v2", `.status.conditions[?(@.type=="Failed")].reason`, "Unsupported version"), w.Event("HelmChart", "v2", "UnsupportedVersion"))
	for name := range cases {
		w.Delete("HelmChart", name)
		w.Eventually(w.Absent("HelmChart", name))
	}
}

func TestHelmChartsThatAreNotOurs(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply(`
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: unmanaged, annotations: {helmcharts.helm.cattle.io/unmanaged: ""}}, spec: {repo: "$REPO", chart: app}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: other, annotations: {helmcharts.cattle.io/managed-by: other}}, spec: {repo: "$REPO", chart: app}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChart, metadata: {name: empty}, spec: {repo: "$REPO"}}`)
	var checks []framework.Check
	for _, name := range []string{"unmanaged", "other", "empty"} {
		checks = append(checks, w.Field("HelmChart", name, ".metadata.finalizers", ""), w.Field("HelmChart", name, ".status", ""), w.NoRelease(name), w.Absent("Secret", "chart-values-"+name))
	}
	for name, annotation := range map[string]string{"given-up": "helmcharts.helm.cattle.io/unmanaged", "handed-over": "helmcharts.cattle.io/managed-by"} {
		w.HelmChart(name, "")
		w.Eventually(w.Ready("HelmChart", name))
		w.Patch("HelmChart", name, "{metadata: {annotations: {"+annotation+": other}}, spec: {values: {edited: true}}}")
		w.Delete("HelmChart", name)
		w.Eventually(w.Absent("HelmChart", name))
		checks = append(checks, w.Deployed(name, 1))
	}
	w.Consistently(checks...)
}

func TestHelmChartDeletionNeedsNoInputs(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Secret("login", "username", "u", "password", "p")
	w.Secret("values", "v", "a: 1")
	w.HelmChart("web", "{authSecret: {name: login}, valuesSecrets: [{name: values, keys: [v]}]}")
	w.Eventually(w.Ready("HelmChart", "web"))
	w.Repo.Cut()
	w.Delete("Secret", "login")
	w.Delete("Secret", "values")

	remove := w.Server.API.Inject(sandbox.Fault{Method: "DELETE", Path: "/namespaces/" + w.NS + "/configmaps/web", Status: 403})
	defer remove()
	w.Delete("HelmChart", "web")
	w.Eventually(w.NotReady("HelmChart", "web", "uninstall"), w.Condition("HelmChart", "web", "Failed", corev1.ConditionTrue))
	remove()
	w.Eventually(w.Absent("HelmChart", "web"), w.NoRelease("web"), w.Absent("ConfigMap", "web"))
}

func TestHelmChartInADeletedNamespace(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Namespace("$NS-doomed")
	hook := `values: {objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}}]}`
	w.HelmChart("$NS-doomed/inside", hook)
	w.HelmChart("$NS-doomed/outside", "targetNamespace: $NS")
	w.Eventually(w.Ready("HelmChart", "$NS-doomed/inside"), w.Ready("HelmChart", "$NS-doomed/outside"))
	w.Delete("Namespace", "$NS-doomed")
	w.Eventually(w.Absent("HelmChart", "$NS-doomed/inside"), w.Absent("HelmChart", "$NS-doomed/outside"), w.NoRelease("outside"))
}

func TestHelmChartAcrossDowntime(t *testing.T) {
	w := framework.SerialWorkspace(t)
	w.Secret("optional", "v", "a: 1")
	specs := map[string]string{
		"resting": "{version: 1.x, jobImage: x, valuesSecrets: [{name: optional, keys: [v], ignoreUpdates: true}]}",
		"deleted": "", "forced": "", "recreated": "", "restored": "", "moved": "",
	}
	for name, spec := range specs {
		w.HelmChart(name, spec)
	}
	for name := range specs {
		w.Eventually(w.Ready("HelmChart", name))
	}
	forceOff := func(name string) {
		w.Patch("HelmChart", name, "metadata: {finalizers: null}")
		w.Delete("HelmChart", name)
	}

	w.WhileDown(func() {
		w.Secret("optional", "v", "a: 2")
		w.Repo.Publish(sandbox.App("app", "1.1.0"))
		w.Delete("HelmChart", "deleted")
		w.HelmChart("moved", "{targetNamespace: $NS-new, createNamespace: true}")
		forceOff("forced")
		forceOff("recreated")
		w.HelmChart("recreated", "")

		// A restore brings everything back with new UIDs, and here the HelmChart last.
		forceOff("restored")
		backup := framework.Get[corev1.Secret](w, "chart-values-restored")
		w.Delete("Secret", backup.Name)
		backup.UID, backup.ResourceVersion, backup.ManagedFields = "", "", nil
		w.Apply(framework.ToJSON(backup))
		w.Server.API.Forget()
	})
	w.Eventually(w.Absent("HelmChart", "deleted"), w.NoRelease("deleted"), w.Absent("Secret", "chart-values-forced"),
		w.Event("HelmChart", "forced", "ReleaseKept", "forced off"),
		w.Ready("HelmChart", "recreated"), w.Deployed("$NS-new/moved", 1), w.NoRelease("moved"))
	w.Consistently(w.Deployed("forced", 1), w.Exists("ConfigMap", "forced"), w.Deployed("restored", 1), w.Deployed("recreated", 1), w.Deployed("resting", 1))
	if writes := w.Server.API.Writes("resting"); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}

	w.HelmChart("restored", "")
	w.Eventually(w.Ready("HelmChart", "restored"), w.Deployed("restored", 1))
	w.Delete("HelmChart", "restored")
	w.Eventually(w.Absent("HelmChart", "restored"), w.NoRelease("restored"))
}
