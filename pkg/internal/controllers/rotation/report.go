package rotation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// statusDelay has a new phase, wave or source written at once, since scripts wait for those.
func statusDelay(stored, next *drover.Rotation, usual time.Duration) time.Duration {
	a, b := &stored.Status, &next.Status
	samePhases := slices.EqualFunc(a.Waves, b.Waves, func(x, y drover.WaveStatus) bool {
		return x.Phase == y.Phase && x.Approved == y.Approved
	})
	if samePhases && a.Phase == b.Phase && a.ObservedGeneration == b.ObservedGeneration &&
		a.SourceResourceVersion == b.SourceResourceVersion && a.ObservedRetry == b.ObservedRetry {
		return usual
	}
	return 0
}

// recordEvents records each step of a rotation. The controller's wrapper records its errors.
func (r *reconciler) recordEvents(old, now *drover.Rotation) {
	before, after := &old.Status, &now.Status
	if before.Version == "" || after.Version == "" {
		return
	}
	if after.Version != before.Version {
		r.Recorder.Eventf(now, corev1.EventTypeNormal, "Started", "%s %s has new content, version %s",
			now.Spec.Source.Kind, now.Spec.Source.Name, after.Version)
	}
	for _, wave := range after.Waves {
		var was drover.WaveStatus
		if i := slices.IndexFunc(before.Waves, func(w drover.WaveStatus) bool { return w.Name == wave.Name }); i >= 0 {
			was = before.Waves[i]
		}
		if wave.Approved && !was.Approved {
			r.Recorder.Eventf(now, corev1.EventTypeNormal, "Approved",
				"Wave %q is approved for version %s", wave.Name, after.Version)
		}
		if wave.Phase == drover.Complete && was.Phase != wave.Phase && wave.Clusters > 0 && after.Phase != drover.Complete {
			r.Recorder.Eventf(now, corev1.EventTypeNormal, "WaveComplete", "Wave %q has version %s", wave.Name, after.Version)
		}
	}
	if after.Phase == before.Phase && after.Version == before.Version && after.Wave == before.Wave {
		return
	}
	ready := status.Find(after.Conditions, fleet.ConditionReady)
	switch {
	case after.Phase == drover.Complete:
		r.Recorder.Eventf(now, corev1.EventTypeNormal, string(after.Phase), "Every copy has version %s", after.Version)
	case after.Phase == drover.AwaitingApproval:
		r.Recorder.Event(now, corev1.EventTypeNormal, string(after.Phase), ready.Message)
	case after.Phase != drover.Progressing && status.IsTrue(after.Conditions, fleet.ConditionAccepted):
		r.Recorder.Event(now, corev1.EventTypeWarning, string(after.Phase), ready.Message)
	}
}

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
