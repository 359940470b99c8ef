package signature

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// What cosign stores in a registry, as its SIGNATURE_SPEC.md and BUNDLE_SPEC.md describe.
const (
	// CosignPayloadType is the media type of a layer in the tag format.
	CosignPayloadType = "application/vnd.dev.cosign.simplesigning.v1+json"
	// CosignBundlePrefix starts the media type of a layer in the bundle format, which ends in a version.
	CosignBundlePrefix = "application/vnd.dev.sigstore.bundle"

	annotationSignature   = "dev.cosignproject.cosign/signature"
	annotationCertificate = "dev.sigstore.cosign/certificate"
	statementType         = "application/vnd.in-toto+json"
	signingPredicate      = "https://sigstore.dev/cosign/sign/v1"
)

// CosignLayer is one layer of a manifest that cosign has pushed.
type CosignLayer struct {
	MediaType   string
	Annotations map[string]string
	Data        []byte
}

// Cosign checks that a layer is a signature of the manifest with this SHA-256, in hex.
// No transparency log is asked. A layer that is something else, such as an attestation, counts as Unsigned.
func (k *Keys) Cosign(layer CosignLayer, manifest string) error {
	read := readBundle
	if layer.MediaType == CosignPayloadType {
		read = readPayload
	}
	signed, err := read(layer)
	if err != nil {
		return err
	}
	ring, err := k.parse()
	if err != nil {
		return err
	}
	trusted := slices.ContainsFunc(ring.cosign, func(key crypto.PublicKey) bool {
		return slices.ContainsFunc(signed.signatures, func(s []byte) bool { return verifies(key, signed.message, s) })
	})
	switch {
	case trusted && slices.Contains(signed.manifests, manifest):
		return nil
	case trusted:
		return Wrong("its cosign signature is for other content")
	case signed.keyless:
		return Wrong("its cosign signature is keyless, which is unsupported: sign it with cosign sign --key")
	case len(ring.cosign) == 0:
		return Wrong("it has a cosign signature, and Secret %q has no PEM key whose name ends in .pub", k.secret)
	}
	return Wrong("no key in Secret %q made its cosign signature", k.secret)
}

// cosignature is what both formats come to.
type cosignature struct {
	message    []byte
	signatures [][]byte
	// manifests are the digests that the message names.
	manifests []string
	keyless   bool
}

func readPayload(layer CosignLayer) (cosignature, error) {
	var payload struct {
		Critical struct {
			Image struct {
				Digest string `json:"docker-manifest-digest"`
			} `json:"image"`
		} `json:"critical"`
	}
	signature, err := base64.StdEncoding.DecodeString(layer.Annotations[annotationSignature])
	if err != nil || json.Unmarshal(layer.Data, &payload) != nil {
		return cosignature{}, Wrong("its cosign signature is malformed")
	}
	return cosignature{
		message: layer.Data, signatures: [][]byte{signature},
		manifests: []string{strings.TrimPrefix(payload.Critical.Image.Digest, "sha256:")},
		keyless:   layer.Annotations[annotationCertificate] != "",
	}, nil
}

func readBundle(layer CosignLayer) (cosignature, error) {
	var bundle struct {
		Material struct {
			Certificate json.RawMessage `json:"certificate"`
		} `json:"verificationMaterial"`
		Envelope struct {
			Payload    []byte `json:"payload"`
			Type       string `json:"payloadType"`
			Signatures []struct {
				Bytes []byte `json:"sig"`
			} `json:"signatures"`
		} `json:"dsseEnvelope"`
	}
	if json.Unmarshal(layer.Data, &bundle) != nil {
		return cosignature{}, Wrong("its cosign bundle is malformed")
	}
	var statement struct {
		Predicate string `json:"predicateType"`
		Subjects  []struct {
			Digest map[string]string `json:"digest"`
		} `json:"subject"`
	}
	envelope := bundle.Envelope
	if envelope.Type != statementType || json.Unmarshal(envelope.Payload, &statement) != nil ||
		statement.Predicate != signingPredicate {
		return cosignature{}, Unsigned("it has an attestation, which is no signature")
	}
	signed := cosignature{
		message: fmt.Appendf(nil, "DSSEv1 %d %s %d %s",
			len(envelope.Type), envelope.Type, len(envelope.Payload), envelope.Payload),
		keyless: bundle.Material.Certificate != nil,
	}
	// cosign writes one, and each costs a check for every key.
	for _, signature := range envelope.Signatures[:min(len(envelope.Signatures), 8)] {
		signed.signatures = append(signed.signatures, signature.Bytes)
	}
	for _, subject := range statement.Subjects {
		signed.manifests = append(signed.manifests, subject.Digest["sha256"])
	}
	return signed, nil
}

// verifies tries each way in which cosign uses a kind of key, since neither format says which was taken.
func verifies(key crypto.PublicKey, message, signature []byte) bool {
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		return slices.ContainsFunc([][]byte{sum256[:], sum384[:], sum512[:]}, func(sum []byte) bool {
			return ecdsa.VerifyASN1(key, sum, signature)
		})
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, sum256[:], signature) == nil ||
			rsa.VerifyPSS(key, crypto.SHA256, sum256[:], signature, nil) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(key, message, signature) ||
			ed25519.VerifyWithOptions(key, sum512[:], signature, &ed25519.Options{Hash: crypto.SHA512}) == nil
	}
	return false
}
