package bundle

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

var errOldAgent = errors.New("the Bundle has files with Secret data, or in a newer format, which this cluster's agent " +
	"is too old to read: upgrade the agent; until then the cluster stays as it is")

// bundleFiles works out which of one version of a Bundle's files each cluster is given.
type bundleFiles struct {
	// whole names the Content of all the resources, as Fleet and Drover's first release stored it.
	whole, sha256sum string
	// packed are the secret files from the Bundle's Secret, and salt is the key for digests of any secret files.
	packed, salt []byte
	selected     map[bundledir.Selection]*clusterFiles
	// earlier holds, for a whole Bundle's Content, the digest of what a cluster rendered of it.
	earlier map[earlierFiles]string
	// opened is dropped after each reconcile, so that the Bundle's files are not kept in memory twice.
	opened *bundledir.Files
}

type earlierFiles struct {
	content   string
	selection bundledir.Selection
}

// clusterFiles are the files of the clusters that have one selection.
type clusterFiles struct {
	desired.RevisionFiles
	selection bundledir.Selection
	digest    string
	// marked says that an agent of the first release would render them wrongly.
	marked bool
	// secretData is the data of the Secret beside each deployment, if there are secret files.
	secretData map[string][]byte
	err        error
}

func newBundleFiles(b *fleet.Bundle, packed, salt []byte) *bundleFiles {
	f := &bundleFiles{packed: packed, salt: salt, selected: map[bundledir.Selection]*clusterFiles{}, earlier: map[earlierFiles]string{}}
	f.whole, f.sha256sum = bundledir.Digest(b.Spec.Resources)
	if salt == nil {
		// Whoever can learn this key can read the Bundle, which then has the files in plain.
		f.salt = []byte(naming.Hash(string(b.UID)))
	}
	return f
}

func (f *bundleFiles) choose(b *fleet.Bundle, selection bundledir.Selection) (bundledir.Files, error) {
	if f.opened == nil {
		opened, err := bundledir.Open(b.Spec.Resources, f.packed)
		if err != nil {
			return bundledir.Files{}, err
		}
		f.opened = &opened
	}
	return f.opened.Select(selection)
}

// of returns the files of a cluster with these options.
func (f *bundleFiles) of(b *fleet.Bundle, options fleet.BundleDeploymentOptions) *clusterFiles {
	selection := bundledir.SelectionOf(options)
	if known := f.selected[selection]; known != nil {
		return known
	}
	given := &clusterFiles{selection: selection}
	f.selected[selection] = given
	chosen, err := f.choose(b, selection)
	if given.err = err; err != nil {
		return given
	}
	resources, packed := chosen.Split()
	given.Content, _ = bundledir.Digest(resources)
	given.Selected, given.digest, given.marked = true, chosen.Digest(), chosen.Marked()
	if packed == nil {
		return given
	}
	if len(packed)+len(f.salt) > bundledir.MaxSecretFiles {
		given.err = fault.Permanent("the files with Secret data take %d bytes once compressed, and a Secret holds 1 MiB: "+
			"split the Bundle", len(packed))
		return given
	}
	var plain []byte
	plain, given.err = bundledir.PlainSecretFiles(packed)
	given.SecretFiles = naming.FilesDigest(f.salt, plain)
	given.secretData = map[string][]byte{fleet.KeySecretFiles: packed, fleet.KeySalt: f.salt}
	return given
}

// readsCurrentFormat reports whether a cluster's deployer knows the present format. An agent that has yet to report is taken to.
func readsCurrentFormat(c *fleet.Cluster) bool {
	return cluster.IsPushed(c) || c.Status.Agent.Version == "" || c.Status.Agent.Format >= fleet.AgentFormat
}

// needsNewerAgent reports whether a site's agent cannot deploy what the site should have.
func needsNewerAgent(s *site) bool {
	files := desired.FilesOf(s.want.revision.ID)
	return files.Selected && (files.SecretFiles != "" || s.want.files.marked) && !readsCurrentFormat(s.cluster)
}

