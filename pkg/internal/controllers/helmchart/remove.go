package helmchart

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	plan "github.com/drover-io/drover/pkg/internal/helmchart"
	"github.com/drover-io/drover/pkg/internal/release"
)

// labelConfigHash is on the records that helm-controller's Jobs write.
const labelConfigHash = "helmcharts.helm.cattle.io/configHash"

// remove uninstalls the release of a chart that is being deleted. It reads none of the chart's inputs, which may be gone.
func (c *controller) remove(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, m *memory) error {
	if !hasFinalizer(chart) {
		// Someone else's finalizer holds it. If ours was forced off, removeOrphan follows.
		return nil
	}
	if !m.removed {
		if err := c.uninstall(ctx, key, chart, m); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return c.report(chart, m, outcome{err: err})
		}
		m.served, m.removed = false, true
	}
	_, err := c.charts.SetFinalizers(chart, "", finalizer, legacyFinalizer)
	return err
}

func (c *controller) uninstall(ctx context.Context, key types.NamespacedName, chart *helmv1.HelmChart, m *memory) error {
	if err := c.takeOver(ctx, chart, m); err != nil {
		return err
	}
	secret, err := c.ownSecret(ctx, key)
	if err != nil {
		return err
	}
	// A release that Drover has not adopted goes only if helm-controller had it. One that was
	// installed by hand must outlive a HelmChart that never worked, such as one with a wrong repo.
	inherited := chart.Status.JobName != "" || secret == nil && !m.served
	doomed := release.Desired{Ref: plan.ReleaseRef(chart), Adopt: func(incumbent release.Incumbent) release.Adoption {
		if plan.SupportedVersion(chart) && (inherited || incumbent.Labels[labelConfigHash] != "") {
			return release.AdoptAlways
		}
		return release.AdoptNever
	}}
	if err := c.removeRelease(ctx, key, doomed, m); err != nil || secret != nil {
		return err
	}
	return removeGenerated(ctx, chart, c.K8s.CoreV1().Secrets(key.Namespace), "Secret", plan.ValuesSecretName(key.Name))
}

func (c *controller) removeRelease(ctx context.Context, key types.NamespacedName, doomed release.Desired, m *memory) error {
	user, err := c.helmUser(ctx)
	if err != nil {
		return err
	}
	doomed.Removal = release.Removal{Wait: true, User: user}
	if err := c.handle(key, m).Remove(ctx, doomed); err != nil {
		return err
	}
	return c.applySet(ctx, key)
}

// removeOrphan finishes the deletion of a chart that went without its finalizer.
func (c *controller) removeOrphan(ctx context.Context, key types.NamespacedName, m *memory) error {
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
		if _, err := c.engine.Releases(ctx, release.Secrets, release.ConfigMaps); err != nil {
			return err
		}
		if err := c.removeRelease(ctx, key, release.Desired{}, m); err != nil {
			err = fmt.Errorf("removing the release of the deleted HelmChart %s: %w", key, err)
			c.Log.Warn(err)
			return err
		}
	}
	c.forget(key)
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
