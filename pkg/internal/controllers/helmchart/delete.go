package helmchart

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/release"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// labelConfigHash is on the records that helm-controller's Jobs write.
const labelConfigHash = "helmcharts.helm.cattle.io/configHash"

// reasonKept is that of the Event about a release that outlives its HelmChart.
const reasonKept = "ReleaseKept"

// errCacheBehind keeps the state of a key without a retry, since the watch is about to bring the HelmChart.
var errCacheBehind = fault.Permanent("the HelmChart exists, and is not in the cache yet")

// finalize uninstalls the release of a chart that is being deleted, unless the deletion orphans it.
func (r *reconciler) finalize(ctx context.Context, chart *helmv1.HelmChart, s *state) (*helmv1.HelmChartStatus, bool, error) {
	if !hasFinalizer(chart) {
		// Someone else's finalizer holds it. If ours was forced off, gone deals with that.
		return nil, true, nil
	}
	if !s.removed {
		orphaned, err := r.charts.Orphaned(chart)
		if err != nil {
			return nil, false, err
		}
		if orphaned {
			err = r.keepRelease(ctx, keyOf(chart), chart.UID, "was deleted with --cascade=orphan",
				helmchart.ReleaseRef(chart).Driver)
		} else {
			err = r.uninstall(ctx, chart, s)
		}
		switch {
		case ctx.Err() != nil:
			return nil, false, ctx.Err()
		case err != nil:
			return r.status.next(chart, s, outcome{err: err}), false, r.requeue(keyOf(chart), err)
		}
		s.served, s.removed = false, true
	}
	_, err := r.charts.SetFinalizers(chart, "", finalizer, legacyFinalizer)
	return nil, true, err
}

// uninstall removes the release and the values Secret. It needs none of the chart's
// inputs, which may be gone, unless it has to verify delete hooks that Drover did not sign.
func (r *reconciler) uninstall(ctx context.Context, chart *helmv1.HelmChart, s *state) error {
	key := keyOf(chart)
	if err := takeOver(ctx, r.K8s, chart, s); err != nil {
		return err
	}
	secret, err := r.values.get(ctx, key)
	if err != nil {
		return err
	}
	user, err := r.user.name(ctx)
	if err != nil {
		return err
	}
	// A release that Drover has not adopted goes only if helm-controller had it. One that was
	// installed by hand must outlive a HelmChart that never worked, such as one with a wrong repo.
	inherited := chart.Status.JobName != "" || secret == nil && !s.served
	removal := release.Desired{
		Ref:     helmchart.ReleaseRef(chart),
		Removal: release.Removal{Wait: true, User: user},
		Waiting: r.status.showWaiting(chart, s, nil),
		Adopt: func(existing release.Unmanaged) release.Adoption {
			if helmchart.SupportedVersion(chart) && (inherited || existing.Labels[labelConfigHash] != "") {
				return release.AdoptAlways
			}
			return release.AdoptNever
		},
		Complete: func() (release.Desired, error) {
			// The Config may be in deletion too, and still holds the values that the hooks were rendered with.
			declared, err := helmchart.ReleaseFor(r.read(chart, r.configs.Cached(key.Namespace, key.Name)))
			return declared.Desired(r.sources), err
		},
	}
	if err := r.removeRelease(ctx, chart, removal, s); err != nil {
		return err
	}
	if err := r.values.remove(ctx, key); err != nil || secret != nil {
		return err
	}
	return removeGenerated(ctx, chart, r.K8s.CoreV1().Secrets(key.Namespace), "Secret", helmchart.ValuesSecretName(key.Name))
}

// removeRelease uninstalls the release. Its records may have gone first, as they
// do with its namespace, so it then looks for the objects of one that was installed.
func (r *reconciler) removeRelease(ctx context.Context, chart *helmv1.HelmChart, removal release.Desired, s *state) error {
	key, engine := keyOf(chart), r.local.Releases
	if err := engine.Watch(ctx, removal.Driver); err != nil {
		return err
	}
	s.installed = s.installed || engine.MarksOf(removal.Ref) == ownerOf(key).Marks()
	wasInstalled := s.installed || chart.Status.Revision > 0 || chart.Status.JobName != ""
	if err := r.handle(key, s).Remove(ctx, removal); err != nil || !wasInstalled {
		return err
	}
	return r.handle(key, s).RemoveRemains(ctx, removal)
}

// gone is for a name that has no HelmChart. Forcing the finalizer off is how people stop a controller
// from acting, so the release of a chart that went that way stays, as it does under helm-controller.
func (r *reconciler) gone(ctx context.Context, key cache.ObjectName, s *state) error {
	if reason, err := r.helmControllers().Serving(ctx, r.options.ControllerName, key.Namespace); reason != "" || err != nil {
		return err
	}
	if err := r.dropConfigFinalizer(key); err != nil {
		return err
	}
	secret, err := r.values.get(ctx, key)
	if err != nil || !s.served && !isBound(secret) {
		return err
	}
	if _, err := r.charts.Get(key.Namespace, key.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return cmp.Or(err, errCacheBehind)
	}
	// Nothing says any more which driver it had.
	err = r.keepRelease(ctx, key, s.uid, "was deleted with its finalizer forced off", release.Secrets, release.ConfigMaps)
	if err != nil {
		r.Log.WithField("helmchart", key.String()).Warn(err)
	}
	return err
}

// keepRelease leaves a release running, for a HelmChart of that name or any other owner to adopt.
func (r *reconciler) keepRelease(
	ctx context.Context, key cache.ObjectName, uid types.UID, why string, drivers ...release.Driver,
) error {
	for _, driver := range drivers {
		if err := r.local.Releases.Disown(ctx, ownerOf(key), driver); err != nil {
			return err
		}
	}
	if err := r.values.remove(ctx, key); err != nil {
		return err
	}
	message := fmt.Sprintf("HelmChart %s %s, so its release %s stays: "+
		"create the HelmChart again to adopt it, or run helm uninstall",
		key, why, key.Name)
	r.Log.Warn(message)
	r.Recorder.Event(&corev1.ObjectReference{
		APIVersion: helmv1.GroupVersion.String(), Kind: chartKind.Kind, Namespace: key.Namespace, Name: key.Name, UID: uid,
	}, corev1.EventTypeWarning, reasonKept, message)
	return nil
}
