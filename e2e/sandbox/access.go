package sandbox

import (
	"crypto/tls"
	"net/http"
	"sync/atomic"
)

// Access says what a chart server demands of its clients. The zero value is anonymous, plain HTTP.
type Access struct {
	Username, Password string
	// Bearer makes a registry hand out tokens for the login, where it would otherwise take the login on every request.
	Bearer bool
	// Referrers makes a registry serve the API of that name. Clients otherwise keep an index under a tag.
	Referrers bool
	// TLS serves HTTPS with a certificate from a new Authority.
	TLS bool
	// ClientCert also demands a client certificate from that Authority.
	ClientCert bool
}

// A ChartServer is what a Repository and a Registry have in common.
type ChartServer struct {
	*Endpoint

	login     atomic.Pointer[login]
	authority atomic.Pointer[Authority]
	tls       atomic.Pointer[tls.Config]
	access    Access
}

type login struct{ username, password string }

func (s *ChartServer) start(access Access, handler http.HandlerFunc) (err error) {
	s.access = access
	s.login.Store(&login{access.Username, access.Password})
	var config *tls.Config
	if access.TLS || access.ClientCert {
		s.newCertificate()
		config = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.tls.Load(), nil }}
	}
	s.Endpoint, err = NewEndpoint(handler, config)
	return err
}

func (s *ChartServer) newCertificate() {
	authority := NewAuthority()
	pair := authority.Issue("charts")
	config := &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair.Cert, pair.Key))}}
	if s.access.ClientCert {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, authority.Pool()
	}
	s.authority.Store(authority)
	s.tls.Store(config)
}

// CA returns the Authority of a server with TLS: its PEM verifies the server, and its Issue makes client certificates.
func (s *ChartServer) CA() *Authority { return s.authority.Load() }

// RotateCA moves the server to a new Authority, and closes open connections.
func (s *ChartServer) RotateCA() {
	s.newCertificate()
	s.DropConnections()
}

// SetLogin replaces the login. The old one, and tokens given for it, stop working.
func (s *ChartServer) SetLogin(username, password string) { s.login.Store(&login{username, password}) }

func (s *ChartServer) origin() string {
	if s.CA() != nil {
		return "https://" + s.Host
	}
	return "http://" + s.Host
}

func (s *ChartServer) loggedIn(r *http.Request) bool {
	username, password, _ := r.BasicAuth()
	want := *s.login.Load()
	return want == login{} || want == login{username, password}
}

func challenge(w http.ResponseWriter, value string) {
	w.Header().Set("WWW-Authenticate", value)
	http.Error(w, "unauthorized", http.StatusUnauthorized)
}
