// Package gitserver serves real Git repositories to tests, on loopback: over
// HTTP and HTTPS with git http-backend, and over SSH with git upload-pack.
package gitserver

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sshserver "github.com/gliderlabs/ssh"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Server holds repositories until its test ends.
type Server struct {
	// URL and TLSURL are the roots of the plain and the encrypted listener, and CA is the latter's certificate.
	URL, TLSURL string
	CA          string
	// SSHAddress is host:port. ClientKey is the one key that it accepts, and KnownHosts its line for known_hosts.
	SSHAddress, ClientKey, KnownHosts string

	t    testing.TB
	root string
	git  string

	mu             sync.Mutex
	user, password string
	intercept      func(http.ResponseWriter, *http.Request) bool
	requests       []Request
	version0       bool
	sent           atomic.Int64
}

// Request is one HTTP request that the server saw.
type Request struct {
	Method, Path, Authorization string
	// Body is the request in Git's protocol.
	Body string
}

// isolated keeps the machine's own Git configuration out.
var isolated = []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}

// New starts a server that asks for no login over HTTP.
func New(t testing.TB) *Server {
	t.Helper()
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatalf("these tests need git: %v", err)
	}
	s := &Server{t: t, root: t.TempDir(), git: git}
	plain, encrypted := httptest.NewServer(s), httptest.NewTLSServer(s)
	for _, server := range []*httptest.Server{plain, encrypted} {
		t.Cleanup(func() {
			server.CloseClientConnections()
			server.Close()
		})
	}
	s.URL, s.TLSURL = plain.URL, encrypted.URL
	s.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encrypted.Certificate().Raw}))
	s.startSSH()
	return s
}

// SetLogin makes HTTP ask for this login, or for none if password is empty.
func (s *Server) SetLogin(user, password string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.user, s.password = user, password
}

// SpeakVersion0 makes the server ignore a client's wish for version 2 of Git's protocol, or heed it again.
func (s *Server) SpeakVersion0(only bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version0 = only
}

// Sent returns how many bytes Git has answered with, over HTTP and SSH.
func (s *Server) Sent() int64 { return s.sent.Load() }

// Downloads returns the HTTP requests that ask for objects.
func (s *Server) Downloads() []Request {
	return slices.DeleteFunc(s.Requests(""), func(r Request) bool { return !strings.Contains(r.Body, "want ") })
}

type countingWriter struct {
	io.Writer
	count *atomic.Int64
}

func (c countingWriter) Write(p []byte) (int, error) {
	c.count.Add(int64(len(p)))
	return c.Writer.Write(p)
}

type countingResponse struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (c countingResponse) Write(p []byte) (int, error) {
	return countingWriter{c.ResponseWriter, c.count}.Write(p)
}

// Intercept shows each HTTP request to handle first, which returns whether it has answered. Nil ends that.
func (s *Server) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = handle
}

// Requests returns the HTTP requests whose path ends in suffix.
func (s *Server) Requests(suffix string) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []Request
	for _, r := range s.requests {
		if strings.HasSuffix(r.Path, suffix) {
			found = append(found, r)
		}
	}
	return found
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // Git refuses a request that is cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	s.requests = append(s.requests, Request{r.Method, r.URL.Path, r.Header.Get("Authorization"), string(body)})
	if s.version0 {
		r.Header.Del("Git-Protocol")
	}
	wantUser, wantPassword, intercept := s.user, s.password, s.intercept
	s.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	if user, password, _ := r.BasicAuth(); wantPassword != "" && (user != wantUser || password != wantPassword) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	backend := cgi.Handler{
		Path: s.git, Args: []string{"http-backend"}, Stderr: &strings.Builder{},
		Env: append([]string{"GIT_PROJECT_ROOT=" + s.root, "GIT_HTTP_EXPORT_ALL=1"}, isolated...),
	}
	backend.ServeHTTP(countingResponse{w, &s.sent}, r)
}

// NewKey returns a private key in OpenSSH's form, and its signer.
func NewKey(t testing.TB) (string, ssh.Signer) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	check(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	check(t, err)
	return string(pem.EncodeToMemory(block)), signer
}

func (s *Server) startSSH() {
	clientKey, client := NewKey(s.t)
	_, host := NewKey(s.t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	s.SSHAddress, s.ClientKey = listener.Addr().String(), clientKey
	s.KnownHosts = knownhosts.Line([]string{s.SSHAddress}, host.PublicKey())

	server := &sshserver.Server{
		HostSigners: []sshserver.Signer{host},
		PublicKeyHandler: func(_ sshserver.Context, key sshserver.PublicKey) bool {
			return sshserver.KeysEqual(key, client.PublicKey())
		},
		Handler: s.uploadPack,
	}
	go func() { _ = server.Serve(listener) }()
	s.t.Cleanup(func() { _ = server.Close() })
}

func (s *Server) uploadPack(session sshserver.Session) {
	args := session.Command()
	if len(args) != 2 || args[0] != "git-upload-pack" {
		_ = session.Exit(1)
		return
	}
	command := exec.CommandContext(session.Context(), s.git, "upload-pack", filepath.Join(s.root, filepath.Clean("/"+args[1])))
	command.Env = append(os.Environ(), isolated...)
	s.mu.Lock()
	if !s.version0 && slices.Contains(session.Environ(), "GIT_PROTOCOL=version=2") {
		command.Env = append(command.Env, "GIT_PROTOCOL=version=2")
	}
	s.mu.Unlock()
	command.Stdout, command.Stderr = countingWriter{session, &s.sent}, session.Stderr()
	// With a pipe, Run does not wait for a client that has nothing more to say.
	stdin, err := command.StdinPipe()
	if err == nil {
		go func() {
			_, _ = io.Copy(stdin, session)
			_ = stdin.Close()
		}()
		err = command.Run()
	}
	if err != nil {
		_ = session.Exit(1)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
