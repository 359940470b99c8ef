package helmchart

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
)

func addMetrics(m *metrics.Metrics, o objects) error {
	return m.Gauge("drover_helmcharts", "Served HelmCharts by state.", []string{"state"}, func(report func(float64, ...string)) {
		counts := map[corev1.ConditionStatus]float64{}
		for _, chart := range o.charts.In(o.options.Namespace) {
			if !o.ignores(chart) {
				counts[conditionOf(chart.Status, conditionReady).Status]++
			}
		}
		report(counts[corev1.ConditionTrue], "Ready")
		report(counts[corev1.ConditionFalse]+counts[corev1.ConditionUnknown], "NotReady")
	})
}
