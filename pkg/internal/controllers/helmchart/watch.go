package helmchart

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

const (
	indexBySecret    = "drover.io/by-secret"
	indexByConfigMap = "drover.io/by-configmap"
	indexByTarget    = "drover.io/by-target-namespace"
)

// watch feeds the queue. Every kind goes through the HelmCharts' handler, which runs only once all caches have synced.
func watch(ctx context.Context, core *clients.Core, o objects, queue *chartController) error {
	addIndexes(o)
	o.charts.OnChange(ctx, "drover-helmchart", func(key string, chart *helmv1.HelmChart) (*helmv1.HelmChart, error) {
		if namespace, _, _ := strings.Cut(key, "/"); o.options.Namespace != "" && o.options.Namespace != namespace {
			return chart, nil
		}
		return queue.OnChange(key, chart)
	})
	if core.Policies != nil {
		changed := func(old, now *fleet.Policy) { o.charts.EnqueueAll(clients.Either(old, now).Namespace) }
		if err := core.Policies.Observe(ctx, changed); err != nil {
			return err
		}
	}
	return errors.Join(
		// A Config is matched by name alone, so a missed deletion counts like any other.
		o.configs.Observe(ctx, func(old, now *helmv1.HelmChartConfig) {
			config := clients.Either(old, now)
			o.charts.Enqueue(config.Namespace, config.Name)
		}),
		core.Secrets.Observe(ctx, func(old, now *corev1.Secret) { o.onSecret(clients.Either(old, now)) }),
		core.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			configMap := clients.Either(old, now)
			o.enqueue(o.charts.Indexed(indexByConfigMap, configMap.Namespace+"/"+configMap.Name))
		}),
		core.Namespaces.Observe(ctx, func(old, now *corev1.Namespace) {
			if old == nil || now == nil {
				o.enqueue(o.charts.Indexed(indexByTarget, clients.Either(old, now).Name))
			}
		}),
	)
}

func addIndexes(o objects) {
	o.charts.Cache().AddIndexer(indexBySecret, func(chart *helmv1.HelmChart) ([]string, error) {
		return indexKeys(chart.Namespace, helmchart.Inputs{Chart: chart}.WatchedSecrets()...), nil
	})
	o.charts.Cache().AddIndexer(indexByConfigMap, func(chart *helmv1.HelmChart) ([]string, error) {
		if chart.Spec.RepoCAConfigMap == nil {
			return nil, nil
		}
		return indexKeys(chart.Namespace, chart.Spec.RepoCAConfigMap.Name), nil
	})
	o.charts.Cache().AddIndexer(indexByTarget, func(chart *helmv1.HelmChart) ([]string, error) {
		return []string{helmchart.Namespace(chart)}, nil
	})
	o.configs.Cache().AddIndexer(indexBySecret, func(config *helmv1.HelmChartConfig) ([]string, error) {
		in := helmchart.Inputs{Chart: &helmv1.HelmChart{ObjectMeta: config.ObjectMeta}, Config: config}
		return indexKeys(config.Namespace, in.WatchedSecrets()...), nil
	})
}

func indexKeys(namespace string, names ...string) []string {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = namespace + "/" + name
	}
	return keys
}

// onSecret follows values, logins and the values Secrets. At start, a values
// Secret is also how a HelmChart that vanished while Drover was down is noticed.
func (o objects) onSecret(secret *corev1.Secret) {
	key := secret.Namespace + "/" + secret.Name
	o.enqueue(o.charts.Indexed(indexBySecret, key))
	for _, config := range o.configs.Indexed(indexBySecret, key) {
		o.charts.Enqueue(config.Namespace, config.Name)
	}
	if name, generated := strings.CutPrefix(secret.Name, helmchart.ValuesSecretName("")); generated {
		o.charts.Enqueue(secret.Namespace, name)
	}
}

func (o objects) enqueue(charts []*helmv1.HelmChart) {
	for _, chart := range charts {
		o.charts.Enqueue(chart.Namespace, chart.Name)
	}
}
