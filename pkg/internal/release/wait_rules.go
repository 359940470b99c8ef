package release

import (
	"context"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/readiness"
)

// readyByRule asks the user's rule in place of Helm's. An object that has failed by it ends the wait.
func (w *waiter) readyByRule(ctx context.Context, rule fleet.ReadinessRule, i item) (bool, error) {
	live, err := w.objects.get(i)
	if err != nil || live == nil {
		return false, err
	}
	verdict, err := readiness.Evaluate(ctx, rule, live)
	if verdict.Failed {
		return false, fault.Permanent("%s: %s", i.id(), w.objects.secrets().Reply(verdict.Message))
	}
	return verdict.Ready, err
}
