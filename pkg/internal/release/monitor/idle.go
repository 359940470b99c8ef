package monitor

import (
	"encoding/base64"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/pkg/internal/release"
)

// benignConditions lists conditions that say how an object is meant to be, and that Wrangler's summary would count.
var benignConditions = []map[string]string{
	{"type": "Paused"},
	// An autoscaler is idle while its target is scaled to zero.
	{"type": "ScalingActive", "reason": "ScalingDisabled"},
}

// isIdle reports whether an object waits on purpose, has finished, or is ready by its operator's word.
func isIdle(obj *unstructured.Unstructured) bool {
	flag := func(path ...string) bool {
		value, _, _ := unstructured.NestedBool(obj.Object, path...)
		return value
	}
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
		return flag("spec", "suspend") && failure == ""
	case "Deployment.apps":
		return flag("spec", "paused") && hasObserved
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
