package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestCheckListsWhatTakingOverAHelmChartWouldChange(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply(heldLeaseYAML("$NS", "helm-controller-lock"))
	w.Barrier()
	// This renders otherwise each time, which is no change as long as the release is adopted.
	chart := sandbox.App("app", "1.0.0").With("templates/random.yaml", configMapYAML("'{{ .Release.Name }}-random'", "{{ randAlpha 8 }}"))
	w.Repo.Publish(chart, sandbox.App("app", "2.0.0"))
	archive, err := framework.Sandbox(t).WriteFile(chart.FileName(), chart.Archive())
	framework.NoError(t, err)
	for _, name := range []string{"same", "edited"} {
		w.Helm3("install", name, archive, "--set=workload=ready").Output()
	}
	w.HelmChart("same", "{version: null, valuesContent: 'workload: ready'}")
	w.HelmChart("edited", "valuesContent: "+framework.ToJSON(framework.ValuesWith(w, "", configMapYAML("extra", "1"))))
	w.Eventually(w.Condition("HelmChart", "same", helmControllerRunning, "True"), w.Condition("HelmChart", "edited", helmControllerRunning, "True"))

	result := framework.NewTerminal(w).Run(1, "", "check")
	_, changes, _ := strings.Cut(result.Stdout, "Objects that would not stay as they are")
	if !w.Mentions(changes, []string{"HelmChart $NS/edited: release $NS/edited\n", "prune Deployment $NS/edited", "change ConfigMap $NS/edited\n", "add ConfigMap $NS/extra"}) ||
		strings.Contains(changes, "same") {
		t.Errorf("the report is:\n%s", result.Stdout)
	}
}

func TestCheckDoesNotPassWhatItMayNotRead(t *testing.T) {
	w := framework.NewWorkspace(t)
	c := framework.NewTerminal(w)
	c.Proxy.Inject(sandbox.Fault{Path: "/gitrepos", Status: 403})
	c.Run(1, "", "check").MustSay(t, "Not checked")
}
