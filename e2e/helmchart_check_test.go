package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
)

func TestCheckListsWhatTakingOverAHelmChartWouldChange(t *testing.T) {
	w := newWorkspace(t)
	w.Apply(heldLeaseYAML("$NS", "helm-controller-lock"))
	w.Barrier()
	// This renders otherwise each time, which is no change as long as the release is adopted.
	chart := sandbox.App("app", "1.0.0").With("templates/random.yaml", configMapYAML("'{{ .Release.Name }}-random'", "{{ randAlpha 8 }}"))
	w.Repo.Publish(chart, sandbox.App("app", "2.0.0"))
	archive, err := theSandbox(t).WriteFile(chart.FileName(), chart.Archive())
	noError(t, err)
	for _, name := range []string{"same", "edited"} {
		w.Helm3("install", name, archive, "--set=workload=ready").Output()
	}
	w.HelmChart("same", "{version: null, valuesContent: 'workload: ready'}")
	w.HelmChart("edited", "valuesContent: "+toJSON(valuesWith(w, "", configMapYAML("extra", "1"))))
	w.Eventually(w.Condition("HelmChart", "same", helmControllerRunning, "True"), w.Condition("HelmChart", "edited", helmControllerRunning, "True"))

	result := newTerminal(w).run(1, "", "check")
	_, changes, _ := strings.Cut(result.Stdout, "Objects that would not stay as they are")
	if !w.mentions(changes, []string{"HelmChart $NS/edited: release $NS/edited\n", "prune Deployment $NS/edited", "change ConfigMap $NS/edited\n", "add ConfigMap $NS/extra"}) ||
		strings.Contains(changes, "same") {
		t.Errorf("the report is:\n%s", result.Stdout)
	}
}

func TestCheckDoesNotPassWhatItMayNotRead(t *testing.T) {
	w := newWorkspace(t)
	c := newTerminal(w)
	c.proxy.Inject(sandbox.Fault{Path: "/gitrepos", Status: 403})
	c.run(1, "", "check").mustSay(t, "Not checked")
}
