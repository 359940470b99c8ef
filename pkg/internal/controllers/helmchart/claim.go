package helmchart

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// These are helm-controller's names, so that charts can move between it and Drover in both directions.
const (
	finalizer       = "wrangler.cattle.io/on-helm-chart-remove"
	legacyFinalizer = "wrangler.cattle.io/helm-controller"
)

// IsFinalizer reports whether a finalizer is one that this controller honours.
func IsFinalizer(name string) bool { return name == finalizer || name == legacyFinalizer }

func hasFinalizer(chart *helmv1.HelmChart) bool {
	return slices.ContainsFunc(chart.Finalizers, IsFinalizer)
}

// skip reports whether a chart is not this controller's to deploy or uninstall.
func (r *reconciler) skip(ctx context.Context, chart *helmv1.HelmChart, s *state) (bool, error) {
	if held, err := r.holdOff(ctx, chart, s); held {
		return true, err
	}
	if !r.claimedByOther(chart) {
		if err := r.dropConfigFinalizer(keyOf(chart)); err != nil {
			return true, err
		}
	}
	if r.ignores(chart) {
		return true, r.unclaim(ctx, chart)
	}
	return false, nil
}

// dropConfigFinalizer removes the finalizer that old versions of helm-controller put on a Config.
func (o objects) dropConfigFinalizer(key cache.ObjectName) error {
	if config := o.configs.Cached(key.Namespace, key.Name); config != nil {
		if _, err := o.configs.SetFinalizers(config, "", legacyFinalizer); !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// claim writes the annotation and the finalizer at once. Of two controllers that try, one gets a conflict.
// With an error, it returns the chart as it was.
func (r *reconciler) claim(chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
	finalizers := slices.DeleteFunc(slices.Clone(chart.Finalizers), func(f string) bool { return f == legacyFinalizer })
	if !slices.Contains(finalizers, finalizer) {
		finalizers = append(finalizers, finalizer)
	}
	if chart.Annotations[helmchart.AnnotationManagedBy] != r.options.ControllerName ||
		!slices.Equal(finalizers, chart.Finalizers) {
		patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: chart.ResourceVersion,
			Annotations:     map[string]string{helmchart.AnnotationManagedBy: r.options.ControllerName},
			Finalizers:      finalizers,
		}}
		data, _ := json.Marshal(patch) // This type always encodes.
		claimed, err := r.charts.Patch(chart.Namespace, chart.Name, types.MergePatchType, data)
		if err != nil {
			return chart, fmt.Errorf("adding the finalizer: %w", err)
		}
		r.controller.Wrote(claimed)
		chart = claimed
	}

	// This makes a deletion with --cascade=orphan recognisable. It writes once in a chart's life.
	prepared, err := r.charts.AddFinalizer(chart, finalizer)
	if err != nil {
		return chart, fmt.Errorf("adding the finalizer: %w", err)
	}
	if prepared.ResourceVersion != chart.ResourceVersion {
		r.controller.Wrote(prepared)
	}
	return prepared, nil
}

// unclaim leaves the release of an ignored chart alone, and keeps the chart's deletion from hanging.
func (r *reconciler) unclaim(ctx context.Context, chart *helmv1.HelmChart) error {
	key := keyOf(chart)
	r.controller.Forget(key)
	secret, err := r.values.get(ctx, key)
	if err != nil {
		return err
	}
	if err := r.values.unbind(ctx, key, secret); err != nil {
		return err
	}
	// The finalizer's name is shared. A controller that has really taken the chart has taken its Secret too.
	if chart.DeletionTimestamp == nil || secret == nil && r.claimedByOther(chart) {
		return nil
	}
	// The release outlives the chart, whose marks would keep every other owner out.
	if err := r.local.Releases.Disown(ctx, ownerOf(key), helmchart.ReleaseRef(chart).Driver); err != nil {
		return err
	}
	if _, err := r.charts.SetFinalizers(chart, "", finalizer, legacyFinalizer); err != nil {
		return err
	}
	return r.values.remove(ctx, key)
}
