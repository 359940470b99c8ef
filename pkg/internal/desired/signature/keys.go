// Package signature checks signatures against public keys: cosign's, Helm's provenance files, and Git's.
// It fetches nothing.
package signature

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"golang.org/x/crypto/ssh"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Keys are the public keys of one Secret. Any one of them may have signed.
//
// They are kept as text and parsed for each check, since OpenPGP's keys are not safe for concurrent use.
type Keys struct {
	secret, uid string
	entries     map[string][]byte
}

// NewKeys takes the entries of a Secret whose names end in .pub or .asc. Its error names an entry, never its content.
func NewKeys(secret, uid string, data map[string][]byte) (*Keys, error) {
	k := &Keys{secret: secret, uid: uid, entries: maps.Clone(data)}
	maps.DeleteFunc(k.entries, func(name string, _ []byte) bool {
		return !strings.HasSuffix(name, ".pub") && !strings.HasSuffix(name, ".asc")
	})
	if len(k.entries) == 0 {
		return nil, fault.Permanent("Secret %q has no key whose name ends in .pub or .asc: add a public key", secret)
	}
	if _, err := k.parse(); err != nil {
		return nil, err
	}
	return k, nil
}

// Secret returns the name of the Secret.
func (k *Keys) Secret() string { return k.secret }

// ID changes with the keys, and is empty for nil.
func (k *Keys) ID() string {
	if k == nil {
		return ""
	}
	return naming.KeyedDigest(k.sealKey(k.names()), []byte("id"))
}

func (k *Keys) names() []string { return slices.Sorted(maps.Keys(k.entries)) }

// keyring is Keys, parsed.
type keyring struct {
	cosign []crypto.PublicKey
	ssh    []ssh.PublicKey
	pgp    openpgp.EntityList
}

func (k *Keys) parse() (ring keyring, err error) {
	for _, name := range k.names() {
		switch data := k.entries[name]; {
		case bytes.Contains(data, []byte("PRIVATE KEY")):
			err = errPrivate
		case strings.HasSuffix(name, ".asc"):
			err = ring.addOpenPGP(data)
		case bytes.Contains(values.DecodeText(data), []byte("-----BEGIN")):
			err = ring.addPEM(values.DecodeText(data))
		default:
			err = ring.addSSH(values.DecodeText(data))
		}
		if err != nil {
			return keyring{}, fault.Permanent("the key %s of Secret %q %w", name, k.secret, err)
		}
	}
	return ring, nil
}

var (
	errPrivate    = errors.New("holds a private key: store only the public one")
	errNotOpenPGP = errors.New("is not an OpenPGP public key: fill it with the output of gpg --export --armor")
	errNotPub     = errors.New("is neither a PEM public key, as in cosign.pub, nor SSH public keys, " +
		"one on each line; the name of an OpenPGP key ends in .asc")
)

// addOpenPGP takes any number of armored blocks, or a binary keyring such as Helm reads.
func (r *keyring) addOpenPGP(data []byte) error {
	const begin = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	blocks := strings.Split(string(values.DecodeText(data)), begin)[1:]
	var entities openpgp.EntityList
	if len(blocks) == 0 {
		// Whatever cannot be read leaves no key, which is reported below.
		entities, _ = openpgp.ReadKeyRing(bytes.NewReader(data))
	}
	for _, block := range blocks {
		more, err := openpgp.ReadArmoredKeyRing(strings.NewReader(begin + block))
		if err != nil {
			return errNotOpenPGP
		}
		entities = append(entities, more...)
	}
	if len(entities) == 0 {
		return errNotOpenPGP
	}
	if slices.ContainsFunc(entities, func(e *openpgp.Entity) bool { return e.PrivateKey != nil }) {
		return errPrivate
	}
	r.pgp = append(r.pgp, entities...)
	return nil
}

func (r *keyring) addPEM(text []byte) error {
	for bytes.Contains(text, []byte("-----BEGIN")) {
		var block *pem.Block
		if block, text = pem.Decode(text); block == nil {
			return errNotPub
		}
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			return errNotPub
		}
		r.cosign = append(r.cosign, key)
	}
	return nil
}

// addSSH takes lines as in id_ed25519.pub. One may start with a principal, as in Git's file of allowed signers.
func (r *keyring) addSSH(text []byte) error {
	before := len(r.ssh)
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		key, _, options, _, err := ssh.ParseAuthorizedKey(line)
		if err != nil {
			return errNotPub
		}
		if slices.Contains(options, "cert-authority") || strings.Contains(strings.Join(options, ","), "=") {
			return errors.New("has an SSH key with options, which are unsupported: remove them")
		}
		r.ssh = append(r.ssh, key)
	}
	if len(r.ssh) == before {
		return errNotPub
	}
	return nil
}

// Error says that something must not be deployed, and why.
type Error struct {
	// Unsigned tells what has no signature at all from what has a wrong one.
	Unsigned bool
	Reason   string
}

func (e *Error) Error() string {
	if e.Unsigned {
		return "it is unsigned: " + e.Reason
	}
	return "it is wrongly signed: " + e.Reason
}

func Unsigned(format string, args ...any) error {
	return &Error{Unsigned: true, Reason: fmt.Sprintf(format, args...)}
}

// Wrong returns the error for what has a signature that does not count.
func Wrong(format string, args ...any) error { return &Error{Reason: fmt.Sprintf(format, args...)} }

// IsUnsigned reports whether err, or an error it wraps, came from Unsigned.
func IsUnsigned(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Unsigned
}
