package monitor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/release"
)

// maxPatch bounds the patch that a status shows.
const maxPatch = 1024

// Rules narrow what counts as not ready, and as drift.
type Rules struct {
	IgnoreConditions []map[string]string
	ComparePatches   []fleet.ComparePatch
	// Readiness replaces the built-in rules, and IgnoreConditions, for some kinds.
	Readiness []fleet.ReadinessRule
	// Secrets are masked in messages. If there are any, a patch shows no values at all, since a chart may have reshaped
	// them.
	Secrets redact.Values
}

// evaluator holds what the evaluations of one release's objects have in common.
type evaluator struct {
	Rules
	result release.Result
	// key changes with the rules, and with whether values may be shown.
	key string
	// goneJobs holds what is known of the Jobs that are gone.
	goneJobs map[fleet.ResourceKey]jobOutcome
}

func newEvaluator(result release.Result, rules Rules) *evaluator {
	// Secrets are gathered from maps, and their order must not change the key.
	rules.Secrets = slices.Sorted(slices.Values(rules.Secrets))
	return &evaluator{Rules: rules, result: result, key: naming.Hash(fmt.Sprint(rules, result.LooksUp))}
}

func (ev *evaluator) evaluate(ctx context.Context, object release.Object, live *liveObject) (*evaluation, error) {
	key := keyOfObject(object)
	v := &evaluation{declared: &object.JSON[0], rules: ev.key}
	if live == nil {
		return v, ev.evaluateAbsent(v, object)
	}

	actual, err := live.decode()
	if err != nil {
		return nil, err
	}
	v.version, v.created = live.version, new(actual.GetCreationTimestamp())
	if live.holder.String() != ev.result.String() {
		v.modified = &fleet.ModifiedStatus{ResourceKey: key, Missing: true, Exist: true}
		if live.holder.Name == "" {
			// Nobody else claims it: its marks were stripped, as "kubectl replace" does.
			v.wanted = object.JSON
		}
		return v, nil
	}

	wanted, err := object.Decode()
	if err != nil {
		return nil, err
	}
	if drift := ev.drift(key, wanted, actual, live.autoscaled); len(drift) > 0 {
		v.modified = &fleet.ModifiedStatus{ResourceKey: key, Patch: ev.describe(key, drift)}
		if v.wanted, err = json.Marshal(wanted.Object); err != nil {
			return nil, err
		}
	}
	summary, ready, err := ev.readiness(ctx, object.GVK, actual)
	if err != nil {
		return nil, err
	}
	if !ready {
		for n, message := range summary.Message {
			// It is masked first, since a value that is cut in two would not be found.
			message = ev.Secrets.Reply(message)
			summary.Message[n] = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
		}
		v.notReady = &fleet.NonReadyStatus{ResourceKey: key, UID: actual.GetUID(), Summary: summary}
		v.hasPods, v.unboundClass = release.HasPods(actual), unboundClass(actual)
		if summary.ByRule {
			// A claim that waits for its first consumer is ready only by the built-in rule.
			v.unboundClass = ""
		}
	}
	return v, nil
}

// evaluateAbsent evaluates an object that does not exist. One that Kubernetes has removed by design is not missing.
func (ev *evaluator) evaluateAbsent(v *evaluation, object release.Object) error {
	key := keyOfObject(object)
	if mayBeMissing(ev.ComparePatches, key) {
		return nil
	}
	declared, err := object.Decode()
	if err != nil || expires(declared) {
		return err
	}
	// A Job that went unseen, as while Drover was down, is taken to have finished. Running it again is the greater
	// harm.
	if end := ev.goneJobs[key]; (release.HasTTL(declared) || end.hadTTL) && !end.unfinished {
		if end.failure != "" {
			v.notReady = &fleet.NonReadyStatus{ResourceKey: key, Summary: fleet.ObjectSummary{
				State: "failed", Error: true,
				Message: []string{"the Job failed, and its TTL has removed it: an upgrade runs it again"},
			}}
		}
		return nil
	}
	v.modified = &fleet.ModifiedStatus{ResourceKey: key, Missing: true}
	if object.Resource != nil {
		v.wanted = object.JSON
	}
	return nil
}

// drift returns the declared fields that actual lacks or has otherwise. It first
// gives wanted the actual values of the fields that do not count, so that a correction keeps them.
func (ev *evaluator) drift(key fleet.ResourceKey, wanted, actual *unstructured.Unstructured, autoscaled bool) map[string]any {
	wanted.SetGroupVersionKind(actual.GroupVersionKind())
	release.FoldStringData(wanted)
	release.KeepStoredVersions(wanted, actual)
	if unstructured.SetNestedField(wanted.Object, "Helm", "metadata", "labels", release.LabelManagedBy) != nil {
		wanted.SetLabels(map[string]string{release.LabelManagedBy: "Helm"})
	}
	ignored := append(ignoredPaths(ev.ComparePatches, key), filledInByOthers(wanted)...)
	if autoscaled || ev.withinAutoscaler(actual) {
		ignored = append(ignored, []string{"spec", "replicas"})
	}
	for _, path := range ignored {
		takeActual(wanted.Object, actual.Object, path)
	}
	return difference(wanted, actual)
}

// withinAutoscaler reports whether the release's own autoscaler allows the replicas that a workload has.
func (ev *evaluator) withinAutoscaler(workload *unstructured.Unstructured) bool {
	replicas, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	for _, object := range ev.result.Objects {
		if !found || object.Namespace != workload.GetNamespace() {
			continue
		}
		var scaler struct {
			Spec struct {
				ScaleTargetRef           autoscalingv2.CrossVersionObjectReference
				MinReplicas, MaxReplicas *int64
			}
		}
		isScaler := object.GVK.Kind == "HorizontalPodAutoscaler" || object.GVK.Kind == "ScaledObject"
		if !isScaler || json.Unmarshal(object.JSON, &scaler) != nil {
			continue
		}
		spec, target := scaler.Spec, scaler.Spec.ScaleTargetRef
		if target.Name == workload.GetName() && (target.Kind == workload.GetKind() || target.Kind == "") &&
			(spec.MaxReplicas == nil || ptr.Deref(spec.MinReplicas, 1) <= replicas && replicas <= *spec.MaxReplicas) {
			return true
		}
	}
	return false
}

func (ev *evaluator) describe(key fleet.ResourceKey, drift map[string]any) string {
	var shown any = drift
	if key.Kind == "Secret" || len(ev.Secrets) > 0 || ev.result.LooksUp {
		shown = withoutValues(drift)
	}
	// What was decoded from JSON can be encoded again.
	data, _ := json.Marshal(shown)
	if len(data) > maxPatch {
		data, _ = json.Marshal(withoutValues(drift))
	}
	if len(data) > maxPatch {
		return string([]rune(string(data[:maxPatch]))) + "…"
	}
	return string(data)
}

func withoutValues(drift map[string]any) any {
	return values.MapScalars(drift, func(any) any { return redact.Mask })
}
