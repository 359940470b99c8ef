package helmchart

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// watchNamespaces wakes the charts whose target namespace comes or goes.
func (c *controller) watchNamespaces(ctx context.Context) error {
	return c.Namespaces.Observe(ctx, func(old, now *corev1.Namespace) {
		if old == nil || now == nil {
			c.enqueueIndexed(indexByTarget, clients.Either(old, now).Name)
		}
	})
}
