package deployer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/dynamic"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// planRestarts fixes the content of the copies that the rest of a reconcile goes by. Those that were just delivered
// count as they were then, since the values were read after that, and a newer content has not been deployed.
func (r *reconciler) planRestarts(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, delivered []copies.Copy,
) (restart.Plan, error) {
	others := slices.DeleteFunc(r.copies.For(bd, state.watch).InPlace(), func(c copies.Copy) bool {
		same := func(other copies.Copy) bool { return other.Namespace == c.Namespace && other.ID == c.ID }
		return slices.ContainsFunc(delivered, same)
	})
	return state.restarter.Plan(bd, slices.Concat(delivered, others), func() ([]byte, error) {
		return r.Connection.Releases.Key(ctx, "content of copies")
	})
}

// restartWorkloads restarts, as the deployment's account, those that use a copy with new content.
func (r *reconciler) restartWorkloads(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, run *running,
) restart.Outcome {
	outcome := state.restarter.Sync(ctx, run.plan, run.objects.Workloads, restart.Client{
		Secrets: run.want.Secrets,
		Connect: func() (dynamic.Interface, error) {
			as, err := r.accounts.choose(ctx, bd)
			if err != nil {
				return nil, err
			}
			caller, err := as.caller(ctx)
			if err != nil {
				return nil, err
			}
			return dynamic.NewForConfigAndClient(caller.Config, caller.HTTP)
		},
	})
	state.addNotices(outcome.Notices...)
	if outcome.Unlabelled != nil {
		state.logger().Warn(state.masked(outcome.Unlabelled.Error()))
	}
	if outcome.Again > 0 {
		state.enqueueAfter(outcome.Again)
	}
	return outcome
}

// running is what a reconcile knows of the release that runs, and of its copies. Its revision is zero if there is none.
type running struct {
	release.Result
	plan restart.Plan
	// want has the chart and the values only if attempted is set. err then says how that attempt ended.
	want      release.Desired
	attempted bool
	err       error

	// These are filled in once the objects have been checked, or checkErr says why they could not be.
	objects  monitor.Report
	restarts restart.Outcome
	checkErr error
}

// reportProgress tells each Rotation how far the content of its source has come.
func (r *reconciler) reportProgress(ctx context.Context, state *deploymentState, report *report, run *running) {
	for _, c := range run.plan.Copies {
		held := fleet.HeldCopy{Kind: c.Kind, Namespace: c.Namespace, Name: c.Name}
		if c.Version != "" {
			held.CopyProgress = r.progressOf(ctx, state, report.bd, run, c)
			held.Waiting, held.Failure = state.statusText(held.Waiting), state.statusText(held.Failure)
		}
		report.progress = append(report.progress, held)
	}
}

func (r *reconciler) progressOf(
	ctx context.Context, state *deploymentState, bd *fleet.BundleDeployment, run *running, c copies.Copy,
) fleet.CopyProgress {
	if c.Stale {
		return fleet.CopyProgress{Waiting: "the copy cannot be written: see the deployment's condition Deployed"}
	}
	if run.checkErr != nil {
		return fleet.CopyProgress{Version: c.Version, Waiting: run.checkErr.Error()}
	}
	// An invalid reference is reported by the attempt to deploy.
	sources, _ := ValuesSources(bd.Spec.Options)
	current := restart.Release{NotReady: run.objects.NotReady, Failed: run.restarts.Failed}
	current.Rendered = run.LookedUp(release.LookupKey(c.Resource().Resource, c.Namespace, c.Name)) ||
		slices.ContainsFunc(sources, func(s ValuesSource) bool {
			return s.Kind == c.Kind && s.Namespace == c.Namespace && s.Name == c.Name
		})
	if current.Rendered {
		if err := r.checkUpgraded(ctx, state, bd, run); run.attempted && fault.IsPermanent(err) {
			return fleet.CopyProgress{Version: c.Version, Failure: err.Error()}
		} else if err != nil {
			return fleet.CopyProgress{Version: c.Version, Waiting: "the release has yet to be upgraded: " + err.Error()}
		}
	}
	for _, object := range run.objects.Workloads {
		workload, err := object.Decode()
		if err != nil {
			return fleet.CopyProgress{Version: c.Version, Waiting: err.Error()}
		}
		current.Workloads = append(current.Workloads, workload)
	}
	return run.plan.Progress(c, current)
}

// checkUpgraded says why the revision that runs was not rendered from the copies as they are now.
func (r *reconciler) checkUpgraded(
	ctx context.Context, state *deploymentState, bd *fleet.BundleDeployment, run *running,
) error {
	want, cause := run.want, run.err
	if !run.attempted {
		in, listed := r.baseInputs(bd), copies.Listed(bd)
		in.Copies = slices.DeleteFunc(slices.Clone(run.plan.Copies), func(c copies.Copy) bool {
			return c.Namespace != bd.Spec.Options.ReleaseNamespace() || !slices.Contains(listed, c.ID)
		})
		var err error
		if want, err = r.declaredRelease(ctx, bd, state, in); err != nil {
			return err
		}
	}
	switch {
	case run.DeployedFrom(want) && run.AwaitsTests(want):
		return cmp.Or(cause, release.ErrAwaitsTests)
	case run.DeployedFrom(want):
		return nil
	}
	return cmp.Or(cause, errors.New("the deployment is paused or held back"))
}
