package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestDependsOnWaitsOnEachCluster(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		two.API.SetWorkloads(w.NS, "db", sandbox.Unready)
		w.HelmOp("web", "dependsOn: [{name: db}]")
		w.HelmOp("lenient", "dependsOn: [{selector: {matchLabels: {tier: data}}, acceptedStates: [Ready, NotReady]}]")
		w.Eventually(w.NotReady("HelmOp", "web", "db"), w.NotReady("HelmOp", "lenient", "tier"))

		w.HelmOp("db", "{labels: {tier: data}, helm: {values: {workload: ready}}}")
		w.Eventually(one.Deployed("web", 1), w.Ready("HelmOp", "lenient"), w.NotReady("HelmOp", "web", "$NS/two", "db"))
		w.Consistently(two.NoRelease("web"))
		two.API.SetWorkloads(w.NS, "db", "")
		w.Eventually(w.Ready("HelmOp", "web"), two.Deployed("web", 1))
	})
}

func TestDependsOnCycleIsReported(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("first", "dependsOn: [{name: second}]")
	w.HelmOp("second", "dependsOn: [{name: first}]")
	w.Eventually(w.NotReady("HelmOp", "first", "cycle", "second"), w.NotReady("HelmOp", "second", "cycle"), w.Event("HelmOp", "first", "cycle"))
	w.HelmOp("first", "")
	w.Eventually(w.Ready("HelmOp", "first"), w.Ready("HelmOp", "second"), one.Deployed("second", 1), two.Deployed("second", 1))
}

func TestPausedStagesAndStillRemoves(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "{paused: true, helm: {values: {round: 1}}}")
	w.Eventually(w.NotReady("HelmOp", "web", "paused"), w.In(one.ClusterNS).Exists("BundleDeployment", "web"))
	w.Consistently(one.NoRelease("web"))
	w.HelmOp("web", "helm: {values: {round: 1}}")
	w.Eventually(w.Ready("HelmOp", "web"))
	w.HelmOp("web", "{paused: true, helm: {values: {round: 1}}}")
	w.Eventually(w.Ready("HelmOp", "web"))

	w.HelmOp("web", "{paused: true, helm: {values: {round: 2}}}")
	w.Eventually(w.Condition("HelmOp", "web", "RolloutHeld", "True", "spec.paused"), w.Field("Bundle", "web", ".status.summary.waitApplied", "2"),
		helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool { return s.Summary.OutOfSync == 2 && s.Display.State == "OutOfSync" }))
	w.Consistently(haveValues("web", "{round: 1}", one, two))

	w.Patch("Cluster.fleet.cattle.io", "two", "spec: {paused: true}")
	w.HelmOp("web", "helm: {values: {round: 2}}")
	w.Eventually(one.Values("web", "{round: 2}"), w.Condition("HelmOp", "web", "RolloutHeld", "True", "Cluster $NS/two is paused"))
	w.Now(two.Values("web", "{round: 1}"))

	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), nothingLeft(w, one), nothingLeft(w, two))
}

func TestForceSyncGenerationUpgrades(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"))
	w.HelmOp("web", "forceSyncGeneration: 1")
	w.Eventually(w.Ready("HelmOp", "web"))
	w.Now(one.Deployed("web", 2), two.Deployed("web", 2), w.In(one.ClusterNS).Field("BundleDeployment", "web", ".status.syncGeneration", "1"))
}

func TestDriftOptionsReachADeploymentWithoutARevision(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"))
	one.Patch("ConfigMap", "web", "data: {version: edited}")
	w.Eventually(w.NotReady("HelmOp", "web", "Modified(1)", "configmap.v1 $NS/web modified"))
	w.HelmOp("web", "diff: {comparePatches: [{apiVersion: v1, kind: ConfigMap, jsonPointers: [/data/version]}]}")
	w.Eventually(w.Ready("HelmOp", "web"))
	w.Now(runVersion("web", "edited", one))
	w.HelmOp("web", "correctDrift: {enabled: true}")
	w.Eventually(runVersion("web", "1.0.0", one), w.Ready("HelmOp", "web"))
	w.Now(one.Deployed("web", 1), two.Deployed("web", 1))
}
