package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestWorkloadThatNeverBecomesReadyGetsOneWarning(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		for _, s := range []*framework.Cluster{one, two} {
			s.API.SetWorkloads(w.NS, "web", sandbox.Unready)
		}
		w.HelmOp("web", "helm: {values: {workload: ready}}")
		w.Annotate("HelmOp", "web", fleet.AnnotationProgressDeadline, "2s")
		w.Eventually(w.Event("HelmOp", "web", "Warning", "deployment.apps $NS/web"),
			w.Condition("HelmOp", "web", "ProgressDeadlineExceeded", "True", "$NS/one", "$NS/two"))
		w.Consistently(w.WarnedTimes("HelmOp", "web", 1), w.WarnedTimes("Bundle", "web", 0))
		for _, s := range []*framework.Cluster{one, two} {
			s.API.SetWorkloads(w.NS, "web", "")
		}
		w.Eventually(w.Ready("HelmOp", "web"), w.LacksCondition("HelmOp", "web", "ProgressDeadlineExceeded"))
	})
}

func TestWaitingForADependencyIsNoFailure(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		one.API.SetWorkloads(w.NS, "db", sandbox.Unready)
		w.HelmOp("web", "dependsOn: [{name: db}]")
		w.HelmOp("db", "helm: {values: {workload: ready}}")
		w.Eventually(w.NotReady("HelmOp", "web", "Bundle db is NotReady"))
		w.Now(w.Field("HelmOp", "web", ".status.display.state", "WaitApplied"), w.Field("HelmOp", "web", ".status.display.error", ""))
		one.API.SetWorkloads(w.NS, "db", "")
		w.Eventually(w.Ready("HelmOp", "web"))
		w.Consistently(w.WarnedTimes("HelmOp", "web", 0))
	})
}

func TestMissingSourceIsOneSentence(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		w.Cluster("two")
		w.HelmOp("web", copying("login"))
		const sentence = `Secret "login" not found in namespace "$NS": create it there`
		w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "$NS/two", sentence), w.In(one.ClusterNS).NotReady("BundleDeployment", "web", "login"))
		w.Consistently(framework.Matches(w, "web", func(op *fleet.HelmOp) error {
			for _, c := range op.Status.Conditions {
				if c.Type == fleet.ConditionReady && (strings.Count(c.Message, "login") != 1 || !strings.HasSuffix(c.Message, w.Expand(sentence)+"]")) {
					return framework.Expect(false, "the message is %q", c.Message)
				}
			}
			return nil
		}), w.WarnedTimes("HelmOp", "web", 1))

		w.HelmOp("web", copying("login", "ConfigMap/settings"))
		w.Eventually(w.NotReady("HelmOp", "web", `Secret "login" and ConfigMap "settings" not found in namespace "$NS": create them there]`))
	})
}
