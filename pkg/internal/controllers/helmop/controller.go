// Package helmop turns each HelmOp into a Bundle with exact chart versions, and
// reports the Bundle's progress on it.
package helmop

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 8

// state is what is kept for one HelmOp between runs.
type state struct {
	lookups lookupState
	// createdBundle is the Bundle that this process made for it, until that has been removed or orphaned.
	createdBundle types.UID
}

type helmOpController = controller.Controller[fleet.HelmOp, fleet.HelmOpStatus, state]

type reconciler struct {
	*clients.Management
	versions *versionResolver
}

// Register adds the HelmOp controller.
func Register(ctx context.Context, m *clients.Management, charts *source.Charts) error {
	r := &reconciler{Management: m}
	c := controller.New(ctx, controller.Config[fleet.HelmOp, fleet.HelmOpStatus, state]{
		Client:         m.HelmOps,
		Queue:          m.QueueOptions("helmops", workers),
		SetFinalizers:  m.HelmOps.AddFinalizer,
		FleetFinalizer: fleet.FleetFinalizerHelmOp,
		CloseState:     func(s *state) { s.lookups.replace(nil) },
		Reconcile:      r.reconcile,
		Finalize:       r.finalize,
		Gone:           r.deleteCreatedBundle,
		Status: controller.StatusConfig[fleet.HelmOp, fleet.HelmOpStatus]{
			Of:         func(op *fleet.HelmOp) *fleet.HelmOpStatus { return &op.Status },
			Conditions: func(s *fleet.HelmOpStatus) []fleet.Condition { return s.Conditions },
			Recorder:   m.Recorder,
		},
	})
	r.versions = newVersionResolver(ctx, m.QueueOptions("versions", 2*workers), charts, c)
	m.HelmOps.OnChange(ctx, "drover-helmop", c.OnChange)
	return watch(ctx, m)
}

func (r *reconciler) reconcile(ctx context.Context, op *fleet.HelmOp, s *state) (*fleet.HelmOpStatus, error) {
	stored, err := r.findBundle(ctx, op)
	if err != nil {
		return nil, err
	}
	out := r.syncBundle(ctx, op, stored, s)
	if out.bundle, err = r.passOnPause(op, out.bundle); err != nil {
		out.err = errors.Join(out.err, err)
	} else if !fault.IsPermanent(out.err) && !fault.IsWaiting(out.err) {
		// Only these need a retry: what mends the other errors is watched.
		err = out.err
	}
	return r.statusOf(op, out), err
}

// syncBundle reads the inputs, builds the Bundle and applies it. If it fails or has to wait, the stored Bundle stays as it is.
func (r *reconciler) syncBundle(ctx context.Context, op *fleet.HelmOp, stored *fleet.Bundle, s *state) outcome {
	in, err := desired.ReadHelmOp(r.Reader(), op, stored)
	if err != nil {
		return outcome{bundle: stored, err: err}
	}
	out := outcome{bundle: stored, versions: r.versions.resolve(&in, &s.lookups)}
	if out.versions.pending {
		out.waiting = "looking up the chart's version"
		return out
	}
	bundle, err := desired.BundleFor(in)
	if err != nil {
		out.err = err
		return out
	}
	switch applied, err := r.applyBundle(ctx, op, bundle, s); {
	case fault.IsWaiting(err):
		out.waiting = err.Error()
	case err != nil:
		out.err = err
	default:
		out.bundle = applied
	}
	return out
}
