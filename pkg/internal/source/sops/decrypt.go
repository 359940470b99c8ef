// Package sops decrypts files that SOPS has encrypted to age recipients.
//
// It reads the format itself, since SOPS's own module brings the clients of every cloud's key service.
// No error quotes a key or anything that was decrypted.
package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// Format is what SOPS calls a store.
type Format string

// The formats. SOPS wraps a binary file in JSON.
const (
	YAML   Format = "yaml"
	JSON   Format = "json"
	Dotenv Format = "dotenv"
	INI    Format = "ini"
	Binary Format = "binary"
)

// File is a decrypted file. Equal plain text gives an equal File, however often it is encrypted.
type File struct {
	// Plain is what "sops decrypt" prints.
	Plain  []byte
	Format Format
	// Paths are the keys that lead to the values which were encrypted, in order. Lists add nothing to a path.
	Paths [][]string
}

var (
	dotenvMAC  = regexp.MustCompile(`(?m)^sops_mac=ENC\[`)
	iniSection = regexp.MustCompile(`(?m)^\[sops\]$`)
)

// Decrypt decrypts a file for which values.IsSOPS holds, and checks its MAC. It goes by the content, since people
// call such files secrets.enc too. The name only tells a JSON document with the one key "data" from a binary file.
func (k *Keys) Decrypt(name string, data []byte) (File, error) {
	if k.err != nil {
		return File{}, k.err
	}
	text, err := values.Normalize(data)
	if err != nil {
		return File{}, err
	}
	switch {
	case dotenvMAC.Match(text):
		return decryptDotenv(text, k)
	case iniSection.Match(text):
		return decryptINI(text, k)
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		return decryptJSON(text, k, !strings.HasSuffix(name, ".json"))
	}
	return decryptYAML(text, k)
}

// decrypter decrypts the values of one file. They must be given to it in the file's order, which the MAC covers.
type decrypter struct {
	metadata  *metadata
	block     cipher.Block
	encrypted func(path []string, value any) bool
	mac       hash.Hash
	paths     [][]string
}

func newDecrypter(m *metadata, keys *Keys) (*decrypter, error) {
	key, err := m.dataKey(keys)
	if err != nil {
		return nil, err
	}
	d := &decrypter{metadata: m, mac: sha512.New()}
	if d.block, err = aes.NewCipher(key); err != nil {
		return nil, errMetadata
	}
	if m.MACOnlyEncrypted {
		// This start keeps anyone from turning the setting on afterwards.
		start := sha256.Sum256([]byte("sops"))
		d.mac.Write(start[:])
	}
	d.encrypted, err = m.rule()
	return d, err
}

const changedByHand = "the file was changed without sops; restore it, and edit it with \"sops edit\""

// value returns the plain form of a scalar, or a comment where SOPS has stored one as an item of a list.
func (d *decrypter) value(path []string, stored any) (any, error) {
	if stored == nil || stored == "" {
		return stored, nil
	}
	plain, encrypted := stored, d.encrypted(path, stored)
	if encrypted {
		text, _ := stored.(string)
		if plain = d.open(text, strings.Join(path, ":")+":"); plain == nil {
			return nil, fmt.Errorf("the value of %.200s does not decrypt, so its MAC does not match: %s",
				values.Path(path), changedByHand)
		}
	}
	if _, isComment := plain.(comment); isComment {
		return plain, nil
	}
	if encrypted {
		d.paths = append(d.paths, slices.Clone(path))
	}
	if encrypted || !d.metadata.MACOnlyEncrypted {
		d.mac.Write([]byte(macText(plain)))
	}
	return plain, nil
}

// macText is how SOPS writes a value into the MAC.
func macText(value any) string {
	switch v := value.(type) {
	case bool:
		if v {
			return "True"
		}
		return "False"
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case time.Time:
		return v.Format(time.RFC3339Nano)
	}
	return fmt.Sprint(value)
}

// comment is the text of a comment, without the mark that starts it. The MAC does not cover comments.
type comment string

// comment returns the plain form of a comment at or above path, since parsers differ on whose a comment is.
// One that does not decrypt comes back empty: it would differ each time that the file is encrypted.
func (d *decrypter) comment(path []string, stored string) string {
	if !ciphertext.MatchString(stored) {
		return stored
	}
	for n := len(path); n >= 0; n-- {
		if plain, ok := d.open(stored, strings.Join(path[:n], ":")+":").(comment); ok {
			return string(plain)
		}
	}
	return ""
}

var ciphertext = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]+),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

// open decrypts one value, which is bound to its place by additionalData. It returns nil if that fails.
func (d *decrypter) open(stored, additionalData string) any {
	match := ciphertext.FindStringSubmatch(stored)
	if match == nil {
		return nil
	}
	data, dataErr := base64.StdEncoding.DecodeString(match[1])
	iv, ivErr := base64.StdEncoding.DecodeString(match[2])
	tag, tagErr := base64.StdEncoding.DecodeString(match[3])
	gcm, err := cipher.NewGCMWithNonceSize(d.block, len(iv))
	if errors.Join(dataErr, ivErr, tagErr, err) != nil {
		return nil
	}
	plain, err := gcm.Open(nil, iv, append(data, tag...), []byte(additionalData))
	if err != nil {
		return nil
	}
	var value any
	switch text := string(plain); match[4] {
	case "str", "bytes":
		value = text
	case "comment":
		value = comment(text)
	case "int":
		value, err = strconv.Atoi(text)
	case "float":
		value, err = strconv.ParseFloat(text, 64)
	case "bool":
		value, err = strconv.ParseBool(text)
	case "time":
		value, err = time.Parse(time.RFC3339, text)
	}
	if err != nil {
		return nil
	}
	return value
}

// finish checks the MAC over the values that were read, and only then hands out the plain text.
func (d *decrypter) finish(format Format, plain []byte) (File, error) {
	modified, err := time.Parse(time.RFC3339, d.metadata.LastModified)
	if err != nil {
		return File{}, errMetadata
	}
	if d.open(d.metadata.MAC, modified.Format(time.RFC3339)) != fmt.Sprintf("%X", d.mac.Sum(nil)) {
		return File{}, errors.New("its MAC does not match: " + changedByHand)
	}
	slices.SortFunc(d.paths, slices.Compare)
	return File{Plain: plain, Format: format, Paths: slices.CompactFunc(d.paths, slices.Equal)}, nil
}
