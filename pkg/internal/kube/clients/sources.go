package clients

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// KubeconfigOf names the Secret with a Cluster's kubeconfig. It returns the zero value for a Cluster that is nil or
// has none.
func KubeconfigOf(c *fleet.Cluster) cache.ObjectName {
	if c == nil || c.Spec.KubeConfigSecret == "" {
		return cache.ObjectName{}
	}
	return cache.NewObjectName(cmp.Or(c.Spec.KubeConfigSecretNamespace, c.Namespace), c.Spec.KubeConfigSecret)
}

// ObserveKubeconfigs reports each Secret that a Cluster starts or stops using as its kubeconfig,
// since that decides whether it may be copied.
func (m *Management) ObserveKubeconfigs(ctx context.Context, changed func(namespace, name string)) error {
	return m.Clusters.Observe(ctx, func(old, now *fleet.Cluster) {
		before, after := KubeconfigOf(old), KubeconfigOf(now)
		for _, secret := range []cache.ObjectName{before, after} {
			if secret.Name != "" && before != after {
				changed(secret.Namespace, secret.Name)
			}
		}
	})
}

// ObserveDecryptionSecrets reports each Secret that a GitRepo starts or stops decrypting with,
// since that decides whether it may be copied.
func (m *Management) ObserveDecryptionSecrets(ctx context.Context, changed func(namespace, name string)) error {
	return m.GitRepos.Observe(ctx, func(old, now *fleet.GitRepo) {
		before, after := desired.DecryptionSecretOf(old), desired.DecryptionSecretOf(now)
		for _, name := range []string{before, after} {
			if name != "" && before != after {
				changed(Either(old, now).Namespace, name)
			}
		}
	})
}

// ObserveCopySources reports each Secret and ConfigMap that changes, and each Secret that starts or stops being
// one that may not be copied.
func (m *Management) ObserveCopySources(ctx context.Context, changed func(desired.CopySource)) error {
	secretChanged := func(namespace, name string) {
		changed(desired.CopySource{Kind: "Secret", Namespace: namespace, Name: name})
	}
	return errors.Join(
		m.Secrets.Observe(ctx, func(old, now *corev1.Secret) {
			secretChanged(Either(old, now).Namespace, Either(old, now).Name)
		}),
		m.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			c := Either(old, now)
			changed(desired.CopySource{Kind: "ConfigMap", Namespace: c.Namespace, Name: c.Name})
		}),
		m.ObserveKubeconfigs(ctx, secretChanged),
		m.ObserveDecryptionSecrets(ctx, secretChanged),
	)
}
