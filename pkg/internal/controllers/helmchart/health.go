package helmchart

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/readiness"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/release/monitor"
)

// notReadyError says which objects of a deployed release are not ready. Their next change is watched.
type notReadyError struct {
	error
	failed bool
}

func (e notReadyError) Unwrap() error { return e.error }

// checkHealth goes on where helm-controller stops: it runs the tests of a deployed release once all of its objects are
// ready, and after that watches the kinds that have a rule of readiness.
func (r *reconciler) checkHealth(
	ctx context.Context, in helmchart.Inputs, s *state, want release.Desired, result *release.Result,
) error {
	if result.AwaitsTests(want) {
		if err := r.checkObjects(ctx, in, s, want, *result); err != nil {
			return err
		}
		// A retry keeps showing the failure that caused it.
		if conditionOf(r.status.latest(in.Chart), conditionFailed).Status != corev1.ConditionTrue {
			r.status.showDeploying(in.Chart, s, release.ErrAwaitsTests.Error(), in.Unsupported())
		}
		tested, err := s.handle.Test(ctx, want)
		tested.Notices, tested.Left = slices.Concat(result.Notices, tested.Notices), result.Left
		if *result = tested; err != nil {
			return err
		}
		if result.AwaitsTests(want) {
			// Its record has changed meanwhile, or is yet to be verified. Either starts another reconcile.
			return notReadyError{error: fault.Waiting("%w", release.ErrAwaitsTests)}
		}
	}
	ruled := *result
	ruled.Objects = slices.DeleteFunc(slices.Clone(ruled.Objects), func(object release.Object) bool {
		_, hasRule := readiness.RuleFor(want.Readiness, object.GVK)
		return !hasRule
	})
	if len(ruled.Objects) == 0 {
		s.stopMonitor()
		return nil
	}
	return r.checkObjects(ctx, in, s, want, ruled)
}

func (r *reconciler) checkObjects(
	ctx context.Context, in helmchart.Inputs, s *state, want release.Desired, result release.Result,
) error {
	key := keyOf(in.Chart)
	if s.monitor == nil {
		shared, err := r.user.monitorOn(r.local, want.User)
		if err != nil {
			return err
		}
		s.monitor = shared.Open(func() { r.controller.Add(key) })
	}
	report, err := s.monitor.Check(ctx, result, monitor.Rules{Readiness: want.Readiness, Secrets: want.Secrets})
	if err != nil {
		return err
	}
	if report.Recheck > 0 {
		r.controller.AddAfter(key, report.Recheck)
	}
	// Drift is not a HelmChart's concern, but an object that is gone cannot be ready.
	missing := slices.DeleteFunc(report.Modified, func(m fleet.ModifiedStatus) bool { return !m.Missing })
	if len(missing)+len(report.NotReady) == 0 {
		return nil
	}
	return notReadyError{
		error:  fault.Waiting("%s", status.ObjectsMessage(missing, report.NotReady)),
		failed: slices.ContainsFunc(report.NotReady, func(n fleet.NonReadyStatus) bool { return n.Summary.Error }),
	}
}

func (s *state) stopMonitor() {
	if s.monitor != nil {
		s.monitor.Close()
		s.monitor = nil
	}
}
