package signature

import (
	"crypto/hmac"
	"encoding/json"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// Seal marks a Bundle, whose spec must be final, as made from what was checked against these keys.
// Anyone who may write Bundles can copy a label or an annotation, and cannot make this.
func (k *Keys) Seal(b *fleet.Bundle, charts []fleet.VerifiedChart) {
	b.Spec.Verified = &fleet.Verified{Keys: k.names(), Charts: charts}
	b.Spec.Verified.Seal = k.sealOf(b)
}

// Sealed reports whether a Bundle is as Seal left it, and each key that was trusted then still is.
func (k *Keys) Sealed(b *fleet.Bundle) bool {
	return b.Spec.Verified != nil && hmac.Equal([]byte(b.Spec.Verified.Seal), []byte(k.sealOf(b)))
}

// Receipt returns what takes the place of a seal in a history, which stores the Bundle in another form.
// It stands for the keys alone, so it counts only when it is read from a Secret.
func (k *Keys) Receipt(sealed *fleet.Verified) *fleet.Verified {
	return &fleet.Verified{Keys: sealed.Keys, Charts: sealed.Charts, Seal: k.receiptOf(sealed.Keys)}
}

// Honors reports whether each key that a receipt stands for is still trusted. Either may be nil.
func (k *Keys) Honors(receipt *fleet.Verified) bool {
	return k != nil && receipt != nil && hmac.Equal([]byte(receipt.Seal), []byte(k.receiptOf(receipt.Keys)))
}

func (k *Keys) receiptOf(names []string) string {
	return naming.KeyedDigest(k.sealKey(names), []byte("receipt"))
}

// sealKey takes the Secret's UID, since the keys are public and the UID is known only to those who may read Secrets.
func (k *Keys) sealKey(names []string) []byte {
	parts := []string{k.uid}
	for _, name := range names {
		parts = append(parts, name, string(k.entries[name]))
	}
	return []byte(naming.Hash(parts...))
}

func (k *Keys) sealOf(b *fleet.Bundle) string {
	spec, verified := b.Spec, *b.Spec.Verified
	// The two safeguards are passed on to a Bundle that cannot be built anew, and deploy nothing.
	spec.Paused, spec.KeepResources, spec.Verified, verified.Seal = false, false, &verified, ""
	// The API server sorts the keys of values and respells their numbers, as decoding and encoding again does.
	// All of it was decoded from JSON, so neither fails.
	var tree any
	data, _ := json.Marshal(spec)
	_ = json.Unmarshal(data, &tree)
	data, _ = json.Marshal([]any{b.Namespace, b.Name, tree})
	return naming.KeyedDigest(k.sealKey(verified.Keys), data)
}
