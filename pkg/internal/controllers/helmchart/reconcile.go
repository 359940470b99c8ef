package helmchart

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
	"github.com/drover-io/drover/pkg/internal/source"
)

// reconcile deploys the release of a HelmChart that this controller serves, and returns its status.
func (r *reconciler) reconcile(ctx context.Context, chart *helmv1.HelmChart, s *state) (*helmv1.HelmChartStatus, error) {
	if helmchart.IsEmpty(chart) {
		return r.status.ofEmpty(chart, s), nil
	}
	config := r.configOf(chart)
	if pause := s.debounce.pause(generationsOf(chart, config), time.Now()); pause > 0 {
		r.controller.AddAfter(keyOf(chart), pause)
		return nil, nil
	}
	chart, err := r.claim(chart)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil, err
	}

	in := r.read(chart, config)
	var result *release.Result
	if err == nil {
		// A panic is caught here, so that it reaches the status.
		result, err = work.GuardValue(r.Log, func() (*release.Result, error) { return r.deploy(ctx, in, s) })
	}
	r.status.recordNotices(chart, result)
	if errors.Is(err, errOutdated) || ctx.Err() != nil {
		return nil, err
	}
	status := r.status.next(chart, s, outcome{release: result, config: config, unsupported: in.Unsupported(), err: err})
	return status, r.requeue(keyOf(chart), err)
}

// deploy applies the values Secret and the release. The result is nil if it did not get as far as the release.
func (r *reconciler) deploy(ctx context.Context, in helmchart.Inputs, s *state) (*release.Result, error) {
	if err := takeOver(ctx, r.K8s, in.Chart, s); err != nil {
		return nil, err
	}
	s.served = true
	declared, err := helmchart.ReleaseFor(in)
	var secretErr error
	if declared.ValuesSecret != nil {
		// Helm does not read the Secret, so the release goes ahead even if this fails.
		secretErr = r.values.apply(ctx, in.Chart, declared.ValuesSecret)
	}
	if err != nil {
		return nil, err
	}
	result, err := r.ensureRelease(ctx, in, declared, s)
	return result, cmp.Or(err, secretErr)
}

// ensureRelease hands the release to the engine, which gives up if the inputs change while it works.
func (r *reconciler) ensureRelease(
	ctx context.Context, in helmchart.Inputs, declared helmchart.Release, s *state,
) (_ *release.Result, err error) {
	key, want := keyOf(in.Chart), declared.Desired(r.sources)
	if want.User, err = r.user.name(ctx); err != nil {
		return nil, err
	}
	if want.BeforeInstall, err = r.namespaceCreator(in.Chart, want.User); err != nil {
		return nil, err
	}
	want.Retry = in.Chart.Annotations[fleet.AnnotationSync]
	want.Obsolete = func() bool { return r.outdated(in) }
	want.FewerPatches = func(ctx context.Context) error { return r.checkPatchesRemoved(ctx, in) }
	want.Waiting = r.status.showWaiting(in.Chart, s, in.Unsupported())

	// The engine asks for the chart only when it is about to act. The download comes
	// first, since it is slow, and the inputs must be current when it ends.
	var unconfirmed error
	load := want.Load
	showProgress := sync.OnceFunc(func() { r.status.showProgress(in, s) })
	confirm := sync.OnceFunc(func() { unconfirmed = r.confirm(in) })
	want.Load = func(ctx context.Context) (release.Chart, error) {
		showProgress()
		ctx = source.WithWarnings(ctx, func(message string) {
			r.Recorder.Event(in.Chart, corev1.EventTypeWarning, source.ReasonDigestMismatch, message)
		})
		chart, err := r.download(source.WithRetry(ctx, want.Retry), in, declared.Source.Access, load)
		if errors.Is(err, errOutdated) {
			unconfirmed = err
		}
		if err != nil {
			return chart, err
		}
		confirm()
		return chart, unconfirmed
	}

	result, err := r.handle(key, s).Ensure(ctx, want)
	s.installed = s.installed || r.local.Releases.MarksOf(want.Ref) == ownerOf(key).Marks()
	if err == nil {
		err = r.checkHealth(ctx, in, s, want, &result)
	}
	switch {
	case unconfirmed != nil:
		return nil, unconfirmed
	case err != nil && r.outdated(in):
		return &result, errOutdated
	}
	return &result, err
}

// namespaceCreator returns the function that creates the release's namespace as user, or nil if there is no need.
func (r *reconciler) namespaceCreator(chart *helmv1.HelmChart, user string) (func(context.Context) error, error) {
	name := helmchart.Namespace(chart)
	existing := r.Namespaces.Cached("", name)
	if existing != nil && existing.DeletionTimestamp != nil {
		// Nothing can be installed there, and the status has to go on showing that something was.
		return nil, fault.Waiting("namespace %q is being deleted", name)
	}
	if name == chart.Namespace || existing != nil {
		return nil, nil
	}
	if err := helmchart.CheckMissingNamespace(chart); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error {
		caller, err := r.local.As(ctx, user)
		if err != nil {
			return err
		}
		return release.CreateNamespace(ctx, caller, name)
	}, nil
}
