package helmchart

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// indexByInput finds the HelmCharts and Configs that read an object, by its inputKey.
const indexByInput = "drover.io/by-input"

func inputKey(kind, namespace, name string) string { return kind + "/" + namespace + "/" + name }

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
		if err := core.Policies.ObserveEdits(ctx, o.charts.EnqueueAll); err != nil {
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
			o.enqueueReaders(inputKey("ConfigMap", configMap.Namespace, configMap.Name))
		}),
		core.Namespaces.Observe(ctx, func(old, now *corev1.Namespace) {
			if old == nil || now == nil {
				o.enqueueReaders(inputKey("Namespace", "", clients.Either(old, now).Name))
			}
		}),
	)
}

func addIndexes(o objects) {
	o.charts.Cache().AddIndexer(indexByInput, func(chart *helmv1.HelmChart) ([]string, error) {
		keys := append(secretKeys(helmchart.Inputs{Chart: chart}), inputKey("Namespace", "", helmchart.Namespace(chart)))
		if ca := chart.Spec.RepoCAConfigMap; ca != nil {
			keys = append(keys, inputKey("ConfigMap", chart.Namespace, ca.Name))
		}
		return keys, nil
	})
	o.configs.Cache().AddIndexer(indexByInput, func(config *helmv1.HelmChartConfig) ([]string, error) {
		return secretKeys(helmchart.Inputs{Chart: &helmv1.HelmChart{ObjectMeta: config.ObjectMeta}, Config: config}), nil
	})
}

func secretKeys(in helmchart.Inputs) (keys []string) {
	for _, name := range in.WatchedSecrets() {
		keys = append(keys, inputKey("Secret", in.Chart.Namespace, name))
	}
	return keys
}

// onSecret follows values, logins and the values Secrets. At start, a values
// Secret is also how a HelmChart that vanished while Drover was down is noticed.
func (o objects) onSecret(secret *corev1.Secret) {
	o.enqueueReaders(inputKey("Secret", secret.Namespace, secret.Name))
	if name, generated := strings.CutPrefix(secret.Name, helmchart.ValuesSecretName("")); generated {
		o.charts.Enqueue(secret.Namespace, name)
	}
}

func (o objects) enqueueReaders(key string) {
	for _, chart := range o.charts.Indexed(indexByInput, key) {
		o.charts.Enqueue(chart.Namespace, chart.Name)
	}
	for _, config := range o.configs.Indexed(indexByInput, key) {
		o.charts.Enqueue(config.Namespace, config.Name)
	}
}
