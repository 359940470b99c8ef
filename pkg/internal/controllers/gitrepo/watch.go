package gitrepo

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/gitaccess"
)

// deploymentDelay gathers the changes of many deployments into one status.
const deploymentDelay = time.Second

// watch wakes GitRepos when something that they read changes.
func (h *handler) watch(ctx context.Context) error {
	return errors.Join(
		h.Bundles.Observe(ctx, func(old, now *fleet.Bundle) {
			for _, b := range []*fleet.Bundle{old, now} {
				if b != nil && b.Labels[fleet.LabelRepo] != "" {
					h.GitRepos.Enqueue(b.Namespace, b.Labels[fleet.LabelRepo])
				}
			}
		}),
		h.Deployments.Observe(ctx, func(old, now *fleet.BundleDeployment) {
			if labels := clients.Either(old, now).Labels; labels[fleet.LabelRepo] != "" {
				h.GitRepos.EnqueueAfter(labels[fleet.LabelBundleNamespace], labels[fleet.LabelRepo], deploymentDelay)
			}
		}),
		h.Secrets.Observe(ctx, func(old, now *corev1.Secret) { h.onSecret(clients.Either(old, now)) }),
		h.ConfigMaps.Observe(ctx, func(old, now *corev1.ConfigMap) {
			if c := clients.Either(old, now); c.Namespace == h.SystemNamespace && slices.Contains(gitaccess.KnownHostsConfigMaps, c.Name) {
				h.wakeAll("")
			}
		}),
		h.Policies.Observe(ctx, func(old, now *fleet.Policy) { h.wakeAll(clients.Either(old, now).Namespace) }),
		h.Restrictions.Observe(ctx, func(old, now *fleet.GitRepoRestriction) { h.wakeAll(clients.Either(old, now).Namespace) }),
	)
}

func (h *handler) wakeAll(namespace string) {
	for _, repo := range h.GitRepos.In(namespace) {
		h.GitRepos.Enqueue(repo.Namespace, repo.Name)
	}
}

func (h *handler) onSecret(secret *corev1.Secret) {
	switch {
	case clients.IsRancherCA(secret):
		h.wakeAll("")
	case secret.Type == fleet.SecretTypeBundleValues && secret.Labels[fleet.LabelRepo] != "":
		h.GitRepos.Enqueue(secret.Namespace, secret.Labels[fleet.LabelRepo])
	default:
		for _, repo := range h.GitRepos.In(secret.Namespace) {
			// Without a name of its own, a GitRepo uses a Policy's default or the namespace's.
			spec := &repo.Spec
			if spec.ClientSecretName == "" || slices.Contains([]string{spec.ClientSecretName, spec.HelmSecretName, spec.HelmSecretNameForPaths}, secret.Name) {
				h.GitRepos.Enqueue(repo.Namespace, repo.Name)
			}
		}
	}
}
