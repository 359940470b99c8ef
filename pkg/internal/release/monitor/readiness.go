package monitor

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rancher/wrangler/v3/pkg/summary"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	rules "github.com/drover-io/drover/pkg/internal/desired/readiness"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/release"
)

const (
	maxMessages = 5
	maxMessage  = 512
)

// readiness evaluates an object by Wrangler's summarizers and by kstatus. It may change the object.
func readiness(obj *unstructured.Unstructured, ignore []map[string]string) (result fleet.ObjectSummary, ready bool) {
	kind := obj.GroupVersionKind()
	if kind.Group == "" && (kind.Kind == "Secret" || kind.Kind == "ConfigMap") && obj.GetDeletionTimestamp() == nil {
		return result, true
	}
	dropConditions(obj, slices.Concat(ignore, benignConditions))
	if isIdle(obj) {
		return result, true
	}

	summarized := summary.Summarize(obj)
	result = fleet.ObjectSummary{
		State: summarized.State, Message: summarized.Message,
		Error: summarized.Error, Transitioning: summarized.Transitioning,
	}
	if computed, err := kstatus.Compute(obj); err == nil && computed.Status != kstatus.CurrentStatus {
		if !result.Error && !result.Transitioning {
			result.State = strings.ToLower(computed.Status.String())
		}
		result.Error = result.Error || computed.Status == kstatus.FailedStatus
		result.Transitioning = result.Transitioning || computed.Status != kstatus.FailedStatus
		if computed.Message != "" && !slices.Contains(result.Message, computed.Message) {
			result.Message = append(result.Message, computed.Message)
		}
	}
	result.Message = result.Message[:min(len(result.Message), maxMessages)]
	return result, !result.Error && !result.Transitioning
}

func dropConditions(obj *unstructured.Unstructured, ignore []map[string]string) {
	status, _ := obj.Object["status"].(map[string]any)
	conditions, ok := status["conditions"].([]any)
	if !ok {
		return
	}
	status["conditions"] = slices.DeleteFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		return slices.ContainsFunc(ignore, func(pairs map[string]string) bool {
			for key, value := range pairs {
				if fmt.Sprint(condition[key]) != value {
					return false
				}
			}
			return len(pairs) > 0
		})
	})
}

// benignConditions lists conditions that say how an object is meant to be, and that Wrangler's summary would count.
var benignConditions = []map[string]string{
	{"type": "Paused"},
	// An autoscaler is idle while its target is scaled to zero.
	{"type": "ScalingActive", "reason": "ScalingDisabled"},
}

// isIdle reports whether an object waits on purpose, has finished, or is ready by its operator's word.
func isIdle(obj *unstructured.Unstructured) bool {
	if succeeded, _ := release.OutcomeOf(obj); succeeded && release.HasTTL(obj) {
		// Its deletion, which takes a moment, is part of its design.
		return true
	}
	observed, hasObserved, _ := unstructured.NestedInt64(obj.Object, "status", "observedGeneration")
	if obj.GetDeletionTimestamp() != nil || hasObserved && observed != obj.GetGeneration() {
		return false
	}
	switch obj.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		_, failure := release.OutcomeOf(obj)
		return values.At(obj.Object, "spec", "suspend") == true && failure == ""
	case "Deployment.apps":
		return values.At(obj.Object, "spec", "paused") == true && hasObserved
	case "DaemonSet.apps":
		var set appsv1.DaemonSet
		return runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &set) == nil && hasObserved &&
			set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType &&
			set.Status.NumberAvailable >= set.Status.DesiredNumberScheduled
	case "Pod":
		gates, _, _ := unstructured.NestedSlice(obj.Object, "spec", "schedulingGates")
		return len(gates) > 0
	}
	if release.NewBuiltIn(obj.GroupVersionKind()) != nil {
		return false
	}
	conditions, _, _ := unstructured.NestedSlice(obj.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		about, says := condition["observedGeneration"].(int64)
		return condition["type"] == "Ready" && condition["status"] == "True" && (!says || about == obj.GetGeneration())
	})
}

// expires reports whether Kubernetes itself removes an object of this declaration when its time is up. Jobs have a rule
// of their own.
func expires(declared *unstructured.Unstructured) bool {
	switch declared.GroupVersionKind().GroupKind().String() {
	case "CertificateSigningRequest.certificates.k8s.io", "Event", "Event.events.k8s.io":
		return true
	case "Secret":
		release.FoldStringData(declared)
		encoded, _, _ := unstructured.NestedString(declared.Object, "data", "expiration")
		text, _ := base64.StdEncoding.DecodeString(encoded)
		expiration, err := time.Parse(time.RFC3339, string(text))
		return declared.Object["type"] == string(corev1.SecretTypeBootstrapToken) &&
			err == nil && time.Now().After(expiration)
	}
	return false
}

// jobOutcome is what is known of a Job that is gone.
type jobOutcome struct {
	uid types.UID
	// unfinished marks one that someone deleted while it ran, and hadTTL one that its cluster would remove.
	unfinished, hadTTL bool
	// failure is why it failed, if it did.
	failure string
}

func outcomeOf(job *unstructured.Unstructured) jobOutcome {
	succeeded, failure := release.OutcomeOf(job)
	return jobOutcome{
		uid: job.GetUID(), unfinished: !succeeded && failure == "", hadTTL: release.HasTTL(job), failure: failure,
	}
}

// readiness asks the user's rule for the kind, or else the built-in ones.
func (ev *evaluator) readiness(
	ctx context.Context, kind schema.GroupVersionKind, obj *unstructured.Unstructured,
) (summary fleet.ObjectSummary, ready bool, _ error) {
	rule, hasRule := rules.RuleFor(ev.Readiness, kind)
	if !hasRule {
		summary, ready = readiness(obj, ev.IgnoreConditions)
		return summary, ready, nil
	}
	verdict, err := rules.Evaluate(ctx, rule, obj)
	summary = fleet.ObjectSummary{
		State: "in-progress", Error: verdict.Failed, Transitioning: !verdict.Failed,
		ByRule: true, Message: []string{verdict.Message},
	}
	if verdict.Failed {
		summary.State = "failed"
	}
	return summary, verdict.Ready, err
}
