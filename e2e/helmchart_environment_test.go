package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestHelmChartSetReadsDollarsAsItsJobDid(t *testing.T) {
	w := framework.NewWorkspace(t)
	// This is the argument that Helm got from Kubernetes.
	w.Helm4("install", "web", "app", "--repo=$REPO", "--set-string=hash=$2y$10$x").Output()
	w.HelmChart("web", `set: {hash: "$$2y$$10$$x"}`)
	w.Eventually(w.Ready("HelmChart", "web"))
	w.Now(w.Deployed("web", 1), w.Values("web", `hash: "$2y$10$x"`))
}

func TestCheckReportsWhatAJobHadInItsEnvironment(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply(heldLeaseYAML("$NS", "helm-controller-lock"))
	w.Apply(`
apiVersion: batch/v1
kind: Job
metadata: {name: helm-install-web, labels: {helmcharts.helm.cattle.io/chart: web}}
spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: helm, image: example.invalid/klipper-helm, env: [
  {name: https_proxy, value: "http://me:hunter/2@proxy.invalid:3128"}, {name: NO_PROXY, value: .svc}]}]}}}`)
	w.Barrier()
	w.HelmChart("web", `set: {host: "$(KUBERNETES_SERVICE_HOST)", escaped: "$$(KEPT)"}`)
	w.Eventually(w.Condition("HelmChart", "web", helmControllerRunning, "True"))

	report := w.Drover("check", "-n=$NS").Run()
	for _, want := range []string{"https_proxy=http://proxy.invalid:3128 NO_PROXY=.svc", `"host" of set holds $(KUBERNETES_SERVICE_HOST)`} {
		if !strings.Contains(report.Stdout, want) {
			t.Errorf("the report lacks %q:\n%s%s", want, report.Stdout, report.Stderr)
		}
	}
	if strings.Contains(report.Stdout, "hunter") || strings.Contains(report.Stdout, "KEPT") || report.Code == 0 {
		t.Errorf("exit code %d, and the report:\n%s", report.Code, report.Stdout)
	}
}
