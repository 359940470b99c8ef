package deployer

import (
	"cmp"
	"context"
	"errors"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// standBy handles a deployment whose release must not change now, such as a paused or frozen one. It still adopts
// what an earlier Cluster deployed for it, keeps its copies current unless it has a hold, and reports on what runs.
func (r *reconciler) standBy(ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, report *report) error {
	in := r.baseInputs(bd)
	ref, deployed := deployedRef(bd)
	if bd.Spec.DeploymentID == "" && !bd.IsSuspended() {
		return r.observe(ctx, ref, state, report, in, nil)
	}
	holder := r.copies.For(bd, state.watch)
	copiesErr := errors.Join(r.claimDelivered(ctx, bd, holder), holder.Refresh(ctx))
	report.setCopiesError(copiesErr)
	if !deployed {
		// A deployment that was restored without its status may have a release all the same.
		found, err := r.Connection.Releases.Releases(ctx, release.Secrets)
		ref = releaseRef(in.DeploymentName, bd.Spec.Options)
		owner := r.ownerOf(bd).Marks().Owner
		if !slices.ContainsFunc(found, func(f release.Found) bool { return f.Ref == ref && f.Marks.Owner == owner }) {
			return cmp.Or(err, r.observe(ctx, release.Ref{}, state, report, in, nil), copiesErr)
		}
	}
	return cmp.Or(r.observe(ctx, ref, state, report, in, nil), copiesErr)
}

// claimDelivered claims the listed copies that are there already, if the deployment's account may write them.
func (r *reconciler) claimDelivered(ctx context.Context, bd *fleet.BundleDeployment, holder copies.Holder) error {
	ids, err := holder.Unclaimed(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	as, err := r.accounts.choose(ctx, bd)
	if err != nil {
		return err
	}
	if err := as.mayWrite(ctx, bd.Spec.Options.ReleaseNamespace(), ids); err != nil {
		return err
	}
	holder.Claim(ids)
	return nil
}

// observe reports on a release, if ref names one, and does not upgrade it.
// cause is the failure that keeps it from being upgraded, if there is one.
func (r *reconciler) observe(
	ctx context.Context, ref release.Ref, state *deploymentState, report *report, in ReleaseInputs, cause error,
) error {
	plan, err := r.planRestarts(ctx, report.bd, state, nil)
	if err != nil {
		report.setObjects(monitor.Report{}, err)
		return err
	}
	run := &running{plan: plan, want: releaseWithoutChart(report.bd, in), err: cause}
	if ref.Name == "" {
		r.reportProgress(ctx, state, report, run)
		return nil
	}
	state.monitor.Track(ref)
	if run.Result, run.checkErr = state.release.Observe(ctx, ref); run.checkErr != nil {
		report.setObjects(monitor.Report{}, run.checkErr)
		r.reportProgress(ctx, state, report, run)
		return run.checkErr
	}
	if run.Unverified && report.bd.Spec.DeploymentID != "" && run.Ref == run.want.Ref {
		// The record is checked against its declaration, and signed. A failure changes nothing,
		// since the check is made again before anything relies on the record.
		declared, err := r.declaredRelease(ctx, report.bd, state, in)
		if err == nil {
			var verified release.Result
			verified, err = state.release.Verify(ctx, declared)
			state.addNotices(verified.Notices...)
		}
		if err != nil {
			state.logger().Warnf("Verifying the record of release %s: %s", run.Ref, state.masked(err.Error()))
		}
	}
	// The values are not at hand to be masked, so none is shown.
	run.LooksUp = true
	return r.checkObjects(ctx, state, report, run)
}
