package deployer

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// withdrawalPause keeps a status that cannot be written from making a busy loop.
const withdrawalPause = 250 * time.Millisecond

// testWhenReady runs the chart's tests if the objects of the deployed revision are ready. Until then it does not
// wait, since their next change starts another reconcile.
func testWhenReady(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState,
	want release.Desired, deployed release.Result,
) (result release.Result, err error) {
	if status.Available(bd) {
		// An upgrade for a copy or for valuesFrom keeps the deployment's ID, so Ready has to be withdrawn first.
		state.enqueueAfter(withdrawalPause)
		return deployed, nil
	}
	// The check that follows reports an error.
	objects, err := state.monitor.Check(ctx, deployed, monitorRules(bd, want))
	if err != nil || len(objects.NotReady) > 0 {
		return deployed, nil
	}
	result, err = work.GuardValue(state.log, func() (release.Result, error) { return state.release.Test(ctx, want) })
	result.Notices = slices.Concat(deployed.Notices, result.Notices)
	result.Written = slices.Concat(deployed.Written, result.Written)
	return result, err
}

// setAwaitsTests keeps a deployment whose objects are ready from being so itself.
func (r *report) setAwaitsTests() {
	r.status.Ready = false
	status.SetCondition(&r.status.Conditions, fleet.Condition{
		Type: fleet.ConditionMonitored, Status: corev1.ConditionFalse, ObservedGeneration: r.bd.Generation,
		Reason: fleet.ReasonWaiting, Message: release.ErrAwaitsTests.Error(),
	})
}
