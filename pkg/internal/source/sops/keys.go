package sops

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// KeyFileVariable names the file with the keys of the command line, as it does for sops.
const KeyFileVariable = "SOPS_AGE_KEY_FILE"

// ErrNoKeyFile is why the command line cannot decrypt what the server can.
var ErrNoKeyFile = errors.New(KeyFileVariable + " is not set: point it to a file with the age key")

type Keys struct {
	// source says where a user finds them.
	source     string
	identities []age.Identity
	// err is why there are none. It matters only once a file is encrypted.
	err error
}

// String keeps the identities out of anything that prints Keys.
func (k Keys) String() string { return k.source }

// GoString does the same for %#v.
func (k Keys) GoString() string { return k.source }

// Refusing returns Keys that answer every encrypted file with reason.
func Refusing(reason error) *Keys { return &Keys{err: reason} }

// KeysFromSecret reads the entries of a Secret whose names end in .agekey. Its errors quote no value.
func KeysFromSecret(name string, data map[string][]byte) (*Keys, error) {
	keys := &Keys{source: fmt.Sprintf("Secret %q", name)}
	for _, entry := range slices.Sorted(maps.Keys(data)) {
		if !desired.IsAgeKey(entry) {
			continue
		}
		identities, err := parseIdentities(data[entry])
		if err != nil {
			return nil, fmt.Errorf("%s, key %s: %w", keys.source, entry, err)
		}
		keys.identities = append(keys.identities, identities...)
	}
	if len(keys.identities) == 0 {
		return nil, fmt.Errorf("%s has no key whose name ends in .agekey: put the output of age-keygen under one",
			keys.source)
	}
	return keys, nil
}

// KeysFromEnvironment reads the file that KeyFileVariable names, and returns nil if it names none.
func KeysFromEnvironment() *Keys {
	name := os.Getenv(KeyFileVariable)
	if name == "" {
		return nil
	}
	if strings.Contains(name, identityPrefix) {
		// An error about the file would print the key.
		return Refusing(errors.New(KeyFileVariable + " holds a key: set it to the name of a file with that key"))
	}
	keys := &Keys{source: fmt.Sprintf("%s (%s)", name, KeyFileVariable)}
	data, err := os.ReadFile(name)
	if err == nil {
		keys.identities, err = parseIdentities(data)
	}
	if err != nil {
		return Refusing(fmt.Errorf("%s: %w", keys.source, err))
	}
	return keys
}

const identityPrefix = "AGE-SECRET-KEY-"

// parseIdentities is more lenient than age about spaces and comments, and unlike age it quotes nothing of a bad line.
func parseIdentities(data []byte) (identities []age.Identity, _ error) {
	text, err := values.Normalize(data)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		for word := range strings.FieldsSeq(line) {
			if strings.HasPrefix(word, "AGE-PLUGIN-") {
				// A plugin is a program to run. The other keys of the file may well do.
				continue
			}
			parsed, err := age.ParseIdentities(strings.NewReader(word))
			if err != nil {
				return nil, fmt.Errorf("line %d is no age identity: it must be the whole %s… line from age-keygen, "+
					"and not a public key, an SSH key or one with a passphrase", i+1, identityPrefix)
			}
			identities = append(identities, parsed...)
		}
	}
	if len(identities) == 0 {
		return nil, fmt.Errorf("it has no line that starts with %s, and age plugins are unsupported", identityPrefix)
	}
	return identities, nil
}
