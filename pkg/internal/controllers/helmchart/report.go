package helmchart

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// statusReporter tells the user how a HelmChart is doing, in its status and in Events. It is the controller's client.
type statusReporter struct {
	*clients.Core
	*chartClient
	controller *chartController
}

// UpdateStatus writes a status as a patch, because an edit that arrived
// meanwhile must not keep the outcome of this generation from being shown.
func (r statusReporter) UpdateStatus(chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	value, _ := json.Marshal(chart.Status) // This type always encodes.
	patch := fmt.Appendf(nil,
		`[{"op":"test","path":"/metadata/uid","value":%q},{"op":"add","path":"/status","value":%s}]`, chart.UID, value)
	before := r.latest(chart)
	written, err := r.Patch(chart.Namespace, chart.Name, types.JSONPatchType, patch, "status")
	if err != nil {
		return nil, err
	}
	s := r.controller.State(keyOf(chart))
	s.sent, s.stored = chart.Status, written.Status
	r.recordChanges(chart, before)
	return written, nil
}

// latest returns the newest status that is known for chart, which a write during this run may have changed.
func (r statusReporter) latest(chart *helmv1.HelmChart) helmv1.HelmChartStatus {
	if now := r.controller.Latest(keyOf(chart)); now != nil && now.UID == chart.UID {
		return now.Status
	}
	return chart.Status
}

// next returns the status to write, or nil if there is no need.
func (r statusReporter) next(chart *helmv1.HelmChart, s *state, o outcome) *helmv1.HelmChartStatus {
	status := statusOf(chart, o)
	// Where helm-controller's own CRD is installed, the API server drops the fields
	// that it lacks. Without this check, each run would write them again.
	if reflect.DeepEqual(status, s.sent) && reflect.DeepEqual(r.latest(chart), s.stored) {
		return nil
	}
	return &status
}

// ofEmpty is next for a HelmChart that names no chart. As helm-controller does, it writes nothing to one that was never served.
func (r statusReporter) ofEmpty(chart *helmv1.HelmChart, s *state) *helmv1.HelmChartStatus {
	err := fault.Permanent("the HelmChart has neither chart nor chartContent, so nothing is installed or changed; " +
		"set one of them")
	if hasFinalizer(chart) {
		return r.next(chart, s, outcome{err: err})
	}
	if current := generationsOf(chart, nil); s.debounce.seen != current {
		s.debounce.seen = current
		r.Recorder.Event(chart, corev1.EventTypeWarning, reasonInvalid, err.Error())
	}
	return nil
}

// showProgress withdraws Ready before Helm runs. A retry keeps showing the failure that caused it.
func (r statusReporter) showProgress(in helmchart.Inputs, s *state) {
	status := r.latest(in.Chart)
	edited := max(status.ObservedGeneration, s.sent.ObservedGeneration) != in.Chart.Generation
	if edited || conditionOf(status, conditionReady).Status == corev1.ConditionTrue {
		r.showDeploying(in.Chart, s, "", in.Unsupported())
	}
}

// showWaiting returns the function that shows what Helm waits for.
func (r statusReporter) showWaiting(chart *helmv1.HelmChart, s *state, unsupported []helmchart.FieldError) func(string) {
	return func(message string) {
		// An edit or a deletion that came meanwhile waits for the same thing.
		if now := r.controller.Latest(keyOf(chart)); now != nil && now.UID == chart.UID && now.Generation > chart.Generation {
			chart = now
		}
		r.showDeploying(chart, s, message, unsupported)
	}
}

func (r statusReporter) showDeploying(chart *helmv1.HelmChart, s *state, waiting string, unsupported []helmchart.FieldError) {
	// If this write fails, the one that follows Helm says more.
	_ = r.controller.WriteStatus(chart, r.next(chart, s, outcome{deploying: true, waiting: waiting, unsupported: unsupported}))
}

// recordChanges records an Event for what chart's status says and the one before did not.
func (r statusReporter) recordChanges(chart *helmv1.HelmChart, before helmv1.HelmChartStatus) {
	switch ready := conditionOf(chart.Status, conditionReady); {
	case ready.Message == conditionOf(before, conditionReady).Message || ready.Reason == reasonDeploying:
	case ready.Reason == reasonNotReady:
	case ready.Status == corev1.ConditionTrue || ready.Reason == reasonTakeover:
		r.Recorder.Event(chart, corev1.EventTypeNormal, ready.Reason, ready.Message)
	default:
		if ready.Reason == reasonHelmVersion {
			ready.Reason = eventHelmVersion
		}
		r.Log.WithField("helmchart", keyOf(chart).String()).Warn(ready.Message)
		r.Recorder.Event(chart, corev1.EventTypeWarning, ready.Reason, ready.Message)
	}
	unsupported := conditionOf(chart.Status, conditionUnsupported)
	if unsupported.Message != "" && unsupported.Message != conditionOf(before, conditionUnsupported).Message {
		r.Recorder.Event(chart, corev1.EventTypeWarning, unsupported.Reason, unsupported.Message)
	}
}

// recordNotices records an Event for each thing that the engine has to say. result may be nil.
func (r statusReporter) recordNotices(chart *helmv1.HelmChart, result *release.Result) {
	if result == nil {
		return
	}
	for _, notice := range result.Notices {
		eventType := corev1.EventTypeNormal
		if notice.Reason == release.ReasonUnverified {
			eventType = corev1.EventTypeWarning
		}
		r.Recorder.Event(chart, eventType, notice.Reason, notice.Message)
	}
}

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
