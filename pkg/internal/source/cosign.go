package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"

	"github.com/drover-io/drover/pkg/internal/desired/signature"
)

// maxSignatureReads bounds the manifests and layers that are read in search of one chart's signature.
const maxSignatureReads = 200

var errSignatureFound = errors.New("a good signature was found")

// checkCosign looks for a good signature of a manifest: under cosign's tag, and then among the manifest's referrers.
func (s *session) checkCosign(ctx context.Context, manifest string) error {
	search := &signatureSearch{
		session: s, manifest: manifest,
		refusal: signature.Unsigned("the registry has no cosign signature for sha256:%s; "+
			"make one with cosign sign --key", manifest),
	}
	// A registry that refuses one way of asking may still have the signature in the other format.
	tagErr := search.read(ctx, "sha256-"+manifest+".sig")
	if errors.Is(tagErr, errSignatureFound) {
		return nil
	}
	subject := ocispec.Descriptor{Digest: digest.NewDigestFromEncoded(digest.SHA256, manifest)}
	err := s.repository().Referrers(ctx, subject, "", func(referrers []ocispec.Descriptor) error {
		for _, referrer := range referrers {
			if mayBeSignature(referrer) {
				if err := search.read(ctx, referrer.Digest.String()); err != nil {
					return err
				}
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, errSignatureFound):
		return nil
	case !signature.IsUnsigned(search.refusal):
		return search.refusal
	}
	return cmp.Or(tagErr, err, search.refusal)
}

// mayBeSignature also takes the types that some registries and clients list in place of the artifact's own.
func mayBeSignature(referrer ocispec.Descriptor) bool {
	kind := referrer.ArtifactType
	return referrer.Digest.Validate() == nil && (kind == "" || kind == ocispec.MediaTypeEmptyJSON ||
		strings.HasPrefix(kind, signature.CosignBundlePrefix) || strings.HasPrefix(kind, "application/vnd.dev.cosign."))
}

type signatureSearch struct {
	*session
	manifest string
	reads    int
	// refusal is the answer if no good signature follows.
	refusal error
}

// read checks the layers of one manifest, if it exists. It ends the search with errSignatureFound.
func (s *signatureSearch) read(ctx context.Context, reference string) error {
	if err := s.count(); err != nil {
		return err
	}
	_, data, err := s.readManifest(ctx, reference)
	if errors.Is(err, errdef.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if json.Unmarshal(data, &manifest) != nil {
		return nil
	}
	for _, layer := range manifest.Layers {
		known := layer.MediaType == signature.CosignPayloadType ||
			strings.HasPrefix(layer.MediaType, signature.CosignBundlePrefix)
		if !known || layer.Size > signatureLimit.bytes || layer.Digest.Validate() != nil {
			continue
		}
		if err := s.count(); err != nil {
			return err
		}
		data, err := content.FetchAll(ctx, s.repository().Blobs(), layer)
		if err != nil {
			return err
		}
		found := signature.CosignLayer{MediaType: layer.MediaType, Annotations: layer.Annotations, Data: data}
		if err = s.access.Keys.Cosign(found, s.manifest); err == nil {
			return errSignatureFound
		}
		if !signature.IsUnsigned(err) {
			s.refusal = err
		}
	}
	return nil
}

func (s *signatureSearch) count() error {
	if s.reads++; s.reads > maxSignatureReads {
		return fmt.Errorf("no good signature within the limit of %d manifests and layers: delete old ones",
			maxSignatureReads)
	}
	return nil
}
