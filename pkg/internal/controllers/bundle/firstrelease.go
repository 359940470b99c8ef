package bundle

import (
	"cmp"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Drover's first release gave every cluster the Content of the whole Bundle. Later ones give each only the files
// that it renders. This file makes that change without an upgrade.

// readsSelectedFiles reports whether a cluster's deployer knows the present format of files.
// An agent that has not reported yet is assumed to.
func readsSelectedFiles(c *fleet.Cluster) bool {
	format, known := cluster.DeployerFormat(c)
	return !known || format >= fleet.AgentFormatFiles
}

// continueFirstRelease returns what a cluster is to be given, in the light of what it has. A release that was made from
// a whole Bundle's Content knows its files by that Content's name, and must do so for as long as they stay the same.
func (f *bundleFiles) continueFirstRelease(m *clients.Management, b *fleet.Bundle, p *placement,
	want *cachedDeployment,
) (*cachedDeployment, error) {
	if want.Files == nil || want.Files.InRegistry || p.bd == nil {
		return want, nil
	}
	// What the first release staged is deployed as it would have deployed it.
	for _, id := range []string{p.bd.Spec.DeploymentID, p.bd.Spec.StagedDeploymentID} {
		if id == "" || !desired.FromFirstRelease(id) {
			continue
		}
		has, files := desired.FilesOf(id), want.Files.RevisionFiles
		if has.Selected {
			if has.Content != files.Content || !sameSecretFiles(p, has, want.Files) {
				continue
			}
		} else if same, err := f.givesSameFiles(m, has.Content, want); err != nil {
			return want, err
		} else if !same {
			continue
		}
		files.SameAs = cmp.Or(has.SameAs, has.Content)
		// A new ID goes through the rollout, so it waits for a change of the Bundle, and for a cluster that is at rest.
		stays := has.Content == f.whole || !p.ready() || p.updating() || p.suspended(b)
		if !has.Selected && (stays && want.Revision.With(has).ID == id || !readsSelectedFiles(p.cluster)) {
			files = has
		}
		continued := *want
		continued.Revision = want.Revision.With(files)
		return &continued, nil
	}
	return want, nil
}

// sameSecretFiles also holds when only the key of the digest has changed, as after a restore.
func sameSecretFiles(p *placement, has desired.RevisionFiles, want *desired.Files) bool {
	if has.SecretFiles == want.SecretFiles {
		return true
	}
	stored := p.secretData(naming.FilesSecret(p.bd.Name, has.SecretFiles))
	if stored == nil {
		return false
	}
	plain, err := bundledir.PlainSecretFiles(want.SecretData[fleet.KeySecretFiles])
	return err == nil && naming.FilesDigest(stored[fleet.KeySalt], plain) == has.SecretFiles
}

// givesSameFiles reports whether the Content of a whole Bundle gives a cluster the files that it is to have.
func (f *bundleFiles) givesSameFiles(m *clients.Management, name string, want *cachedDeployment) (bool, error) {
	if name == "" || name == f.whole {
		return name != "", nil
	}
	key := contentSelection{name, want.selection}
	if digest, known := f.digests[key]; known {
		return digest == want.Files.Digest, nil
	}
	content := m.Contents.Cached("", name)
	if content == nil {
		var err error
		if content, err = m.Contents.Get("", name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			f.digests[key] = ""
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("reading Content %s: %w", name, err)
		}
	}
	f.digests[key] = ""
	if had, err := bundledir.Rendered(content, nil, want.selection); err == nil {
		f.digests[key] = had.Digest()
	}
	return f.digests[key] == want.Files.Digest, nil
}
