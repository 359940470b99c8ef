package helmop

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

const (
	indexBySecret = "drover.io/bundle-by-helm-secret"
	// deploymentDelay gathers the changes to deployments that leave their Bundle's status as it is.
	deploymentDelay = 3 * time.Second
)

func watch(ctx context.Context, m *clients.Management) error {
	m.HelmOps.Cache().AddIndexer(indexBySecret, func(op *fleet.HelmOp) ([]string, error) {
		prefix := op.Namespace + "/"
		return []string{prefix + op.Spec.HelmSecretName, prefix + desired.VerifySecretOf(op)}, nil
	})
	return errors.Join(
		m.Sums.Watch(ctx),
		m.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			// By name, so that the deletion of a foreign Bundle in its way is seen too.
			if b := clients.Either(old, now); m.HelmOps.Cached(b.Namespace, b.Name) != nil {
				m.HelmOps.Enqueue(b.Namespace, b.Name)
			}
		}),
		m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if labels := clients.Either(old, now).Labels; labels[fleet.LabelHelmOp] != "" {
				m.HelmOps.EnqueueAfter(labels[fleet.LabelBundleNamespace], labels[fleet.LabelHelmOp], deploymentDelay)
			}
		}),
		m.Policies.ObserveEdits(ctx, m.HelmOps.EnqueueAll),
		m.ObserveDecryptionSecrets(ctx, func(namespace, _ string) { m.HelmOps.EnqueueAll(namespace) }),
		m.Secrets.Observe(ctx, func(old, now *corev1.Secret) { secretChanged(m, old, now) }),
	)
}

// secretChanged gives a failed lookup another try with the new login or keys.
func secretChanged(m *clients.Management, old, now *corev1.Secret) {
	if old != nil && now != nil &&
		maps.EqualFunc(old.Data, now.Data, bytes.Equal) && maps.Equal(old.Annotations, now.Annotations) {
		return
	}
	secret := clients.Either(old, now)
	if name := historyset.OwnerOf(secret, "HelmOp"); name != "" {
		m.HelmOps.Enqueue(secret.Namespace, name)
	}
	if desired.IsRancherCA(secret) {
		m.HelmOps.EnqueueAll("")
	} else if isDefaultLogin(m.Policies.In(secret.Namespace), secret.Name) {
		m.HelmOps.EnqueueAll(secret.Namespace)
	}
	for _, op := range m.HelmOps.Indexed(indexBySecret, secret.Namespace+"/"+secret.Name) {
		m.HelmOps.Enqueue(op.Namespace, op.Name)
	}
}

// isDefaultLogin reports whether a Policy gives the Secret to the HelmOps that name none.
func isDefaultLogin(policies []*fleet.Policy, secret string) bool {
	return slices.ContainsFunc(policies, func(p *fleet.Policy) bool {
		return p.HelmOp != nil && p.HelmOp.DefaultHelmSecretName == secret
	})
}
