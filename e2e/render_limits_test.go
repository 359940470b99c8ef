package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

const (
	endlessTemplate = `{{ range until 100000 }}{{ range $.Values.endless | default 1000000000 | int }}{{ end }}{{ end }}`
	timeLimit       = "time limit of 3s"
	memoryLimit     = "memory limit of 96Mi"
	// On a busy machine, what grows slowly reaches the limit of time first.
	anyLimit = " limit of "
)

var renderLimitFlags = []string{"--render-timeout=3s", "--render-memory=96Mi"}

// multiplyingYAML is 200 KiB that stand for 4 GiB, with too few aliases for the parser's own guard.
func multiplyingYAML() string {
	return fmt.Sprintf("a: &a %s\nb: &b [%s]\nc: [%s]\n", strings.Repeat("x", 200<<10), strings.Repeat("*a,", 1000), strings.Repeat("*b,", 20))
}

// harmfulCharts returns charts by name, each with what its failure must say.
func harmfulCharts() map[string]struct {
	chart sandbox.Chart
	says  string
} {
	with := func(name, file, content string) sandbox.Chart { return sandbox.App(name, "1.0.0").With(file, content) }
	subchart := with("inner", "values.yaml", multiplyingYAML())
	return map[string]struct {
		chart sandbox.Chart
		says  string
	}{
		"endless":  {with("endless", "templates/bad.yaml", endlessTemplate), timeLimit},
		"tpl":      {with("tpl", "templates/bad.yaml", `{{ tpl .Values.again . }}`).With("values.yaml", `again: "{{ tpl .Values.again . }}"`), anyLimit},
		"cycle":    {with("cycle", "templates/bad.yaml", `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`), anyLimit},
		"huge":     {with("huge", "templates/bad.yaml", `{{ repeat 8000000000 "x" }}`), memoryLimit},
		"aliases":  {with("aliases", "values.yaml", multiplyingYAML()), anyLimit},
		"subchart": {with("subchart", "charts/inner-1.0.0.tgz", string(subchart.Archive())), anyLimit},
		"crds":     {with("crds", "crds/bad.yaml", multiplyingYAML()), anyLimit},
		"manifest": {with("manifest", "templates/bad.yaml", multiplyingYAML()), anyLimit},
	}
}

// childrenOf returns the processes that pid has started, and that have not ended.
func childrenOf(t *testing.T, pid int) (children []int) {
	t.Helper()
	for child, parent := range liveProcesses(t) {
		if parent == pid {
			children = append(children, child)
		}
	}
	return children
}

// liveProcesses returns the parent of each process.
func liveProcesses(t *testing.T) map[int]int {
	t.Helper()
	table, err := exec.CommandContext(t.Context(), "ps", "-A", "-o", "pid=,ppid=,stat=").Output()
	framework.NoError(t, err)
	parents := map[int]int{}
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) == 3 && !strings.HasPrefix(fields[2], "Z") {
			pid, _ := strconv.Atoi(fields[0])
			parents[pid], _ = strconv.Atoi(fields[1])
		}
	}
	return parents
}

func TestHarmfulChartFailsAlone(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), renderLimitFlags...).Workspace(t)
	one := w.Cluster("one")
	w.Placement = framework.Pulled
	two := w.Cluster("two")
	two.Agent.Args = append(two.Agent.Args, renderLimitFlags...)
	two.Agent.Launch()
	var failures []framework.Check
	for name, harmful := range harmfulCharts() {
		w.Repo.Publish(harmful.chart)
		w.HelmOp(name, "helm: {chart: "+name+"}")
		failures = append(failures, w.NotReady("HelmOp", name, harmful.says),
			w.In(one.ClusterNS).NotReady("BundleDeployment", name, harmful.says), w.In(two.ClusterNS).NotReady("BundleDeployment", name, harmful.says))
	}
	w.HelmChart("local", "chart: huge")
	git := w.Git()
	git.Push(framework.GitFiles{"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "app/values.yaml": multiplyingYAML()})
	w.GitRepo("repo", "paths: [app]")
	w.HelmOp("healthy", "{}")
	w.Within(3**framework.WaitLimit, append(failures, w.Ready("HelmOp", "healthy"),
		w.Reports("HelmChart", "local", memoryLimit), w.Reports("GitRepo", "repo", "app", anyLimit))...)

	// A mended chart is tried at once, whatever the pause after the failure.
	w.HelmOp("endless", "helm: {chart: app}")
	w.Eventually(w.Ready("HelmOp", "endless"))
}

func TestEndlessTemplatesHoldUpNoOtherRelease(t *testing.T) {
	t.Parallel()
	// No template reaches this limit within the test, so the healthy release cannot be waiting for that.
	w := framework.NewInstallation(t, framework.NewCluster(t), "--render-timeout=1h").Workspace(t)
	one := w.Cluster("one")
	w.Repo.Publish(sandbox.App("app", "2.0.0").With("templates/bad.yaml", `{{ if .Values.endless }}`+endlessTemplate+`{{ end }}`))
	const stuck = 10
	for n := range stuck {
		w.HelmOp(fmt.Sprint("stuck", n), "helm: {version: 2.0.0, values: {endless: 1000000000}}")
	}
	w.Eventually(func() error {
		for n := range stuck {
			if w.Reports("HelmOp", fmt.Sprint("stuck", n), "waits its turn", "time limit")() == nil {
				return nil
			}
		}
		return framework.Expect(false, "no release waits for the others")
	})
	w.HelmOp("healthy", "helm: {version: 2.0.0}")
	w.Eventually(w.Ready("HelmOp", "healthy"), one.Deployed("healthy", 1))

	children := childrenOf(t, w.Server.PID())
	if len(children) == 0 || len(children) >= stuck {
		t.Errorf("the server has %d children", len(children))
	}
	w.KillServer()
	w.Eventually(func() error {
		live := liveProcesses(t)
		for _, child := range children {
			if _, runs := live[child]; runs {
				return framework.Expect(false, "process %d has outlived the server", child)
			}
		}
		return nil
	})
}

func TestAgentOutlivesAHarmfulChart(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		w.Cluster("one")
		w.Repo.Publish(harmfulCharts()["huge"].chart)
		w.HelmOp("huge", "helm: {chart: huge}")
		w.Eventually(w.NotReady("HelmOp", "huge", "memory limit of 512Mi", "--render-memory"))
		w.HelmOp("healthy", "{}")
		w.Eventually(w.Ready("HelmOp", "healthy"))
	})
}

func TestCommandsOutliveAHarmfulChart(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"endless", "aliases"} {
		harmful, dir := harmfulCharts()[name], t.TempDir()
		for file, content := range harmful.chart.With("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").With("fleet.yaml", "{}").Files {
			framework.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(file)), 0o755))
			framework.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
		}
		result := framework.DroverCommand(t, append([]string{"render", dir, "--cluster-label=env=dev"}, renderLimitFlags...)...).Run()
		if result.Code == 0 || !strings.Contains(result.Stderr+result.Stdout, harmful.says) {
			t.Errorf("%s: %+v", name, result)
		}
	}
}
