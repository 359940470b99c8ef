package deployer

import (
	"context"
	"errors"
	"slices"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/deployer/restart"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// errNotYet ends a reconcile without a status: what it lacks is on its way, and its arrival starts the next one.
var errNotYet = errors.New("not yet")

// reconcile brings about what one deployment declares, and returns its status.
func (r *reconciler) reconcile(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState,
) (*fleet.BundleDeploymentStatus, error) {
	if state.release == nil {
		r.open(bd, state)
	}
	defer state.stopUnusedWatches()
	bd = desired.WithEffectiveOptions(r.withHold(bd, state))
	state.noteDecrypted(r.Inbox, bd)
	report := newReport(bd, state)

	var err error
	switch spec := bd.Spec; {
	case spec.Remove && (spec.Hold == nil || bd.Status.Removed):
		err = r.remove(ctx, bd, state, report)
	case spec.Remove:
		// The hold came after the removal was asked for.
	case bd.IsSuspended() || spec.WaitingForValues || spec.DeploymentID == "" || isRetiring(bd):
		err = r.standBy(ctx, bd, state, report)
	default:
		err = r.deploy(ctx, bd, state, report)
	}
	if errors.Is(err, errNotYet) || ctx.Err() != nil {
		return nil, nil
	}
	if fault.IsWaiting(err) && fault.Delay(err) == 0 {
		// What it waits for is watched, so it needs no retry.
		err = nil
	}
	state.addNotices(r.copies.TakeNotices(bd.Name)...)
	holder := r.copies.For(bd, state.watch)
	report.waiting = append(holder.Waiting(), report.waiting...)
	if state.hideNameHashes {
		err = redact.NameHashesError(err)
	}
	return report.summarize(holder.Held()), err
}

// deploy reads the release's inputs, builds the release, applies it, prunes what it no longer needs, and checks its objects.
func (r *reconciler) deploy(ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, report *report) error {
	download := &chartDownload{inbox: r.Inbox, charts: r.Charts, bd: bd}
	p := prepared{inputs: r.baseInputs(bd)}
	deployed, isDeployed := deployedRef(bd)
	var want release.Desired
	var plan restart.Plan
	// A panic is turned into an error here, so that it reaches the status.
	err := work.Guard(r.Log, func() (err error) {
		if p, err = r.prepare(ctx, bd, state, p.inputs); err != nil {
			return err
		}
		p.inputs.Download = download.loadUntilEdited
		if want, err = ReleaseFor(bd, p.inputs); err != nil {
			return err
		}
		if plan, err = r.planRestarts(ctx, bd, state, p.delivery.Copies); err != nil {
			return err
		}
		want.AmendWorkload = plan.Amend
		want.BeforeInstall = func(context.Context) error { return p.namespace.create(ctx) }
		want.Obsolete = func() bool { return isObsolete(r.Inbox, bd) }
		want.Waiting = r.waitReporter(ctx, bd, state)
		want.Succeeds = r.predecessorsOf(bd)
		if want.Deployed = deployed; !isDeployed || isApplied(bd) {
			state.monitor.Track(want.Ref)
		}
		return p.namespace.mark(ctx, &report.status)
	})
	if errors.Is(err, errNotYet) {
		return err
	}
	if err != nil {
		state.attemptedID = bd.Spec.DeploymentID
		report.setDeployed(err)
		return errors.Join(err, r.observe(ctx, deployed, state, report, p.inputs, err))
	}

	result, err := ensure(ctx, state, want, p.delivery.Handover)
	if err == nil && result.AwaitsTests(want) {
		result, err = testWhenReady(ctx, bd, state, want, result)
	}
	state.addNotices(slices.Concat(download.notices, result.Notices, plan.Notices(result.Written))...)
	if slices.ContainsFunc(result.Notices, func(n release.Notice) bool { return n.Reason == release.ReasonUnverified }) {
		// A release that was left for lack of a signature belongs among the Cluster's Leftovers.
		r.tasks.Add(sweepTask)
	}
	if errors.Is(err, errNotYet) || download.cancelled || err != nil && isObsolete(r.Inbox, bd) {
		return errNotYet
	}
	gaveUp := fault.IsPermanent(err)
	if err == nil {
		// Where no upgrade was needed, the engine has rendered nothing.
		err = p.delivery.Handover.Rendered(result.Objects)
	}
	if err == nil {
		err = r.prune(ctx, bd, state, want.Ref, result)
	}
	state.attemptedID = bd.Spec.DeploymentID
	report.setAttempt(err, gaveUp, p.delivery.Altered)
	if gaveUp || err == nil && !result.AwaitsTests(want) {
		// A rollback passes a hold until its chart's tests have run too, or it would never be Ready.
		report.status.Rollback = bd.Spec.Rollback
	}

	// What a failed upgrade wrote differs from the revision that runs. That is nobody's edit, and its values are not shown.
	result.LooksUp = result.LooksUp || err != nil
	run := &running{Result: result, plan: plan, want: want, attempted: true, err: err}
	return errors.Join(err, p.delivery.Altered, r.checkObjects(ctx, state, report, run))
}

// ensure has the release engine install or upgrade the release. Only then may the chart take copies over.
func ensure(
	ctx context.Context, state *deploymentState, want release.Desired, handover *copies.Handover,
) (release.Result, error) {
	defer handover.End()
	want.Copies = handover
	return work.GuardValue(state.log, func() (release.Result, error) { return state.release.Ensure(ctx, want) })
}

// prune drops the copies that only the previous revision needed.
func (r *reconciler) prune(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, ref release.Ref, result release.Result,
) error {
	if !isApplied(bd) && r.contact.get().Leftovers != "" {
		// The new revision may have adopted some of them.
		r.tasks.AddAfter(sweepTask, sweepGrace)
	}
	if err := r.copies.For(bd, state.watch).Narrow(ctx); err != nil || !mayHaveFleetCopies(bd) && !tookOver(bd, result) {
		return err
	}
	return pruneFleetCopies(ctx, r.Options, bd, ref)
}

// isApplied reports whether the status says that the deployment's present revision has been applied.
func isApplied(bd *fleet.BundleDeployment) bool {
	return bd.Status.AppliedDeploymentID == bd.Spec.DeploymentID
}

// isObsolete reports whether the deployment has since been given another revision, or is to be removed.
func isObsolete(inbox Inbox, bd *fleet.BundleDeployment) bool {
	now := inbox.Deployment(bd.Name)
	return now != nil && now.Generation > bd.Generation &&
		(now.Spec.Remove && now.Spec.Hold == nil || now.Spec.DeploymentID != bd.Spec.DeploymentID && !now.IsSuspended())
}
