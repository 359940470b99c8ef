package deployer

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// readSecretFiles returns a deployment's files with Secret data, packed, or else the name of the Secret that lacks them.
func readSecretFiles(inbox Inbox, bd *fleet.BundleDeployment) (packed []byte, stale string) {
	digest := desired.FilesOf(bd.Spec.DeploymentID).SecretFiles
	if digest == "" {
		return nil, ""
	}
	name := naming.FilesSecret(bd.Name, digest)
	secret := inbox.Secret(name)
	if secret == nil {
		return nil, name
	}
	packed = secret.Data[fleet.KeySecretFiles]
	plain, err := bundledir.PlainSecretFiles(packed)
	if err != nil || naming.FilesDigest(secret.Data[fleet.KeySalt], plain) != digest {
		return nil, name
	}
	return packed, ""
}

// readFiles returns all the files that a deployment renders.
func readFiles(ctx context.Context, inbox Inbox, deploymentID string, secretFiles []byte) ([]fleet.BundleResource, error) {
	name := desired.ContentOf(deploymentID)
	content, err := inbox.Content(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading Content %s: %w", name, err)
	}
	resources, err := bundledir.Unpack(content)
	if err != nil {
		return nil, err
	}
	if desired.FromFirstRelease(deploymentID) {
		resources = bundledir.InFirstFormat(resources)
	}
	return bundledir.WithSecretFiles(resources, secretFiles)
}

// storageSecret returns the Secret with which a deployment pulls its files, or nil.
func storageSecret(inbox Inbox, bd *fleet.BundleDeployment) *corev1.Secret {
	id := desired.ContentOf(bd.Spec.DeploymentID)
	return cmp.Or(inbox.Secret(naming.StorageSecret(bd.Name, id)), inbox.Secret(id))
}

// pullFiles returns the files that a deployment renders, of those that a registry holds for its whole Bundle.
func pullFiles(ctx context.Context, charts *source.Charts, login *corev1.Secret, bd *fleet.BundleDeployment,
	in ReleaseInputs,
) ([]fleet.BundleResource, error) {
	ctx, id := source.WithRetry(ctx, bd.Annotations[fleet.AnnotationSync]), desired.ContentOf(bd.Spec.DeploymentID)
	selection := bundledir.SelectionWith(bd.Spec.Options, in.Values)
	files, err := bundledir.PullRendered(ctx, charts, login.Data, id, in.SecretFiles, selection)
	return files.Resources(), err
}
