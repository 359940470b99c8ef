package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// ruleForMaps is a rule of readiness for ConfigMaps, whose annotations stand in for a status.
func ruleForMaps(ready string) string {
	return fmt.Sprintf(`readiness: [{apiVersion: v1, kind: ConfigMap, ready: %q, failed: "self.metadata.annotations.phase == 'Broken'"},
{apiVersion: apps/v1, kind: Deployment, ready: "true"}]`, ready)
}

const phaseIsUp = "self.metadata.annotations.phase == 'Up'"

func TestReadinessRulesReplaceTheBuiltInOnes(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		declare := func(ready string) { declareWith(r, "web", ruleForMaps(ready), "", "workload: unready") }
		setPhase := func(phase string) { r.At.Patch("ConfigMap", "web", "metadata: {annotations: {phase: "+phase+"}}") }
		declare(phaseIsUp)
		w.Eventually(w.NotReady(r.Kind, "web", "configmap.v1 $NS/web", "waiting for its readiness rule", "no such key: phase"))
		setPhase("Broken")
		w.Eventually(w.NotReady(r.Kind, "web", "has failed by its readiness rule"))
		setPhase("Up")
		w.Eventually(r.Running("web", 1))

		declare("self.status ==")
		w.Eventually(r.Fails("web", "readiness[0]: ready does not compile"))
		declare(strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 12) + "true" + strings.Repeat(")", 12))
		w.Eventually(w.NotReady(r.Kind, "web", "ready passes the cost limit"))
		declare(phaseIsUp)
		w.Eventually(r.Running("web", 1))
	})
}

// testHook is a Job for "helm test" with more annotations.
func testHook(name string, state sandbox.State, annotations string) string {
	return jobYAML(name, "test", fmt.Sprintf("helm.sh/hook: test, %s: %s, %s", sandbox.StateAnnotation, state, annotations))
}

// testOutcomes describes what a release's tests have left in its record and on its cluster.
func testOutcomes(at framework.Client, name string) (outcomes []string) {
	for _, hook := range at.LastRevision(name).Hooks {
		outcomes = append(outcomes, fmt.Sprintf("%s: %q, exists: %t", hook.Name, hook.LastRun.Phase, at.Exists(hook.Kind, hook.Name)() == nil))
	}
	return outcomes
}

func TestChartTestsAgreeWithHelmTest(t *testing.T) {
	w := framework.NewWorkspace(t)
	r := framework.ViaHelmOp(w)
	const policy = "helm.sh/hook-delete-policy: "
	hooks := []string{
		asHook(configMapYAML("script", "a"), "helm.sh/hook: test, helm.sh/hook-weight: '-1', "+policy+"hook-succeeded"),
		`{apiVersion: v1, kind: Pod, metadata: {name: a-pod, annotations: {helm.sh/hook: test-success}},
spec: {restartPolicy: Never, containers: [{name: test, image: test}]}}`,
		testHook("b-kept", sandbox.Ready, policy+"'before-hook-creation,hook-failed'"),
		testHook("c-fails", sandbox.Failed, policy+"hook-failed"),
		testHook("a-never", sandbox.Ready, "helm.sh/hook-weight: '1'"),
	}
	declareWith(r, "web", "", "test: true", "", hooks...)
	byHand := r.At.In("$NS-helm")
	byHand.Helm3("install", "web", "app", "--repo=$REPO", "--create-namespace", "--set-json=objects="+framework.ToJSON(hooks)).Output()
	if result := byHand.Helm3("test", "web").Run(); result.Code == 0 {
		t.Fatalf("helm test passed: %+v", result)
	}
	w.Eventually(r.Fails("web", "the chart's tests failed", "Job $NS/c-fails"), r.At.Release("web", 1, release.StatusDeployed))
	if ours, theirs := testOutcomes(r.At, "web"), testOutcomes(byHand, "web"); !slices.Equal(ours, theirs) {
		t.Errorf("Drover leaves\n%s\nand helm test leaves\n%s", strings.Join(ours, "\n"), strings.Join(theirs, "\n"))
	}

	// A run by hand counts, and Drover does not repeat it.
	r.At.API.SetWorkloads(w.NS, "c-fails", sandbox.Ready)
	r.At.Helm3("test", "web").Output()
	same := r.At.Survives("Job", "a-never")
	w.Eventually(r.Running("web", 1))
	w.Now(same)
}

func TestChartTestsGateReadiness(t *testing.T) {
	framework.Everywhere(t, func(w *framework.Workspace, r *framework.Releaser) {
		declare := func(round int, workload, test sandbox.State) {
			declareWith(r, "web", "", "test: true", roundValues(round, workload), testHook("check", test, ""))
		}
		declare(1, sandbox.Unready, sandbox.Unready)
		w.Eventually(r.At.Deployed("web", 1), w.NotReady(r.Kind, "web", "deployment.apps"))
		w.Now(r.At.Absent("Job", "check"))
		r.At.API.SetWorkloads(w.NS, "web", sandbox.Ready)
		w.Eventually(r.At.Exists("Job", "check"))
		w.Now(w.NotReady(r.Kind, "web"))

		// An edit does not wait for a test that hangs.
		declare(2, sandbox.Ready, sandbox.Failed)
		w.Eventually(r.Fails("web", "the chart's tests failed", "Job $NS/check"), r.At.Deployed("web", 2))
		w.Consistently(r.At.Survives("Job", "check"), r.Fails("web", "the chart's tests failed"))

		declare(3, sandbox.Ready, sandbox.Ready)
		w.Eventually(r.Running("web", 3), w.Event(r.Kind, "web", "TestsPassed", "revision 3"))
	})
}

func TestFailedTestsRollBack(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	atomically := func(round int, state sandbox.State) {
		w.HelmOp("atomic", "{targets: [{clusterName: one}], helm: {atomic: true, test: true, maxHistory: 1, values: "+
			framework.ValuesWith(w, fmt.Sprintf("round: %d", round), testHook("atomic", state, ""))+"}}")
	}
	inWaves := func(round int, state sandbox.State) {
		w.HelmOp("web", "{rolloutStrategy: {partitions: [{clusterName: one}]}, helm: {test: true, values: "+
			framework.ValuesWith(w, fmt.Sprintf("round: %d", round), testHook("check", state, ""))+"}}")
	}
	runs := func(at *framework.Cluster, name string, round, revision int) framework.Check {
		return framework.AllOf(at.Deployed(name, revision), func() error {
			data, err := at.ReadData("ConfigMap", name)
			return framework.Expect(strings.Contains(data["values"], fmt.Sprintf(`"round":%d`, round)), "%s has %v: %v", name, data, err)
		})
	}
	atomically(1, sandbox.Ready)
	inWaves(1, sandbox.Ready)
	w.Annotate("HelmOp", "web", fleet.AnnotationRollbackOnFailure, "true")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "atomic"))

	atomically(2, sandbox.Failed)
	inWaves(2, sandbox.Failed)
	w.Eventually(w.Condition("HelmOp", "web", "RolledBack", "True", "$NS/one", "the chart's tests failed"), runs(one, "web", 1, 3),
		w.NotReady("HelmOp", "atomic", "the chart's tests failed", "rolled back to revision 1"), runs(one, "atomic", 1, 3))
	w.Now(runs(two, "web", 1, 1))
}
