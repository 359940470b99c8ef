package helmchart

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/release"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// labelConfigHash is on the records that helm-controller's Jobs write.
const labelConfigHash = "helmcharts.helm.cattle.io/configHash"

// reasonKept is that of the Event about a release that outlives its HelmChart.
const reasonKept = "ReleaseKept"

// remove uninstalls the release of a chart that is being deleted, unless the deletion orphans it.
func (c *controller) remove(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, m *memory) error {
	if !hasFinalizer(chart) {
		// Someone else's finalizer holds it. If ours was forced off, noteVanished follows.
		return nil
	}
	if !m.removed {
		orphaned, err := c.charts.Orphaned(chart)
		if err != nil {
			return err
		}
		if orphaned {
			err = c.keepRelease(ctx, key, chart.UID, "was deleted with --cascade=orphan", plan.ReleaseRef(chart).Driver)
		} else {
			err = c.uninstall(ctx, key, chart, m)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return c.report(chart, m, outcome{err: err})
		}
		m.served, m.removed = false, true
	}
	_, err := c.charts.SetFinalizers(chart, "", finalizer, legacyFinalizer)
	return err
}

// uninstall needs none of the chart's inputs, which may be gone, unless it has to verify delete hooks that Drover did not sign.
func (c *controller) uninstall(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, m *memory) error {
	if err := c.takeOver(ctx, chart, m); err != nil {
		return err
	}
	secret, err := c.ownSecret(ctx, key)
	if err != nil {
		return err
	}
	user, err := c.helmUser(ctx)
	if err != nil {
		return err
	}
	// A release that Drover has not adopted goes only if helm-controller had it. One that was
	// installed by hand must outlive a HelmChart that never worked, such as one with a wrong repo.
	inherited := chart.Status.JobName != "" || secret == nil && !m.served
	doomed := release.Desired{
		Ref:     plan.ReleaseRef(chart),
		Removal: release.Removal{Wait: true, User: user},
		Waiting: c.reportWaiting(chart, m, nil),
		Adopt: func(existing release.Unmanaged) release.Adoption {
			if plan.SupportedVersion(chart) && (inherited || existing.Labels[labelConfigHash] != "") {
				return release.AdoptAlways
			}
			return release.AdoptNever
		},
		Complete: func() (release.Desired, error) {
			declared, err := plan.ReleaseFor(c.inputs(chart, c.configs.Cached(key.Namespace, key.Name)))
			return declared.Desired(c.sources), err
		},
	}
	if err := c.removeRelease(ctx, key, chart, doomed, m); err != nil {
		return err
	}
	if err := c.applySet(ctx, key); err != nil || secret != nil {
		return err
	}
	return removeGenerated(ctx, chart, c.K8s.CoreV1().Secrets(key.Namespace), "Secret", plan.ValuesSecretName(key.Name))
}

// removeRelease uninstalls the release. Where its records may have gone first, as they do with its namespace, it then looks for its objects.
func (c *controller) removeRelease(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, doomed release.Desired, m *memory) error {
	if err := c.engine.Watch(ctx, doomed.Driver); err != nil {
		return err
	}
	m.installed = m.installed || c.engine.MarksOf(doomed.Ref) == ownerOf(key).Marks()
	wasInstalled := m.installed || chart.Status.Revision > 0 || chart.Status.JobName != ""
	if err := c.handle(key, m).Remove(ctx, doomed); err != nil || !wasInstalled {
		return err
	}
	return c.handle(key, m).RemoveRemains(ctx, doomed)
}

// noteVanished deals with a chart that went without its finalizer. Forcing that off is how
// people stop a controller from acting, so the release stays, as it does under helm-controller.
func (c *controller) noteVanished(ctx context.Context, key types.NamespacedName, m *memory) error {
	secret, err := c.ownSecret(ctx, key)
	if err != nil {
		return err
	}
	if m.served || isBound(secret) {
		switch _, err := c.charts.Get(key.Namespace, key.Name, metav1.GetOptions{}); {
		case err == nil:
			// The cache is behind, and its event will come.
			return nil
		case !apierrors.IsNotFound(err):
			return err
		}
		// Nothing says any more which driver it had.
		if err := c.keepRelease(ctx, key, m.uid, "was deleted with its finalizer forced off", release.Secrets, release.ConfigMaps); err != nil {
			c.Log.WithField("helmchart", key.String()).Warn(err)
			return err
		}
	}
	c.forget(key)
	return nil
}

// keepRelease leaves a release running, for a HelmChart of that name or any other owner to adopt.
func (c *controller) keepRelease(ctx context.Context, key types.NamespacedName, uid types.UID, why string, drivers ...release.Driver) error {
	for _, driver := range drivers {
		if err := c.engine.Disown(ctx, ownerOf(key), driver); err != nil {
			return err
		}
	}
	if err := c.applySet(ctx, key); err != nil {
		return err
	}
	message := fmt.Sprintf("HelmChart %s %s, so its release %s stays: create the HelmChart again to adopt it, or run helm uninstall",
		key, why, key.Name)
	c.Log.Warn(message)
	c.Recorder.Event(&corev1.ObjectReference{
		APIVersion: helmv1.GroupVersion.String(), Kind: chartKind.Kind, Namespace: key.Namespace, Name: key.Name, UID: uid,
	}, corev1.EventTypeWarning, reasonKept, message)
	return nil
}

// letGo leaves the release of an ignored chart alone, and keeps the chart's deletion from hanging.
func (c *controller) letGo(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart) error {
	c.forget(key)
	secret, err := c.ownSecret(ctx, key)
	if err != nil {
		return err
	}
	if err := c.unbind(ctx, key, secret); err != nil {
		return err
	}
	// The finalizer's name is shared. A controller that has really taken the chart has taken its Secret too.
	if chart.DeletionTimestamp == nil || secret == nil && c.anothers(chart) {
		return nil
	}
	// The release outlives the chart, whose marks would keep every other owner out.
	if err := c.engine.Disown(ctx, ownerOf(key), plan.ReleaseRef(chart).Driver); err != nil {
		return err
	}
	if _, err := c.charts.SetFinalizers(chart, "", finalizer, legacyFinalizer); err != nil {
		return err
	}
	return c.applySet(ctx, key)
}
