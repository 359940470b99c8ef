package helmchart

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

const (
	// ConditionHeld is on the HelmCharts that Drover would serve, while helm-controller does.
	ConditionHeld = "HelmControllerRunning"
	reasonHeld    = "HoldingOff"
	// rewriteEvery keeps Drover from racing a helm-controller that drops the condition.
	rewriteEvery = 30 * time.Second
)

// holdOff reports whether a helm-controller serves the chart, which may be nil. Drover then writes nothing but the reason.
func (c *controller) holdOff(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, m *memory) (bool, error) {
	if chart != nil && c.options.Name != DefaultName && chart.Annotations[AnnotationManagedBy] == "" &&
		(chart.Namespace == metav1.NamespaceSystem || chart.Spec.Bootstrap) {
		// Side by side, a new chart goes to whoever is first, and the cluster's own must stay with the cluster's controller.
		if reason, err := c.rivals().Serving(ctx, DefaultName, key.Namespace); reason != "" || err != nil {
			return true, err
		}
	}
	reason, err := c.rivals().Serving(ctx, c.options.Name, key.Namespace)
	switch {
	case reason == "":
		m.heldFor = ""
		return err != nil, err
	case chart == nil:
		c.forget(key)
		return true, nil
	case c.ignores(chart) || isEmpty(chart):
		return true, nil
	}
	// It may run Jobs meanwhile, which have to be looked for again.
	m.cleared = false
	return true, c.reportHeld(key, chart, m, "Drover holds off, since "+reason)
}

// reportHeld adds the reason to the status that helm-controller has written.
func (c *controller) reportHeld(key types.NamespacedName, chart *helmv1.HelmChart, m *memory, message string) error {
	if conditionOf(chart.Status, ConditionHeld).Message == message {
		return nil
	}
	if left := rewriteEvery - time.Since(m.heldAt); left > 0 && m.heldFor == message {
		c.queue.AddAfter(key, left)
		return nil
	}
	next := chart.DeepCopy()
	next.Status.Conditions = append(slices.DeleteFunc(next.Status.Conditions, func(condition helmv1.Condition) bool {
		return condition.Type == ConditionHeld || condition.Type == conditionReady
	}),
		helmv1.Condition{Type: conditionReady, Status: corev1.ConditionFalse, Reason: reasonHeld, Message: message, ObservedGeneration: chart.Generation},
		helmv1.Condition{Type: ConditionHeld, Status: corev1.ConditionTrue, Reason: reasonHeld, Message: message, ObservedGeneration: chart.Generation},
	)
	written, err := c.charts.UpdateStatus(next)
	if err != nil {
		return err
	}
	if m.heldFor != message {
		c.Log.WithField("helmchart", key.String()).Warn(message)
		c.Recorder.Event(chart, corev1.EventTypeWarning, ConditionHeld, message)
	}
	m.written, m.heldAt, m.heldFor = written, time.Now(), message
	return nil
}

func isEmpty(chart *helmv1.HelmChart) bool {
	return chart.Spec.Chart == "" && chart.Spec.ChartContent == ""
}

// enqueueAll has every chart looked at again.
func (c *controller) enqueueAll() {
	for _, chart := range c.charts.In(c.options.Namespace) {
		c.charts.Enqueue(chart.Namespace, chart.Name)
	}
}
