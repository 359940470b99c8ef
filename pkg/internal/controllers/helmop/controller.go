// Package helmop turns each HelmOp into a Bundle with exact chart versions, and
// reports the Bundle's progress on it.
package helmop

import (
	"cmp"
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/types"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 8

// state is what is kept for one HelmOp between runs.
type state struct {
	lookups lookupState
	history historyset.State
	// createdBundle is the Bundle that this process made for it, until that has been removed or orphaned.
	createdBundle types.UID
}

type reconciler struct {
	*clients.Management
	versions *versionResolver
}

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
			Of:            func(op *fleet.HelmOp) *fleet.HelmOpStatus { return &op.Status },
			Conditions:    func(s *fleet.HelmOpStatus) []fleet.Condition { return s.Conditions },
			SetConditions: func(s *fleet.HelmOpStatus, conditions []fleet.Condition) { s.Conditions = conditions },
			Recorder:      m.Recorder,
		},
	})
	lookups := m.QueueOptions("versions", 2*workers)
	r.versions = &versionResolver{ctx: ctx, log: lookups.Log, charts: charts, helmOps: c}
	r.versions.queue = work.New(ctx, lookups, r.versions.run)
	m.HelmOps.OnChange(ctx, "drover-helmop", c.OnChange)
	return watch(ctx, m)
}

func (r *reconciler) reconcile(ctx context.Context, op *fleet.HelmOp, s *state) (*fleet.HelmOpStatus, error) {
	stored, err := r.findBundle(ctx, op)
	if err != nil {
		return nil, err
	}
	past, err := historyset.Read(ctx, r.Management, op, op.Status.HistoryStatus, &s.history)
	if err != nil {
		return nil, err
	}
	out := outcome{bundle: stored, history: past}
	r.writeBundle(ctx, op, r.declare(op, s, &out), s, &out)
	if out.bundle, err = r.passOnPause(op, out.bundle); err == nil && out.err != nil {
		out.bundle, err = r.passOnVerifySecret(ctx, op, out.bundle, s)
	}
	if err != nil {
		out.err = errors.Join(out.err, err)
	} else if !fault.IsPermanent(out.err) && !fault.IsWaiting(out.err) {
		// Only these need a retry: what mends the other errors is watched.
		err = out.err
	}
	return r.statusOf(op, out), errors.Join(err, out.recordErr)
}

// declare reads the inputs and builds the Bundle. If that fails or has to wait, it returns nil and out says why.
func (r *reconciler) declare(op *fleet.HelmOp, s *state, out *outcome) *fleet.Bundle {
	in, err := desired.ReadHelmOp(r.Reader(), op, out.bundle)
	if err = cmp.Or(err, in.Verification.Err); err != nil {
		out.err = err
		return nil
	}
	if out.versions = r.versions.resolve(&in, &s.lookups); out.versions.pending {
		out.waiting = "looking up the chart's version"
		return nil
	}
	bundle, err := desired.BundleFor(in)
	if out.err = err; err != nil {
		return nil
	}
	return bundle
}
