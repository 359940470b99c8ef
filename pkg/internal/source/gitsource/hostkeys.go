package gitsource

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// hostKeys is what known_hosts says about one host. The library's matcher reads
// only files, and the server may have no writable disk.
type hostKeys struct {
	url                        URL
	keys, authorities, revoked []ssh.PublicKey
}

func hostKeysFor(knownHosts []byte, u URL) hostKeys {
	h := hostKeys{url: u}
	name := knownhosts.Normalize(u.address())
	for line := range bytes.Lines(pemText(knownHosts)) {
		// As in OpenSSH, a line that does not parse spoils no other.
		marker, patterns, key, _, _, err := ssh.ParseKnownHosts(line)
		switch {
		case err != nil:
		case marker == "revoked":
			h.revoked = append(h.revoked, key)
		case !hostMatches(patterns, name):
		case marker == "cert-authority":
			h.authorities = append(h.authorities, key)
		case marker == "":
			h.keys = append(h.keys, key)
		}
	}
	return h
}

var literalBrackets = strings.NewReplacer("[", `\[`, "]", `\]`)

func hostMatches(patterns []string, name string) bool {
	matched := false
	for _, pattern := range patterns {
		if hashed, ok := strings.CutPrefix(pattern, "|1|"); ok {
			encodedSalt, want, _ := strings.Cut(hashed, "|")
			salt, err := base64.StdEncoding.DecodeString(encodedSalt)
			mac := hmac.New(sha1.New, salt)
			mac.Write([]byte(name))
			matched = matched || err == nil && base64.StdEncoding.EncodeToString(mac.Sum(nil)) == want
			continue
		}
		pattern, negated := strings.CutPrefix(strings.ToLower(pattern), "!")
		if ok, _ := path.Match(literalBrackets.Replace(knownhosts.Normalize(pattern)), name); ok {
			if negated {
				return false
			}
			matched = true
		}
	}
	return matched
}

// algorithms steers the server to a key that is known. Left to itself it may
// present another of its keys, which would look like an attack.
func (h hostKeys) algorithms() []string {
	if len(h.authorities) > 0 {
		return nil
	}
	var names []string
	for _, key := range h.keys {
		if key.Type() == ssh.KeyAlgoRSA {
			names = append(names, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		names = append(names, key.Type())
	}
	return names
}

func holds(keys []ssh.PublicKey, key ssh.PublicKey) bool {
	return slices.ContainsFunc(keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}

func (h hostKeys) check(address string, remote net.Addr, key ssh.PublicKey) error {
	if cert, ok := key.(*ssh.Certificate); ok {
		checker := ssh.CertChecker{
			IsHostAuthority: func(ca ssh.PublicKey, _ string) bool { return holds(h.authorities, ca) && !holds(h.revoked, ca) },
			IsRevoked:       func(c *ssh.Certificate) bool { return holds(h.revoked, c.Key) },
		}
		if checker.CheckHostKey(address, remote, cert) == nil {
			return nil
		}
		key = cert.Key
	}
	shown := fmt.Sprintf("the host key of %s (%s)", h.url.address(), ssh.FingerprintSHA256(key))
	switch {
	case holds(h.revoked, key):
		return fmt.Errorf("%s is revoked in known_hosts", shown)
	case holds(h.keys, key):
		return nil
	case len(h.keys) > 0:
		return fmt.Errorf("%s does not match known_hosts: update the entry only if the server's key has really changed", shown)
	}
	return fmt.Errorf("%s is unknown: "+
		"verify the output of `ssh-keyscan -p %s %s` and put it under "+
		"known_hosts in the Secret or in the ConfigMap known-hosts",
		shown, h.url.Port, h.url.Host)
}
