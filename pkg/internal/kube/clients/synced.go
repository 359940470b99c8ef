package clients

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// OnceSynced calls start, which must not block, when the host has started the factory and every cache is filled.
// It goes by a handler, since none runs before that, or in a transaction that was rolled back.
// Every cluster has a namespace to call it for.
func (c *Core) OnceSynced(ctx context.Context, start func()) {
	start = sync.OnceFunc(start)
	c.Namespaces.OnChange(ctx, "drover-synced", func(_ string, ns *corev1.Namespace) (*corev1.Namespace, error) {
		start()
		return ns, nil
	})
}
