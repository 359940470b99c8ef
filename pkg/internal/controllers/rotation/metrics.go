package rotation

import (
	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

func addMetrics(m *metrics.Metrics, cached *rotations) error {
	return m.Readiness("Rotation", func(report func(string, string, metrics.State)) {
		for _, rot := range cached.In("") {
			state := status.Readiness(rot, rot.Status.Conditions)
			if rot.Status.Phase == drover.Halted || rot.Status.Phase == drover.RolledBack {
				state = metrics.Failed
			}
			report(rot.Namespace, rot.Name, state)
		}
	})
}
