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

// isFirstWithItsFiles reports whether a Bundle's files are in a registry, and no Bundle before it has the same.
func isFirstWithItsFiles(m *clients.Management, b *fleet.Bundle) bool {
	return desired.InRegistry(&b.Spec) && !slices.ContainsFunc(m.Bundles.In(b.Namespace), func(o *fleet.Bundle) bool {
		return o.Spec.ContentsID == b.Spec.ContentsID && o.Name < b.Name
	})
}

// storageSecret names the Secret with which a cluster pulls the Bundle's files, if those are in a registry.
// The name is the files' ID, as in Fleet. Several Bundles can have the same files, and only one of them gets that name.
func (d declarer) storageSecret(p *placement, deployment string) string {
	id := d.bundle.Spec.ContentsID
	if !desired.InRegistry(&d.bundle.Spec) {
		return ""
	}
	own, existing := naming.StorageSecret(deployment, id), d.m.Secrets.Cached(p.namespace, id)
	isFree := existing == nil || isFleetStorageSecret(existing)
	if p.secretData(id) != nil || d.firstWithFiles && isFree && p.secretData(own) == nil {
		return id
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