// continued returns what a site is to be given, in the light of what it has. A release that was made from a whole
// Bundle's Content knows its files by that Content's name, and must go on doing so for as long as they stay the same.
func (p *pass) continued(f *bundleFiles, s *site, want *wanted) (*wanted, error) {
	if want.err != nil || want.files == nil || s.bd == nil {
		return want, nil
	}
	// What the first release staged is deployed as it would have deployed it.
	for _, id := range []string{s.bd.Spec.DeploymentID, s.bd.Spec.StagedDeploymentID} {
		if id == "" || !desired.FromFirstRelease(id) {
			continue
		}
		has, files := desired.FilesOf(id), want.files.RevisionFiles
		same, err := p.hasSameFiles(f, s, has, want.files)
		if err != nil {
			return want, err
		} else if !same {
			continue
		}
		files.SameAs = cmp.Or(has.SameAs, has.Content)
		// A new ID goes through the rollout, so it waits for a change of the Bundle, and for a cluster that is at rest.
		stays := has.Content == f.whole || !isReady(s.bd) || underWay(s) || p.frozen(s)
		if !has.Selected && (stays && want.revision.With(has).ID == id || !readsCurrentFormat(s.cluster)) {
			files = has
		}
		continued := *want
		continued.revision = want.revision.With(files)
		return &continued, nil
	}
	return want, nil
}

// hasSameFiles reports whether a site has, or has staged, the files that it is to be given.
func (p *pass) hasSameFiles(f *bundleFiles, s *site, has desired.RevisionFiles, want *clusterFiles) (bool, error) {
	if has.Selected {
		return has.Content == want.Content && sameSecretFiles(s, has, want), nil
	}
	return p.hadSameFiles(f, has.Content, want)
}

// sameSecretFiles also holds when only the key of the digest has changed, as after a restore.
func sameSecretFiles(s *site, has desired.RevisionFiles, want *clusterFiles) bool {
	if has.SecretFiles == want.SecretFiles {
		return true
	}
	secret := s.secret(naming.FilesSecret(s.bd.Name, has.SecretFiles))
	if secret == nil {
		return false
	}
	plain, err := bundledir.PlainSecretFiles(want.secretData[fleet.KeySecretFiles])
	return err == nil && naming.FilesDigest(secret.Data[fleet.KeySalt], plain) == has.SecretFiles
}

// hadSameFiles reports whether a whole Bundle's Content gives a cluster the files that it is to have now.
func (p *pass) hadSameFiles(f *bundleFiles, name string, want *clusterFiles) (bool, error) {
	if name == "" || name == f.whole {
		return name != "", nil
	}
	key := earlierFiles{name, want.selection}
	if digest, known := f.earlier[key]; known {
		return digest == want.digest, nil
	}
	content := p.Contents.Cached("", name)
	if content == nil {
		var err error
		if content, err = p.Contents.Get("", name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			f.earlier[key] = ""
			return false, nil
		} else if err != nil {
			return false, fmt.Errorf("reading Content %s: %w", name, err)
		}
	}
	f.earlier[key] = ""
	if had, err := bundledir.Rendered(content, nil, want.selection); err == nil {
		f.earlier[key] = had.Digest()
	}
	return f.earlier[key] == want.digest, nil
}

// secretFilesOf returns the data of the Secret with a revision's secret files, if they are those that the site should have.
func secretFilesOf(s *site, given *desired.Revision) (digest string, data map[string][]byte) {
	digest = desired.FilesOf(given.ID).SecretFiles
	if s.want == nil || s.want.files == nil || s.want.files.SecretFiles != digest {
		return "", nil
	}
	return digest, s.want.files.secretData
}

// usesSecretFiles reports whether a deployment runs, or may be rolled back to, the files in a Secret.
func usesSecretFiles(bd *fleet.BundleDeployment, secret *corev1.Secret) bool {
	for _, id := range []string{bd.Spec.DeploymentID, bd.Annotations[fleet.AnnotationLastReady]} {
		if digest := desired.FilesOf(id).SecretFiles; digest != "" && secret.Name == naming.FilesSecret(bd.Name, digest) {
			return true
		}
	}
	return false
}
