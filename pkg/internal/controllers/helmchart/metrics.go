package helmchart

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

func (c *controller) addMetrics() error {
	return c.Metrics.Gauge("drover_helmcharts", "Served HelmCharts by state.", []string{"state"}, func(report func(float64, ...string)) {
		counts := map[corev1.ConditionStatus]float64{}
		for _, chart := range c.charts.In(c.options.Namespace) {
			ready := slices.IndexFunc(chart.Status.Conditions, func(c helmv1.Condition) bool { return c.Type == conditionReady })
			if ready >= 0 && !c.ignores(chart) {
				counts[chart.Status.Conditions[ready].Status]++
			}
		}
		report(counts[corev1.ConditionTrue], "Ready")
		report(counts[corev1.ConditionFalse]+counts[corev1.ConditionUnknown], "NotReady")
	})
}
