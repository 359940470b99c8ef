package gitsource

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// sshConn runs git-upload-pack over SSH. go-git's own SSH transport is not
// used: it reads the process's ~/.ssh/config and its handshake cannot be cancelled.
type sshConn struct {
	socket    net.Conn
	stopWatch func() bool
	stdin     io.WriteCloser
	stdout    *bufio.Reader
	stderr    io.Reader
}

func (r *Repos) dialSSH(ctx context.Context, u URL, a Access) (conn, error) {
	config, err := sshConfig(u, a)
	if err != nil {
		return nil, err
	}
	socket, err := r.connect(ctx, u, a)
	if err != nil {
		return nil, err
	}
	c := &sshConn{socket: socket, stopWatch: context.AfterFunc(ctx, func() { _ = socket.Close() })}
	if err := c.start(u, config); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func sshConfig(u URL, a Access) (*ssh.ClientConfig, error) {
	if len(a.SSHKey) == 0 {
		return nil, fault.Permanent("no SSH key is given for %s: an SSH URL needs a Secret with the key ssh-privatekey",
			u.address())
	}
	signer, err := ssh.ParsePrivateKey(pemText(a.SSHKey))
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, fault.Permanent("ssh-privatekey has a passphrase, which is unsupported: remove it with ssh-keygen -p")
	}
	if err != nil {
		return nil, fault.Permanent("ssh-privatekey is not a private key in OpenSSH or PEM form")
	}
	config := &ssh.ClientConfig{User: cmp.Or(u.user, "git"), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}}
	if a.InsecureSkipHostKeys {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
		return config, nil
	}
	known := hostKeysFor(a.KnownHosts, u)
	config.HostKeyCallback, config.HostKeyAlgorithms = known.check, known.algorithms()
	return config, nil
}

func (c *sshConn) start(u URL, config *ssh.ClientConfig) error {
	connection, channels, requests, err := ssh.NewClientConn(c.socket, u.address(), config)
	if mismatch, ok := errors.AsType[*ssh.AlgorithmNegotiationError](err); ok && mismatch.What == "host key" {
		return fmt.Errorf("the server has no host key of a type that known_hosts lists for it: %w", err)
	}
	if err != nil {
		return err
	}
	session, err := ssh.NewClient(connection, channels, requests).NewSession()
	if err != nil {
		return err
	}
	stdin, inErr := session.StdinPipe()
	stdout, outErr := session.StdoutPipe()
	stderr, errErr := session.StderrPipe()
	if err := errors.Join(inErr, outErr, errErr); err != nil {
		return err
	}
	c.stdin, c.stdout, c.stderr = stdin, bufio.NewReader(stdout), stderr
	// As Git's own client, this waits for no reply. A server that ignores the variable speaks version 0.
	variable := struct{ Name, Value string }{"GIT_PROTOCOL", askVersion2}
	if _, err := session.SendRequest("env", false, ssh.Marshal(variable)); err != nil {
		return err
	}
	return session.Start("git-upload-pack " + shellQuote(u.Path))
}

var quoteEscapes = strings.NewReplacer("'", `'\''`, "!", `'\!'`)

// shellQuote quotes as Git does, which is the one form that git-shell accepts.
func shellQuote(s string) string { return "'" + quoteEscapes.Replace(s) + "'" }

func (c *sshConn) advertisement() (io.ReadCloser, error) {
	if _, err := c.stdout.Peek(1); err != nil {
		// Hosts explain a missing repository or a missing right on stderr only.
		said, _ := io.ReadAll(io.LimitReader(c.stderr, 500))
		return nil, fmt.Errorf("the server ended the session: %q; check the repository's path and the key's rights",
			strings.Join(strings.Fields(string(said)), " "))
	}
	return io.NopCloser(c.stdout), nil
}

func (c *sshConn) exchange(request []byte) (io.ReadCloser, error) {
	if _, err := c.stdin.Write(request); err != nil {
		return nil, err
	}
	return io.NopCloser(c.stdout), nil
}

func (c *sshConn) close() {
	if c.stdin != nil {
		// A flush packet says that nothing more is wanted; without it the server logs a failure.
		_ = c.socket.SetDeadline(time.Now().Add(time.Second))
		_, _ = io.WriteString(c.stdin, flushPacket)
		_ = c.stdin.Close()
	}
	c.stopWatch()
	_ = c.socket.Close()
}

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
		// As in OpenSSH, a line that does not parse does not affect the others.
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
