package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// deploymentDelay gathers the changes of many deployments into one status.
const deploymentDelay = time.Second

func watch(ctx context.Context, m *clients.Management) error {
	return errors.Join(
		m.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			for _, b := range []*fleet.Bundle{old, now} {
				if b != nil && b.Labels[fleet.LabelRepo] != "" {
					m.GitRepos.Enqueue(b.Namespace, b.Labels[fleet.LabelRepo])
				}
			}
		}),
		m.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if labels := clients.Either(old, now).Labels; labels[fleet.LabelRepo] != "" {
				m.GitRepos.EnqueueAfter(labels[fleet.LabelBundleNamespace], labels[fleet.LabelRepo], deploymentDelay)
			}
		}),
		m.Secrets.Observe(ctx, func(old, now *corev1.Secret) { enqueueUsersOf(m, clients.Either(old, now)) }),
		m.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			c := clients.Either(old, now)
			if c.Namespace == m.SystemNamespace && slices.Contains(desired.KnownHostsConfigMaps, c.Name) {
				m.GitRepos.EnqueueAll("")
			}
		}),
		m.Policies.ObserveEdits(ctx, m.GitRepos.EnqueueAll),
		m.Restrictions.ObserveEdits(ctx, m.GitRepos.EnqueueAll),
	)
}

func enqueueUsersOf(m *clients.Management, secret *corev1.Secret) {
	switch {
	case desired.IsRancherCA(secret):
		m.GitRepos.EnqueueAll("")
	case secret.Type == fleet.SecretTypeBundleValues && secret.Labels[fleet.LabelRepo] != "":
		m.GitRepos.Enqueue(secret.Namespace, secret.Labels[fleet.LabelRepo])
	case secret.Type == fleet.SecretTypeHistory:
		if name := historyset.OwnerOf(secret, "GitRepo"); name != "" {
			m.GitRepos.Enqueue(secret.Namespace, name)
		}
	default:
		for _, repo := range m.GitRepos.In(secret.Namespace) {
			// Without a name of its own, a GitRepo uses a Policy's default or the namespace's.
			named := []string{
				repo.Spec.ClientSecretName, repo.Spec.HelmSecretName, repo.Spec.HelmSecretNameForPaths,
				cmp.Or(repo.Spec.OCIRegistrySecret, fleet.DefaultOCIStorageSecret),
				desired.DecryptionSecretOf(repo), desired.VerifySecretOf(repo),
			}
			if repo.Spec.ClientSecretName == "" || slices.Contains(named, secret.Name) {
				m.GitRepos.Enqueue(repo.Namespace, repo.Name)
			}
		}
	}
}
