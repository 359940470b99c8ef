package monitor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/summary"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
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
	for n, message := range result.Message {
		result.Message[n] = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
	}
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
