package helmchart

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

const (
	// ConditionHeld is on the HelmCharts that Drover would serve, while helm-controller does.
	ConditionHeld = "HelmControllerRunning"
	reasonHeld    = "HoldingOff"
	// rewriteEvery keeps Drover from racing a helm-controller that drops the condition.
	rewriteEvery = 30 * time.Second
)

// holdOff reports whether a helm-controller serves the chart. Drover then writes nothing but the reason.
func (r *reconciler) holdOff(ctx context.Context, chart *helmv1.HelmChart, s *state) (bool, error) {
	if r.options.Name != DefaultName && chart.Annotations[helmchart.AnnotationManagedBy] == "" &&
		(chart.Namespace == metav1.NamespaceSystem || chart.Spec.Bootstrap) {
		// Side by side, a new chart goes to whoever is first. The cluster's own charts must stay with its own controller.
		if reason, err := r.helmControllers().Serving(ctx, DefaultName, chart.Namespace); reason != "" || err != nil {
			return true, err
		}
	}
	reason, err := r.helmControllers().Serving(ctx, r.options.Name, chart.Namespace)
	switch {
	case reason == "":
		s.heldFor = ""
		return err != nil, err
	case r.ignores(chart) || helmchart.IsEmpty(chart):
		return true, nil
	}
	// It may run Jobs meanwhile, which have to be looked for again.
	s.takenOver = false
	return true, r.reportHeld(chart, s, "Drover holds off, since "+reason)
}

// reportHeld adds the reason to the status that helm-controller has written.
// Unlike the other status writes it is an update, so that it never overwrites a newer one of helm-controller's.
func (r *reconciler) reportHeld(chart *helmv1.HelmChart, s *state, message string) error {
	if conditionOf(chart.Status, ConditionHeld).Message == message {
		return nil
	}
	if s.heldFor == message && !r.controller.Due(keyOf(chart), s.heldAt.Add(rewriteEvery)) {
		return nil
	}
	ready := helmv1.Condition{Reason: reasonHeld, Message: message, ObservedGeneration: chart.Generation}
	held := ready
	ready.Type, ready.Status = conditionReady, corev1.ConditionFalse
	held.Type, held.Status = ConditionHeld, corev1.ConditionTrue

	next := chart.DeepCopy()
	others := slices.DeleteFunc(next.Status.Conditions, func(c helmv1.Condition) bool {
		return c.Type == ConditionHeld || c.Type == conditionReady
	})
	next.Status.Conditions = append(others, ready, held)
	written, err := r.charts.UpdateStatus(next)
	if err != nil {
		return err
	}
	r.controller.Wrote(written)
	if s.heldFor != message {
		r.Log.WithField("helmchart", keyOf(chart).String()).Warn(message)
		r.Recorder.Event(chart, corev1.EventTypeWarning, ConditionHeld, message)
	}
	s.heldAt, s.heldFor = time.Now(), message
	return nil
}
