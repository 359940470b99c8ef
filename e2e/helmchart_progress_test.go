package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestHelmChartBacksOffBetweenReinstalls(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.HelmChart("web", refusedObject)
	var installs []sandbox.Request
	w.Within(2*time.Minute, func() error {
		installs = slices.DeleteFunc(w.Server.API.Requests("/namespaces/"+w.NS+"/configmaps"), func(r sandbox.Request) bool {
			return r.Method != http.MethodPost || r.Status != http.StatusUnprocessableEntity || !r.IsWrite()
		})
		return framework.Expect(len(installs) >= 3, "%d installs were tried", len(installs))
	})
	// Load can only make a pause longer.
	for n, least := range []time.Duration{10 * time.Second, 20 * time.Second} {
		if pause := installs[n+1].Time.Sub(installs[n].Time); pause < least {
			t.Errorf("install %d came %s after the one before, want at least %s", n+2, pause, least)
		}
	}
}

func TestStatusWaitsForAHelmChartConfig(t *testing.T) {
	w := framework.SerialWorkspace(t)
	for _, name := range []string{"edited", "deleted", "recreated"} {
		w.ChartConfig(name, "values: {a: 1}")
	}
	names := []string{"edited", "deleted", "recreated", "added"}
	for _, name := range names {
		w.HelmChart(name, "")
	}
	for _, name := range names {
		w.Eventually(w.Ready("HelmChart", name))
	}
	w.WhileDown(func() {
		w.ChartConfig("edited", "values: {a: 2}")
		w.Delete("HelmChartConfig", "deleted")
		w.Delete("HelmChartConfig", "recreated")
		w.ChartConfig("recreated", "values: {a: 2}")
		w.ChartConfig("added", "values: {a: 2}")
		for _, name := range names {
			if result := w.Drover("status", "-n=$NS", name, "--wait", "--timeout=0").Run(); result.Code != 1 || !strings.Contains(result.Stderr, "HelmChartConfig") {
				t.Errorf("status --wait of %s does not wait for the Config: %+v", name, result)
			}
		}
	})
	w.Drover("status", "-n=$NS", "--wait").Output()
	w.Now(w.Values("edited", "a: 2"), w.Values("deleted", "{}"), w.Values("recreated", "a: 2"), w.Values("added", "a: 2"),
		w.Field("HelmChart", "edited", ".status.configGeneration", "2"), w.Field("HelmChart", "deleted", ".status.configGeneration", ""))

	w.ChartConfig("edited", refusedObject)
	w.Eventually(w.NotReady("HelmChart", "edited", "refused"), w.Field("HelmChart", "edited", ".status.configGeneration", "2"))
}
