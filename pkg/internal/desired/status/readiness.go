package status

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
)

// Readiness sums up an object by its condition Ready. One of an earlier generation does not make it Ready.
func Readiness(obj metav1.Object, conditions []fleet.Condition) metrics.State {
	switch ready := Find(conditions, fleet.ConditionReady); {
	case ready == nil:
	case ready.Status == corev1.ConditionTrue:
		if ready.ObservedGeneration == obj.GetGeneration() && obj.GetDeletionTimestamp() == nil {
			return metrics.Ready
		}
	case ready.Reason == fleet.ReasonError || IsTrue(conditions, fleet.ConditionRolledBack):
		return metrics.Failed
	}
	return metrics.NotReady
}
