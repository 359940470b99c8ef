package helmchart

import (
	"errors"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

func addMetrics(m *metrics.Metrics, o objects) error {
	byState := m.Gauge("drover_helmcharts", "Served HelmCharts by state.", []string{"state"},
		func(report func(float64, ...string)) {
			counts := map[corev1.ConditionStatus]float64{}
			for _, chart := range o.charts.In(o.options.Namespace) {
				if !o.ignores(chart) {
					counts[conditionOf(chart.Status, conditionReady).Status]++
				}
			}
			report(counts[corev1.ConditionTrue], "Ready")
			report(counts[corev1.ConditionFalse]+counts[corev1.ConditionUnknown], "NotReady")
		})
	return errors.Join(byState, m.Readiness(chartKind.Kind, func(report func(string, string, metrics.State)) {
		for _, chart := range o.charts.In(o.options.Namespace) {
			// One that has never named a chart gets no status.
			if !o.ignores(chart) && (hasFinalizer(chart) || !helmchart.IsEmpty(chart)) {
				report(chart.Namespace, chart.Name, stateOf(chart))
			}
		}
	}))
}

func stateOf(chart *helmv1.HelmChart) metrics.State {
	ready := conditionOf(chart.Status, conditionReady)
	// helm-controller's own CRD drops the generation from a condition.
	current := ready.ObservedGeneration == 0 || ready.ObservedGeneration == chart.Generation
	switch {
	case ready.Status == corev1.ConditionTrue && current && chart.DeletionTimestamp == nil:
		return metrics.Ready
	case conditionOf(chart.Status, conditionFailed).Status == corev1.ConditionTrue:
		return metrics.Failed
	}
	return metrics.NotReady
}
