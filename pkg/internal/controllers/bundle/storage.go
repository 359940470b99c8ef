package bundle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// storageSecrets names the Secret with which each cluster pulls a Bundle's files.
type storageSecrets struct {
	m *clients.Management
	// first says that no Bundle before this one in its namespace has the same files.
	first bool
	id    string
}

func newStorageSecrets(m *clients.Management, b *fleet.Bundle) storageSecrets {
	if !desired.InRegistry(&b.Spec) {
		return storageSecrets{}
	}
	return storageSecrets{m: m, id: b.Spec.ContentsID, first: !slices.ContainsFunc(m.Bundles.In(b.Namespace),
		func(other *fleet.Bundle) bool {
			return other.Spec.ContentsID == b.Spec.ContentsID && other.Name < b.Name
		})}
}

// name is the files' ID, as in Fleet. Several Bundles can have the same files, and only one of them gets that name.
func (s storageSecrets) name(p *placement, deployment string) string {
	if s.id == "" || p.secretData(s.id) != nil {
		return s.id
	}
	own, existing := naming.StorageSecret(deployment, s.id), s.m.Secrets.Cached(p.namespace, s.id)
	if s.first && p.secretData(own) == nil && (existing == nil || isFleetStorageSecret(existing)) {
		return s.id
	}
	return own
}

// isFleetStorageSecret reports the copy that Fleet leaves beside a deployment, which holds the login for pushing too.
func isFleetStorageSecret(live applyset.Object) bool {
	secret, ok := live.(*corev1.Secret)
	return ok && secret.Type == fleet.SecretTypeOCIStorage && secret.Labels[applyset.LabelSet] == ""
}

// pullsWith reports whether the revision with that ID needs the Secret.
func pullsWith(deployment, id string, secret *corev1.Secret) bool {
	files := desired.FilesOf(id)
	return files.InRegistry &&
		(secret.Name == files.Content || secret.Name == naming.StorageSecret(deployment, files.Content))
}
