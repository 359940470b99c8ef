package helmchart

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/kube/clients"
	plan "github.com/drover-io/drover/pkg/internal/release/helmchart"
)

// watchSecrets follows values, credentials and the generated Secrets. At start,
// the last are also how a HelmChart that vanished meanwhile is noticed.
func (c *controller) watchSecrets(ctx context.Context) error {
	return c.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
		secret := clients.Either(old, now)
		key := secret.Namespace + "/" + secret.Name
		c.enqueueIndexed(indexBySecret, key)
		for _, config := range c.configs.Indexed(indexBySecret, key) {
			c.charts.Enqueue(config.Namespace, config.Name)
		}
		if name, generated := strings.CutPrefix(secret.Name, plan.ValuesSecretName("")); generated {
			c.charts.Enqueue(secret.Namespace, name)
		}
	})
}
