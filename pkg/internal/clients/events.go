package clients

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/status"
)

const maxEventMessage = 2 << 10

// Warn records an Event on obj for each trouble that its conditions have come to report.
func (c *Core) Warn(obj runtime.Object, before, after []fleet.Condition) {
	for _, condition := range status.Warnings(before, after) {
		c.Recorder.Event(obj, corev1.EventTypeWarning, status.EventReason(condition), status.Clip(condition.Message, maxEventMessage))
	}
}
