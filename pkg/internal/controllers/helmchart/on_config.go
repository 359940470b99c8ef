package helmchart

import (
	"context"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// watchConfigs enqueues by name alone, so a missed deletion counts like any other.
func (c *controller) watchConfigs(ctx context.Context) error {
	c.configs.Cache().AddIndexer(indexBySecret, func(config *helmv1.HelmChartConfig) ([]string, error) {
		return indexKeys(config.Namespace, plan.WatchedSecrets(config.Name, config.Spec.ValuesSources)...), nil
	})
	return c.configs.Observe(ctx, func(old, now *helmv1.HelmChartConfig) {
		config := clients.Either(old, now)
		c.charts.Enqueue(config.Namespace, config.Name)
	})
}
