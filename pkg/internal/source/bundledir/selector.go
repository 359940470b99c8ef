package bundledir

import (
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
)

// Selector works out which files of one version of a Bundle each cluster is given, once for each Selection.
// It is not safe for concurrent use.
type Selector struct {
	// packed are the secret files from the Bundle's Secret, and salt is the key for digests of any secret files.
	packed, salt []byte
	described    map[Selection]description
	opened       *Files
}

type description struct {
	files *desired.Files
	err   error
}

// NewSelector returns the Selector of a Bundle.
func NewSelector(b *fleet.Bundle, in *desired.BundleInputs) *Selector {
	s := &Selector{packed: in.SecretFiles, salt: in.Salt, described: map[Selection]description{}}
	if s.salt == nil {
		// Whoever can learn this key can read the Bundle, which then has the files in plain.
		s.salt = []byte(naming.Hash(string(b.UID)))
	}
	return s
}

// Select returns the files themselves.
func (s *Selector) Select(b *fleet.Bundle, selection Selection) (Files, error) {
	if s.opened == nil {
		opened, err := Open(b.Spec.Resources, s.packed)
		if err != nil {
			return Files{}, err
		}
		s.opened = &opened
	}
	return s.opened.Select(selection)
}

// DropFiles frees the decoded files, so that a Selector that is kept does not hold the Bundle in memory a second time.
func (s *Selector) DropFiles() { s.opened = nil }

// FilesFor describes the files of a cluster with these options.
func (s *Selector) FilesFor(b *fleet.Bundle, options fleet.BundleDeploymentOptions) (*desired.Files, error) {
	selection := SelectionOf(options)
	d, known := s.described[selection]
	if !known {
		d.files, d.err = s.describe(b, selection)
		s.described[selection] = d
	}
	return d.files, d.err
}

func (s *Selector) describe(b *fleet.Bundle, selection Selection) (*desired.Files, error) {
	chosen, err := s.Select(b, selection)
	if err != nil {
		return nil, err
	}
	resources, packed := chosen.Split()
	described := &desired.Files{Digest: chosen.Digest(), NewFormat: chosen.Marked()}
	described.Content, _ = Digest(resources)
	described.Selected = true
	if packed == nil {
		return described, nil
	}
	if len(packed)+len(s.salt) > MaxSecretFiles {
		return nil, fault.Permanent("the files with Secret data take %d bytes once compressed, and a Secret holds 1 MiB: "+
			"split the Bundle", len(packed))
	}
	plain, err := PlainSecretFiles(packed)
	if err != nil {
		return nil, err
	}
	described.SecretFiles = naming.FilesDigest(s.salt, plain)
	described.SecretData = map[string][]byte{fleet.KeySecretFiles: packed, fleet.KeySalt: s.salt}
	return described, nil
}
