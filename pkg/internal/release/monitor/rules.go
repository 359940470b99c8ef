package monitor

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	rules "github.com/drover-io/drover/pkg/internal/desired/readiness"
)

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
