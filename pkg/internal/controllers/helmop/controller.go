// Package helmop turns each HelmOp into a Bundle with exact chart versions, and
// reports the Bundle's progress on it.
package helmop

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/source"
)

const (
	workers       = 8
	indexBySecret = "drover.io/bundle-by-helm-secret"
	// resourcesDelay gathers the changes to deployments that leave their Bundle's status as it is.
	resourcesDelay = 3 * time.Second
)

type handler struct {
	*clients.Management
	charts  *source.Charts
	queue   *work.Queue[cache.ObjectName]
	lookups *work.Queue[cache.ObjectName]
	pacer   status.Pacer

	mu       sync.Mutex
	memories map[cache.ObjectName]*memory
}

// Register adds the HelmOp controller.
func Register(ctx context.Context, m *clients.Management, charts *source.Charts) error {
	h := &handler{Management: m, charts: charts, memories: map[cache.ObjectName]*memory{}}
	h.queue = work.New(ctx, m.QueueOptions("helmops", workers), h.reconcile)
	h.lookups = work.New(ctx, m.QueueOptions("versions", 2*workers), h.lookUp)
	m.HelmOps.Cache().AddIndexer(indexBySecret, func(op *fleet.HelmOp) ([]string, error) {
		return []string{op.Namespace + "/" + op.Spec.HelmSecretName}, nil
	})
	m.HelmOps.OnChange(ctx, "drover-helmop", func(key string, op *fleet.HelmOp) (*fleet.HelmOp, error) {
		name, err := cache.ParseObjectName(key)
		if err == nil {
			h.endObsoleteLookup(name, op)
			h.queue.Add(name)
		}
		return op, err
	})
	return errors.Join(
		m.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			// By name, so that the end of a foreign Bundle in its way is seen too.
			if b := clients.Either(old, now); m.HelmOps.Cached(b.Namespace, b.Name) != nil {
				m.HelmOps.Enqueue(b.Namespace, b.Name)
			}
		}),
		m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if labels := clients.Either(old, now).Labels; labels[fleet.LabelHelmOp] != "" {
				m.HelmOps.EnqueueAfter(labels[fleet.LabelBundleNamespace], labels[fleet.LabelHelmOp], resourcesDelay)
			}
		}),
		m.Policies.Observe(ctx, func(old, now *fleet.Policy) { h.enqueue(m.HelmOps.In(clients.Either(old, now).Namespace)) }),
		m.Secrets.Observe(ctx, h.secretChanged),
	)
}

// secretChanged gives a failed lookup another try with the new login.
func (h *handler) secretChanged(old, now *corev1.Secret) {
	if old != nil && now != nil && maps.EqualFunc(old.Data, now.Data, bytes.Equal) && maps.Equal(old.Annotations, now.Annotations) {
		return
	}
	secret := clients.Either(old, now)
	if clients.IsRancherCA(secret) {
		h.enqueue(h.HelmOps.In(""))
	}
	h.enqueue(h.HelmOps.Indexed(indexBySecret, secret.Namespace+"/"+secret.Name))
}

func (h *handler) enqueue(ops []*fleet.HelmOp) {
	for _, op := range ops {
		h.HelmOps.Enqueue(op.Namespace, op.Name)
	}
}
