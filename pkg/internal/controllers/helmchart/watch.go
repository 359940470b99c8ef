package helmchart

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

const (
	indexBySecret    = "drover.io/by-secret"
	indexByConfigMap = "drover.io/by-configmap"
	indexByTarget    = "drover.io/by-target-namespace"
)

// watchCharts feeds the queue. The other kinds go through this handler, which runs only once every cache has synced.
func (c *controller) watchCharts(ctx context.Context) {
	c.charts.Cache().AddIndexer(indexBySecret, func(chart *helmv1.HelmChart) ([]string, error) {
		return indexKeys(chart.Namespace, append(plan.WatchedSecrets(chart.Name, chart.Spec.ValuesSources), plan.LoginSecrets(chart)...)...), nil
	})
	c.charts.Cache().AddIndexer(indexByConfigMap, func(chart *helmv1.HelmChart) ([]string, error) {
		if chart.Spec.RepoCAConfigMap == nil {
			return nil, nil
		}
		return indexKeys(chart.Namespace, chart.Spec.RepoCAConfigMap.Name), nil
	})
	c.charts.Cache().AddIndexer(indexByTarget, func(chart *helmv1.HelmChart) ([]string, error) {
		return []string{plan.Namespace(chart)}, nil
	})
	c.charts.OnChange(ctx, "drover-helmchart", func(key string, chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
		if namespace, name, _ := strings.Cut(key, "/"); c.options.Namespace == "" || c.options.Namespace == namespace {
			c.queue.Add(types.NamespacedName{Namespace: namespace, Name: name})
		}
		return chart, nil
	})
}

func indexKeys(namespace string, names ...string) []string {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = namespace + "/" + name
	}
	return keys
}

func (c *controller) enqueueIndexed(index, key string) {
	for _, chart := range c.charts.Indexed(index, key) {
		c.charts.Enqueue(chart.Namespace, chart.Name)
	}
}
