package gitsource

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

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
		return nil, fault.Permanent("no SSH key is given for %s: an SSH URL needs a Secret with the key ssh-privatekey", u.address())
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
	if _, err := session.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{"GIT_PROTOCOL", askVersion2})); err != nil {
		return err
	}
	return session.Start("git-upload-pack " + shellQuote(u.Path))
}

var quoteEscapes = strings.NewReplacer("'", `'\''`, "!", `'\!'`)

// shellQuote quotes as Git does, which is the one form that git-shell accepts.
func shellQuote(s string) string { return "'" + quoteEscapes.Replace(s) + "'" }

func (c *sshConn) advertisement(context.Context) (io.ReadCloser, error) {
	if _, err := c.stdout.Peek(1); err != nil {
		// Hosts explain a missing repository or a missing right on stderr only.
		said, _ := io.ReadAll(io.LimitReader(c.stderr, 500))
		return nil, fmt.Errorf("the server ended the session: %q; check the repository's path and the key's rights",
			strings.Join(strings.Fields(string(said)), " "))
	}
	return io.NopCloser(c.stdout), nil
}

func (c *sshConn) exchange(_ context.Context, request []byte) (io.ReadCloser, error) {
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
