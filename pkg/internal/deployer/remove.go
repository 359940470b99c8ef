package deployer

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
)

// remove is the deployer's half of a removal: it uninstalls, prunes, and sets status.removed.
// The server then drops the deployment's finalizer.
func (r *reconciler) remove(ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, report *report) error {
	if bd.Status.Removed {
		return nil
	}
	err := r.uninstall(ctx, bd, state, &report.status)
	if err != nil {
		// Only the text is kept, so that the removal is retried whatever kind of error this is.
		err = errors.New("removing the release: " + err.Error())
	} else {
		// The release's name stays until now, since it tells a retry that the deployment has used its namespace.
		report.status.Removed, report.status.Release = true, ""
	}
	report.setDeployed(err)
	return err
}

func (r *reconciler) uninstall(
	ctx context.Context, bd *fleet.BundleDeployment, state *deploymentState, next *fleet.BundleDeploymentStatus,
) error {
	if status.IsFleetAgent(bundleOf(bd).Name, bd.Labels) {
		return nil
	}
	as, err := r.accounts.choose(ctx, bd)
	if err != nil {
		return err
	}
	in, options := r.baseInputs(bd), bd.Spec.Options
	in.User = as.user
	namespace, holder := namespaceOf(bd, state, as), r.copies.For(bd, state.watch)
	if options.DeleteNamespace {
		// This has to be known before the removal takes the evidence away.
		if err := namespace.noteUse(ctx, r.ownerOf(bd), holder.Held()); err != nil {
			return err
		}
	}

	want := releaseWithoutChart(bd, in)
	want.Removal.User = as.user
	want.Waiting = r.waitReporter(ctx, bd, state)
	want.Complete = func() (release.Desired, error) { return r.declaredRelease(ctx, bd, state, in) }
	deployed, isDeployed := deployedRef(bd)
	want.Deployed = deployed
	state.monitor.Close()
	if err := state.release.Remove(ctx, want); err != nil {
		return err
	}
	if isDeployed && deployed != want.Ref {
		previous := want
		previous.Ref = deployed
		if err := state.release.Remove(ctx, previous); err != nil {
			return err
		}
	}
	if err := holder.Leave(ctx); err != nil {
		return err
	}
	state.uninstalled = true

	if options.KeepResources || validation.IsDNS1123Label(namespace.name) != nil {
		return nil
	}
	if mayLeaveFleetCopies(bd) {
		if err := pruneFleetCopies(ctx, r.Options, bd, want.Ref); err != nil {
			return err
		}
	}
	if err := namespace.unmarkAllBut(ctx, "", next); err != nil || !options.DeleteNamespace {
		return err
	}
	return namespace.delete(ctx, r.AgentNamespace(), func() bool {
		return r.copies.AnyKept(ctx, namespace.name) || othersUseNamespace(r.Inbox, bd)
	})
}

// othersUseNamespace reports whether another deployment has a release, or leaves its objects, in bd's release namespace.
func othersUseNamespace(inbox Inbox, bd *fleet.BundleDeployment) bool {
	return slices.ContainsFunc(inbox.Deployments(), func(other *fleet.BundleDeployment) bool {
		stays := !other.Spec.Remove || other.Spec.Options.KeepResources
		return other.Name != bd.Name && stays && other.Spec.Options.ReleaseNamespace() == bd.Spec.Options.ReleaseNamespace()
	})
}
