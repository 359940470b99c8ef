package helmchart

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/release"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

const (
	conditionReady       = "Ready"
	conditionFailed      = "Failed"
	conditionUnsupported = "Unsupported"
	conditionLeftovers   = "Leftovers"

	reasonDeployed        = "Deployed"
	reasonDeploying       = "Deploying"
	reasonTakeover        = "WaitingForJob"
	reasonWaiting         = "Waiting"
	reasonInvalid         = "InvalidSpec"
	reasonDeployFailed    = "DeployFailed"
	reasonUninstallFailed = "UninstallFailed"
	reasonNoEffect        = "NoEffect"
	// helm-controller's spellings, for its condition and its Event.
	reasonHelmVersion = "Unsupported version"
	eventHelmVersion  = "UnsupportedVersion"

	maxMessage = 4096
)

// outcome is what one run found.
type outcome struct {
	// release is nil if the run did not get that far.
	release *release.Result
	// config is the HelmChartConfig that the run used, if any.
	config    *helmv1.HelmChartConfig
	err       error
	deploying bool
	// waiting says what Helm waits for while it is deploying.
	waiting     string
	unsupported []plan.FieldError
}

func statusOf(chart *helmv1.HelmChart, seen outcome) helmv1.HelmChartStatus {
	status := chart.Status
	status.ObservedGeneration = chart.Generation
	if seen.release != nil {
		status.Version, status.Revision = seen.release.ChartVersion, seen.release.Revision
	}
	if status.Revision > 0 {
		// Until the release is adopted, this is the only sign that it was helm-controller's.
		status.JobName = ""
	}

	ready := helmv1.Condition{Type: conditionReady, Status: corev1.ConditionFalse}
	failed := helmv1.Condition{Type: conditionFailed, Status: corev1.ConditionFalse}
	switch {
	case seen.deploying:
		ready.Reason, ready.Message = reasonDeploying, cmp.Or(shorten(seen.waiting), "Helm is at work")
	case seen.err == nil:
		deployed := editionOf(chart, seen.config)
		status.ConfigUID, status.ConfigGeneration = deployed.config, deployed.configGeneration
		ready.Status, ready.Reason = corev1.ConditionTrue, reasonDeployed
		ready.Message = fmt.Sprintf("release %s is at revision %d, with chart version %s", plan.ReleaseRef(chart), status.Revision, status.Version)
	default:
		if ready.Reason, ready.Message = reasonOf(chart, seen), shorten(seen.err.Error()); ready.Reason != reasonTakeover {
			failed.Status, failed.Reason, failed.Message = corev1.ConditionTrue, ready.Reason, ready.Message
		}
	}
	status.Conditions = []helmv1.Condition{ready, failed}
	if len(seen.unsupported) > 0 {
		var sentences []string
		for _, field := range seen.unsupported {
			sentences = append(sentences, field.Error())
		}
		status.Conditions = append(status.Conditions, helmv1.Condition{
			Type: conditionUnsupported, Status: corev1.ConditionTrue, Reason: reasonNoEffect, Message: shorten(strings.Join(sentences, "; ")),
		})
	}
	if seen.release != nil && len(seen.release.Left) > 0 {
		var sentences []string
		for _, left := range seen.release.Left {
			sentences = append(sentences, left.Error())
		}
		status.Conditions = append(status.Conditions, helmv1.Condition{
			Type: conditionLeftovers, Status: corev1.ConditionTrue, Reason: release.ReasonUnverified, Message: shorten(strings.Join(sentences, ". ")),
		})
	}
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = chart.Generation
	}
	return status
}

func reasonOf(chart *helmv1.HelmChart, seen outcome) string {
	switch {
	case errors.Is(seen.err, errJobAtWork):
		return reasonTakeover
	case errors.Is(seen.err, plan.ErrHelmVersion):
		return reasonHelmVersion
	case chart.DeletionTimestamp != nil:
		return reasonUninstallFailed
	case fault.IsWaiting(seen.err):
		return reasonWaiting
	case seen.release == nil && fault.IsPermanent(seen.err):
		return reasonInvalid
	}
	return reasonDeployFailed
}

func shorten(message string) string {
	if len(message) > maxMessage {
		message = message[:maxMessage] + "..."
	}
	// The API server would replace broken text, and the status would then never match.
	return strings.ToValidUTF8(message, "")
}

