package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// warnedTimes checks how many Warning Events an object has had, repeats included.
func (w *workspace) warnedTimes(kind, name string, want int32) check {
	return func() error {
		var count int32
		var messages []string
		for _, event := range w.Events(kind, name) {
			if event.Type == corev1.EventTypeWarning {
				count, messages = count+max(event.Count, 1), append(messages, event.Message)
			}
		}
		return expect(count == want, "%s has had %d Warning Events, want %d: %q", w.title(kind, name), count, want, messages)
	}
}

func TestWorkloadThatNeverBecomesReadyGetsOneWarning(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		for _, s := range []*site{one, two} {
			s.API.SetWorkloads(w.NS, "web", sandbox.Unready)
		}
		w.HelmOp("web", "helm: {values: {workload: ready}}")
		w.annotate("HelmOp", "web", fleet.AnnotationProgressDeadline, "2s")
		w.Eventually(w.Event("HelmOp", "web", "Warning", "deployment.apps $NS/web"),
			w.Condition("HelmOp", "web", "ProgressDeadlineExceeded", "True", "$NS/one", "$NS/two"))
		w.Consistently(w.warnedTimes("HelmOp", "web", 1), w.warnedTimes("Bundle", "web", 0))
		for _, s := range []*site{one, two} {
			s.API.SetWorkloads(w.NS, "web", "")
		}
		w.Eventually(w.Ready("HelmOp", "web"), w.lacksCondition("HelmOp", "web", "ProgressDeadlineExceeded"))
	})
}

func TestWaitingForADependencyIsNoFailure(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		one.API.SetWorkloads(w.NS, "db", sandbox.Unready)
		w.HelmOp("web", "dependsOn: [{name: db}]")
		w.HelmOp("db", "helm: {values: {workload: ready}}")
		w.Eventually(w.NotReady("HelmOp", "web", "Bundle db is NotReady"))
		w.Now(w.Field("HelmOp", "web", ".status.display.state", "WaitApplied"), w.Field("HelmOp", "web", ".status.display.error", ""))
		one.API.SetWorkloads(w.NS, "db", "")
		w.Eventually(w.Ready("HelmOp", "web"))
		w.Consistently(w.warnedTimes("HelmOp", "web", 0))
	})
}

func TestMissingSourceIsOneSentence(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		w.Cluster("two")
		w.HelmOp("web", copying("login"))
		const sentence = `Secret "login" not found in namespace "$NS": create it there`
		w.Eventually(w.NotReady("HelmOp", "web", "$NS/one", "$NS/two", sentence), w.In(one.ClusterNS).NotReady("BundleDeployment", "web", "login"))
		w.Consistently(matches(w, "web", func(op *fleet.HelmOp) error {
			for _, c := range op.Status.Conditions {
				if c.Type == fleet.ConditionReady && (strings.Count(c.Message, "login") != 1 || !strings.HasSuffix(c.Message, w.Expand(sentence)+"]")) {
					return expect(false, "the message is %q", c.Message)
				}
			}
			return nil
		}), w.warnedTimes("HelmOp", "web", 1))

		w.HelmOp("web", copying("login", "ConfigMap/settings"))
		w.Eventually(w.NotReady("HelmOp", "web", `Secret "login" and ConfigMap "settings" not found in namespace "$NS": create them there]`))
	})
}
