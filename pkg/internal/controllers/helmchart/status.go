package helmchart

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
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
	reasonNotReady        = "NotReady"
	reasonObjectFailed    = "ObjectFailed"
	reasonPatchesDropped  = "PatchesDropped"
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
	unsupported []helmchart.FieldError
}

func statusOf(chart *helmv1.HelmChart, o outcome) helmv1.HelmChartStatus {
	next := chart.Status
	next.ObservedGeneration = chart.Generation
	if o.release != nil {
		next.Version, next.Revision = o.release.ChartVersion, o.release.Revision
	}
	if next.Revision > 0 {
		// Until the release is adopted, this is the only sign that it was helm-controller's.
		next.JobName = ""
	}

	ready := helmv1.Condition{Type: conditionReady, Status: corev1.ConditionFalse}
	failed := helmv1.Condition{Type: conditionFailed, Status: corev1.ConditionFalse}
	switch {
	case o.deploying:
		ready.Reason, ready.Message = reasonDeploying, cmp.Or(status.Clip(o.waiting, maxMessage), "Helm is at work")
	case o.err == nil:
		deployed := generationsOf(chart, o.config)
		next.ConfigUID, next.ConfigGeneration = deployed.config, deployed.configGeneration
		ready.Status, ready.Reason = corev1.ConditionTrue, reasonDeployed
		ready.Message = fmt.Sprintf("release %s is at revision %d, with chart version %s",
			helmchart.ReleaseRef(chart), next.Revision, next.Version)
	default:
		ready.Reason, ready.Message = reasonOf(chart, o), status.Clip(o.err.Error(), maxMessage)
		if ready.Reason != reasonTakeover && ready.Reason != reasonNotReady {
			failed.Status, failed.Reason, failed.Message = corev1.ConditionTrue, ready.Reason, ready.Message
		}
	}
	next.Conditions = []helmv1.Condition{ready, failed}
	result := cmp.Or(o.release, &release.Result{})
	noEffect := slices.Clip(o.unsupported)
	for _, sentence := range result.UnmatchedPatches {
		noEffect = append(noEffect, helmchart.UnmatchedPatch(sentence))
	}
	next.Conditions = appendFindings(next.Conditions, conditionUnsupported, reasonNoEffect, noEffect, "; ")
	next.Conditions = appendFindings(next.Conditions, conditionLeftovers, release.ReasonUnverified, result.Left, ". ")
	for i := range next.Conditions {
		next.Conditions[i].ObservedGeneration = chart.Generation
	}
	return next
}

// appendFindings adds a condition that lists the findings, if there are any.
func appendFindings[E error](
	to []helmv1.Condition, conditionType, reason string, findings []E, separator string,
) []helmv1.Condition {
	if len(findings) == 0 {
		return to
	}
	var sentences []string
	for _, finding := range findings {
		sentences = append(sentences, finding.Error())
	}
	message := status.Clip(strings.Join(sentences, separator), maxMessage)
	return append(to, helmv1.Condition{Type: conditionType, Status: corev1.ConditionTrue, Reason: reason, Message: message})
}

func reasonOf(chart *helmv1.HelmChart, o outcome) string {
	notReady, isNotReady := errors.AsType[notReadyError](o.err)
	switch {
	case errors.Is(o.err, errJobRunning):
		return reasonTakeover
	case errors.Is(o.err, helmchart.ErrHelmVersion):
		return reasonHelmVersion
	case chart.DeletionTimestamp != nil:
		return reasonUninstallFailed
	case errors.Is(o.err, errPatchesDropped):
		return reasonPatchesDropped
	case isNotReady && notReady.failed:
		return reasonObjectFailed
	case isNotReady:
		return reasonNotReady
	case fault.IsWaiting(o.err):
		return reasonWaiting
	case o.release == nil && fault.IsPermanent(o.err):
		return reasonInvalid
	}
	return reasonDeployFailed
}

func conditionOf(status helmv1.HelmChartStatus, conditionType string) helmv1.Condition {
	if i := slices.IndexFunc(status.Conditions, func(c helmv1.Condition) bool { return c.Type == conditionType }); i >= 0 {
		return status.Conditions[i]
	}
	return helmv1.Condition{}
}
