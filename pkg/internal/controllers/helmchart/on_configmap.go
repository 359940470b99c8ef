package helmchart

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// watchConfigMaps follows CA bundles.
func (c *controller) watchConfigMaps(ctx context.Context) error {
	return c.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
		configMap := clients.Either(old, now)
		c.enqueueIndexed(indexByConfigMap, configMap.Namespace+"/"+configMap.Name)
	})
}