func conditionOf(status helmv1.HelmChartStatus, conditionType string) helmv1.Condition {
	if i := slices.IndexFunc(status.Conditions, func(c helmv1.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return status.Conditions[i]
	}
	return helmv1.Condition{}
}

// current returns chart with the latest status that is known.
func (m *memory) current(chart *helmv1.HelmChart) *helmv1.HelmChart {
	if m.written == nil || !applyset.Newer(m.written, chart) {
		return chart
	}
	copied := *chart
	copied.Status = m.written.Status
	return &copied
}

// report writes the status if it differs, and returns the error that decides about a retry.
func (c *controller) report(chart *helmv1.HelmChart, m *memory, seen outcome) error {
	chart = m.current(chart)
	status := statusOf(chart, seen)
	// Where helm-controller's own CRD is installed, the API server drops the fields that it lacks.
	// The second test keeps each run from writing them again.
	if reflect.DeepEqual(status, chart.Status) || reflect.DeepEqual(status, m.sent) && reflect.DeepEqual(chart.Status, m.stored) {
		return seen.err
	}
	// A patch, because an edit that arrived meanwhile must not make the outcome of this generation fail.
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", chart.UID}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	written, err := c.charts.Patch(chart.Namespace, chart.Name, types.JSONPatchType, patch, "status")
	switch {
	case apierrors.IsNotFound(err):
		return seen.err
	case err != nil:
		return fmt.Errorf("writing the status: %w", err)
	}
	m.written, m.sent, m.stored = written, status, written.Status
	c.announce(chart, status)
	return seen.err
}

// announce turns what is new in status into Events.
func (c *controller) announce(chart *helmv1.HelmChart, status helmv1.HelmChartStatus) {
	ready, before := conditionOf(status, conditionReady), conditionOf(chart.Status, conditionReady)
	switch {
	case ready.Message == before.Message || ready.Reason == reasonDeploying:
	case ready.Status == corev1.ConditionTrue || ready.Reason == reasonTakeover:
		c.Recorder.Event(chart, corev1.EventTypeNormal, ready.Reason, ready.Message)
	default:
		c.Log.WithField("helmchart", chart.Namespace+"/"+chart.Name).Warn(ready.Message)
		c.Recorder.Event(chart, corev1.EventTypeWarning, strings.Replace(ready.Reason, reasonHelmVersion, eventHelmVersion, 1), ready.Message)
	}
	if now := conditionOf(status, conditionUnsupported); now.Message != "" && now.Message != conditionOf(chart.Status, conditionUnsupported).Message {
		c.Recorder.Event(chart, corev1.EventTypeWarning, now.Reason, now.Message)
	}
}

// reportProgress withdraws Ready before Helm runs. A retry keeps showing the failure that caused it.
func (c *controller) reportProgress(in plan.Inputs, m *memory) {
	chart := m.current(in.Chart)
	if max(chart.Status.ObservedGeneration, m.sent.ObservedGeneration) != chart.Generation || conditionOf(chart.Status, conditionReady).Status == corev1.ConditionTrue {
		// If this write fails, the one that follows Helm says more.
		_ = c.report(chart, m, outcome{deploying: true, unsupported: in.Unsupported()})
	}
}

// reportWaiting returns the function that shows what Helm waits for.
func (c *controller) reportWaiting(chart *helmv1.HelmChart, m *memory, unsupported []plan.FieldError) func(string) {
	return func(message string) {
		// An edit or a deletion that came meanwhile waits for the same thing.
		if now := c.charts.Cached(chart.Namespace, chart.Name); now != nil && now.UID == chart.UID && now.Generation > chart.Generation {
			chart = now
		}
		// If this write fails, the one that follows Helm says more.
		_ = c.report(chart, m, outcome{deploying: true, waiting: message, unsupported: unsupported})
	}
}

// reportEmpty is for a HelmChart that names no chart. As helm-controller does, it writes nothing to one that was never served.
func (c *controller) reportEmpty(chart *helmv1.HelmChart, m *memory) error {
	err := fault.Permanent("the HelmChart has neither chart nor chartContent, so nothing is installed or changed; set one of them")
	if hasFinalizer(chart) {
		return c.report(chart, m, outcome{err: err})
	}
	if current := editionOf(chart, nil); m.seen != current {
		m.seen = current
		c.Recorder.Event(chart, corev1.EventTypeWarning, reasonInvalid, err.Error())
	}
	return nil
}
