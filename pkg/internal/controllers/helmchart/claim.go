package helmchart

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// These are helm-controller's names, so that charts can move between it and Drover in both directions.
const (
	AnnotationManagedBy = plan.AnnotationManagedBy
	finalizer           = "wrangler.cattle.io/on-helm-chart-remove"
	legacyFinalizer     = "wrangler.cattle.io/helm-controller"
)

// anothers reports a chart that another controller has claimed.
func (c *controller) anothers(chart *helmv1.HelmChart) bool {
	owner := chart.Annotations[AnnotationManagedBy]
	return owner != "" && owner != c.options.Name
}

func (c *controller) ignores(chart *helmv1.HelmChart) bool {
	return plan.IsUnmanaged(chart) || c.anothers(chart)
}

// IsFinalizer reports whether a finalizer is one that this controller honours.
func IsFinalizer(name string) bool { return name == finalizer || name == legacyFinalizer }

func hasFinalizer(chart *helmv1.HelmChart) bool {
	return slices.ContainsFunc(chart.Finalizers, IsFinalizer)
}

// claim writes the annotation and the finalizer at once. Of two controllers that try, one gets a conflict.
func (c *controller) claim(chart *helmv1.HelmChart, m *memory) (*helmv1.HelmChart, error) {
	finalizers := slices.DeleteFunc(slices.Clone(chart.Finalizers), func(f string) bool { return f == legacyFinalizer })
	if !slices.Contains(finalizers, finalizer) {
		finalizers = append(finalizers, finalizer)
	}
	if chart.Annotations[AnnotationManagedBy] == c.options.Name && slices.Equal(finalizers, chart.Finalizers) {
		return c.prepareForOrphaning(chart, m)
	}
	var patch struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations"`
			Finalizers      []string          `json:"finalizers"`
		} `json:"metadata"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Finalizers = chart.ResourceVersion, finalizers
	patch.Metadata.Annotations = map[string]string{AnnotationManagedBy: c.options.Name}
	data, err := json.Marshal(patch)
	if err != nil {
		return chart, err
	}
	claimed, err := c.charts.Patch(chart.Namespace, chart.Name, types.MergePatchType, data)
	if err != nil {
		return chart, fmt.Errorf("adding the finalizer: %w", err)
	}
	m.written = claimed
	return c.prepareForOrphaning(claimed, m)
}

// prepareForOrphaning makes a deletion with --cascade=orphan recognisable. It writes once in a chart's life.
func (c *controller) prepareForOrphaning(chart *helmv1.HelmChart, m *memory) (*helmv1.HelmChart, error) {
	prepared, err := c.charts.AddFinalizer(chart, finalizer)
	if err != nil {
		return chart, fmt.Errorf("adding the finalizer: %w", err)
	}
	if prepared.ResourceVersion != chart.ResourceVersion {
		m.written = prepared
	}
	return prepared, nil
}
