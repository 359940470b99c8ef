package sops

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// metadataKey holds the metadata, at the top of each document.
const metadataKey = "sops"

// metadata is the part of what SOPS adds to a file that decrypting it with age needs.
type metadata struct {
	Age             []ageEntry `json:"age" yaml:"age"`
	KeyGroups       []keyGroup `json:"key_groups" yaml:"key_groups"`
	ShamirThreshold int        `json:"shamir_threshold" yaml:"shamir_threshold"`

	LastModified     string `json:"lastmodified" yaml:"lastmodified"`
	MAC              string `json:"mac" yaml:"mac"`
	MACOnlyEncrypted bool   `json:"mac_only_encrypted" yaml:"mac_only_encrypted"`

	UnencryptedSuffix       string `json:"unencrypted_suffix" yaml:"unencrypted_suffix"`
	EncryptedSuffix         string `json:"encrypted_suffix" yaml:"encrypted_suffix"`
	UnencryptedRegex        string `json:"unencrypted_regex" yaml:"unencrypted_regex"`
	EncryptedRegex          string `json:"encrypted_regex" yaml:"encrypted_regex"`
	UnencryptedCommentRegex string `json:"unencrypted_comment_regex" yaml:"unencrypted_comment_regex"`
	EncryptedCommentRegex   string `json:"encrypted_comment_regex" yaml:"encrypted_comment_regex"`
}

type keyGroup struct {
	Age []ageEntry `json:"age" yaml:"age"`
}

// ageEntry is the data key, or a group's share of it, encrypted to one recipient.
type ageEntry struct {
	Recipient string `json:"recipient" yaml:"recipient"`
	Enc       string `json:"enc" yaml:"enc"`
}

var errMetadata = errors.New("its sops metadata is damaged: restore the file, or encrypt it again")

// rule returns whether the value at a path has to be encrypted.
func (m *metadata) rule() (func(path []string, value any) bool, error) {
	pattern, encrypts := "_unencrypted$", false
	switch {
	case m.EncryptedCommentRegex != "", m.UnencryptedCommentRegex != "":
		// Editing a file moves comments about, so the value itself says it, and the MAC confirms that.
		return func(_ []string, value any) bool {
			text, _ := value.(string)
			return ciphertext.MatchString(text)
		}, nil
	case m.EncryptedRegex != "":
		pattern, encrypts = m.EncryptedRegex, true
	case m.UnencryptedRegex != "":
		pattern = m.UnencryptedRegex
	case m.EncryptedSuffix != "":
		pattern, encrypts = regexp.QuoteMeta(m.EncryptedSuffix)+"$", true
	case m.UnencryptedSuffix != "":
		pattern = regexp.QuoteMeta(m.UnencryptedSuffix) + "$"
	}
	keys, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("its sops metadata has a bad regular expression: %w", err)
	}
	return func(path []string, _ any) bool { return slices.ContainsFunc(path, keys.MatchString) == encrypts }, nil
}

// dataKey returns the key of the file's values. Several key groups each hold a share of it.
func (m *metadata) dataKey(keys *Keys) ([]byte, error) {
	groups := m.KeyGroups
	if len(m.Age) > 0 {
		groups = []keyGroup{{m.Age}}
	}
	var shares [][]byte
	var recipients []string
	for _, group := range groups {
		if share := group.open(keys); share != nil {
			shares = append(shares, share)
			continue
		}
		for _, entry := range group.Age {
			recipients = append(recipients, entry.Recipient)
		}
	}
	switch needed := max(m.ShamirThreshold, 2); {
	case len(shares) == 0 && len(recipients) == 0:
		return nil, errors.New("it has no age recipient, and PGP, KMS and Vault are unsupported: " +
			"add one with \"sops updatekeys\"")
	case len(shares) == 0:
		return nil, fmt.Errorf("no key in %s decrypts it: it is encrypted to %.300s",
			keys.source, strings.Join(recipients, ", "))
	case len(groups) == 1:
		return shares[0], nil
	case len(shares) < needed:
		return nil, fmt.Errorf("it needs keys of %d of its key groups, and %s has keys of %d",
			needed, keys.source, len(shares))
	}
	return combine(shares)
}

// open returns what the group holds, or nil if none of the keys is its member.
func (g keyGroup) open(keys *Keys) []byte {
	for _, entry := range g.Age {
		reader, err := age.Decrypt(armor.NewReader(strings.NewReader(entry.Enc)), keys.identities...)
		if err != nil {
			continue
		}
		if share, err := io.ReadAll(reader); err == nil && len(share) > 0 {
			return share
		}
	}
	return nil
}

// combine undoes Shamir's secret sharing. A share is one point of a polynomial over GF(2^8) for each byte
// of the secret, followed by the x of these points. The secret is the polynomials' value at zero.
func combine(shares [][]byte) ([]byte, error) {
	size := len(shares[0]) - 1
	if slices.ContainsFunc(shares, func(share []byte) bool { return len(share) != size+1 }) || len(shares) > 255 {
		return nil, errMetadata
	}
	secret := make([]byte, size)
	for i, share := range shares {
		weight := byte(1)
		for j, other := range shares {
			if i != j {
				weight = multiply(weight, multiply(other[size], invert(share[size]^other[size])))
			}
		}
		for n := range secret {
			secret[n] ^= multiply(share[n], weight)
		}
	}
	return secret, nil
}

// multiply works in AES's field, without branching on its arguments.
func multiply(a, b byte) (product byte) {
	for range 8 {
		product ^= a & -(b & 1)
		a, b = a<<1^0x1b&-(a>>7), b>>1
	}
	return product
}

// invert raises a to the power of 254, since its power of 255 is one.
func invert(a byte) byte {
	inverse := byte(1)
	for range 7 {
		a = multiply(a, a)
		inverse = multiply(inverse, a)
	}
	return inverse
}
