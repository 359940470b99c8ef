package signature

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/clearsign"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"sigs.k8s.io/yaml"
)

// Provenance checks that a .prov file of Helm's vouches for the archive with this SHA-256, in hex.
// Helm's own check reads both from the disk.
func (k *Keys) Provenance(prov []byte, archive string) error {
	block, _ := clearsign.Decode(prov)
	if block == nil {
		return Wrong("its .prov file holds no OpenPGP signature")
	}
	if err := k.checkOpenPGP(block.Bytes, block.ArmoredSignature.Body); err != nil {
		return err
	}
	// The chart's metadata comes first, and then a document of digests.
	var sums struct {
		Files map[string]string `json:"files"`
	}
	_, document, _ := bytes.Cut(block.Plaintext, []byte("\n...\n"))
	if yaml.Unmarshal(document, &sums) != nil ||
		!slices.Contains(slices.Collect(maps.Values(sums.Files)), "sha256:"+archive) {
		return Wrong("the signature in its .prov file is for other content than the archive's, sha256 %s", archive)
	}
	return nil
}

func (k *Keys) checkOpenPGP(message []byte, signature io.Reader) error {
	ring, err := k.parse()
	if err != nil {
		return err
	}
	switch _, err = openpgp.CheckDetachedSignature(ring.pgp, bytes.NewReader(message), signature, nil); {
	case err == nil:
		return nil
	case len(ring.pgp) == 0:
		return Wrong("it has an OpenPGP signature, and Secret %q has no key whose name ends in .asc", k.secret)
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return Wrong("no key in Secret %q made its OpenPGP signature", k.secret)
	case errors.Is(err, pgperrors.ErrKeyExpired), errors.Is(err, pgperrors.ErrKeyRevoked):
		return Wrong("the key in Secret %q that made its OpenPGP signature has expired or is revoked", k.secret)
	case errors.Is(err, pgperrors.ErrSignatureExpired):
		return Wrong("its OpenPGP signature has expired, or is dated in the future")
	}
	return Wrong("its OpenPGP signature does not match its content")
}
