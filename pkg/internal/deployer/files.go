package deployer

import (
	"context"
	"fmt"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// secretFiles are a deployment's files with Secret data. The zero value stands for none.
type secretFiles struct {
	packed []byte
	// digest has no key, so that a restore which brings another adds no revision. It is stored only within the release's record.
	digest string
}

// readSecretFiles returns the secret files that a deployment names, or else the name of the Secret that lacks them.
func readSecretFiles(inbox Inbox, bd *fleet.BundleDeployment) (files secretFiles, lacking string) {
	keyed := desired.FilesOf(bd.Spec.DeploymentID).SecretFiles
	if keyed == "" {
		return secretFiles{}, ""
	}
	name := naming.FilesSecret(bd.Name, keyed)
	secret := inbox.Secret(name)
	if secret == nil {
		return secretFiles{}, name
	}
	packed := secret.Data[fleet.KeySecretFiles]
	plain, err := bundledir.PlainSecretFiles(packed)
	if err != nil || naming.FilesDigest(secret.Data[fleet.KeySalt], plain) != keyed {
		return secretFiles{}, name
	}
	return secretFiles{packed: packed, digest: naming.Hash(string(plain))}, ""
}

// filesID stands for a deployment's files in its release's record.
func filesID(files desired.RevisionFiles, secret secretFiles) string {
	if files.SameAs != "" {
		return files.SameAs
	}
	return files.Content + secret.digest
}

// readFiles returns all the files that a deployment renders.
func readFiles(ctx context.Context, inbox Inbox, id string, secret secretFiles) ([]fleet.BundleResource, error) {
	name := desired.ContentOf(id)
	content, err := inbox.Content(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading Content %s: %w", name, err)
	}
	resources, err := bundledir.Unpack(content)
	if err != nil {
		return nil, err
	}
	if desired.FromFirstRelease(id) {
		resources = bundledir.InFirstFormat(resources)
	}
	return bundledir.WithSecretFiles(resources, secret.packed)
}
