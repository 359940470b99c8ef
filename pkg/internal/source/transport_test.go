package source

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

var reader = Access{Username: "reader", Password: "correct horse"}

func TestTenantsDoNotShareCharts(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	base := serve(t, withLogin(reader.Username, reader.Password, repo)).URL
	charts := NewCharts(Options{})
	for _, ref := range []Ref{{Repo: base, Chart: "app", Version: "1.0.0"}, {Chart: base + "/app-1.0.0.tgz"}} {
		_, err := charts.Load(t.Context(), ref, Access{Username: "reader", Password: "before rotation"})
		wantError(t, err, "401", "check the login")
		wantChart(t, charts, ref, reader, "1.0.0", "")
		_, err = charts.Load(t.Context(), ref, Access{})
		wantError(t, err, "401", "without a login")
	}
}

func TestLoginFromURLOrDockerConfig(t *testing.T) {
	base := serve(t, withLogin("reader", "p@ss", newSite().publish(t, "1.0.0", ""))).URL
	host := strings.TrimPrefix(base, "http://")
	charts := NewCharts(Options{})
	wantChart(t, charts, Ref{Repo: "http://reader:p%40ss@" + host, Chart: "app"}, Access{}, "1.0.0", "")
	wantChart(t, charts, Ref{Repo: base, Chart: "app"}, Access{DockerConfig: dockerJSON(host, "reader", "p@ss")}, "1.0.0", "")
	_, err := charts.Load(t.Context(), Ref{Repo: base, Chart: "app"}, Access{DockerConfig: dockerJSON("registry.example.com", "reader", "p@ss")})
	wantError(t, err, "anonymously", "no entry for "+host)
}

func TestLoginStaysWithItsOrigin(t *testing.T) {
	files := newSite().publish(t, "1.0.0", "")
	var sawLogin atomic.Bool
	mirror := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			sawLogin.Store(true)
		}
		files.ServeHTTP(w, r)
	})).URL
	listing := newSite()
	listing.put("/index.yaml", fmt.Appendf(nil, "entries:\n  app:\n  - name: app\n    version: 1.0.0\n    urls: [%s/app-1.0.0.tgz]\n", mirror))

	for name, origin := range map[string]http.Handler{"redirect": redirectTo(mirror), "index link": listing} {
		ref := Ref{Repo: serve(t, withLogin(reader.Username, reader.Password, origin)).URL, Chart: "app"}
		for _, pass := range []bool{false, true} {
			access := reader
			access.PassCredentials = pass
			sawLogin.Store(false)
			wantChart(t, NewCharts(Options{}), ref, access, "1.0.0", "")
			if want := pass && name == "index link"; sawLogin.Load() != want {
				t.Errorf("%s with PassCredentials %t: the other origin saw a login: %t", name, pass, !want)
			}
		}
	}
}

func TestTrustedOrigins(t *testing.T) {
	for _, c := range []struct {
		origin, target string
		pass, want     bool
	}{
		{"https://a.example", "https://A.example:443/x", false, true},
		{"https://a.example", "https://sub.a.example", false, false},
		{"https://a.example", "https://a.example:8443", false, false},
		{"http://a.example", "https://a.example", false, true},
		{"http://a.example:8080", "https://a.example", false, false},
		{"https://a.example", "https://b.example", true, true},
		{"https://a.example", "http://a.example", true, false},
	} {
		s, err := NewCharts(Options{}).open(Ref{Repo: c.origin, Chart: "app"}, Access{PassCredentials: c.pass})
		must(t, err)
		target, err := url.Parse(c.target)
		must(t, err)
		if (s.withholds(Linked, target) == nil) != c.want {
			t.Errorf("%+v does not hold", c)
		}
	}
}

func TestServerCertificateIsChecked(t *testing.T) {
	server, ca := serveTLS(t, newSite().publish(t, "1.0.0", ""))
	otherCA, _ := clientIdentity(t)
	ref, charts := Ref{Repo: server.URL, Chart: "app"}, NewCharts(Options{})
	wantChart(t, charts, ref, Access{InsecureSkipTLSVerify: true}, "1.0.0", "")
	wantChart(t, charts, ref, Access{CA: values.JoinPEM(otherCA, ca)}, "1.0.0", "")
	wantChart(t, charts, ref, Access{CA: ca, OnlyCA: true}, "1.0.0", "")
	for _, access := range []Access{{}, {CA: otherCA}} {
		_, err := charts.Load(t.Context(), ref, access)
		wantError(t, err, "certificate", "supply the CA")
	}
}

func TestNoFallBackToHTTP(t *testing.T) {
	repo := newSite().publish(t, "1.0.0", "")
	plain := serve(t, repo).URL
	secure, ca := serveTLS(t, redirectTo(plain))
	for ref, want := range map[Ref]string{
		{Repo: secure.URL, Chart: "app"}:                                 "from HTTPS to plain HTTP",
		{Repo: strings.Replace(plain, "http", "https", 1), Chart: "app"}: "write its URL with http://",
		{Repo: strings.Replace(plain, "http", "oci", 1) + "/app:1.0.0"}:  "set plainHTTP",
	} {
		_, err := NewCharts(Options{}).Load(t.Context(), ref, Access{CA: ca})
		wantError(t, err, want)
	}
	if len(repo.asked) > 0 {
		t.Errorf("asked over HTTP for %v", repo.asked)
	}
}

func clientIdentity(t *testing.T) (cert, key []byte) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

func TestClientCertificateStaysWithItsOrigin(t *testing.T) {
	files := newSite().publish(t, "1.0.0", "")
	mirror, _ := serveTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.PeerCertificates) > 0 {
			t.Error("the other origin saw the certificate")
		}
		files.ServeHTTP(w, r)
	}), func(s *httptest.Server) { s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert} })
	origin, ca := serveTLS(t, redirectTo(mirror.URL), func(s *httptest.Server) { s.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert} })

	ref, charts := Ref{Repo: origin.URL, Chart: "app"}, NewCharts(Options{})
	cert, key := clientIdentity(t)
	wantChart(t, charts, ref, Access{CA: ca, ClientCert: cert, ClientKey: key}, "1.0.0", "")
	_, err := charts.Load(t.Context(), ref, Access{CA: ca})
	wantError(t, err, "index")
}

func TestProxyIsUsed(t *testing.T) {
	direct := newSite()
	proxy, err := url.Parse(serve(t, newSite().publish(t, "1.0.0", "through the proxy")).URL)
	must(t, err)
	wantChart(t, NewCharts(Options{Proxy: http.ProxyURL(proxy)}), Ref{Repo: serve(t, direct).URL, Chart: "app"}, Access{}, "1.0.0", "through the proxy")
	direct.wantCounts(t, "/index.yaml", 0, 0)
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	const secret = "hunter2hunter2"
	closed := httptest.NewServer(nil)
	closed.Close()
	host := func(s *httptest.Server) string { return strings.TrimPrefix(s.URL, "http://") }
	echo := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"errors":[{"code":"DENIED","message":"`+secret+`"}]}`, http.StatusForbidden)
	}))
	signed := serve(t, http.RedirectHandler(closed.URL+"/a?signature="+secret, http.StatusFound))
	page := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(secret)) }))

	for _, ref := range []Ref{
		{Repo: "http://" + secret + ":" + secret + "@" + host(closed), Chart: "app"},
		{Repo: "http://" + secret + "@" + host(echo), Chart: "app"},
		{Repo: "oci://u:" + secret + "@" + host(echo) + "/app"},
		{Repo: "oci://u:" + secret + "@" + host(echo) + "/UPPER"},
		{Repo: "ftp://u:" + secret + "@" + host(echo), Chart: "app"},
		{Repo: "u:" + secret + "@" + host(echo), Chart: "app"},
		{Repo: "http://u:" + secret + "/x@" + host(echo), Chart: "app"},
		{Repo: echo.URL + "?token=" + secret, Chart: "app"},
		{Repo: echo.URL, Chart: "http://u:" + secret + "@" + host(echo)},
		{Repo: page.URL, Chart: "app"},
		{Chart: page.URL + "/a.tgz"},
		{Chart: signed.URL + "/a.tgz"},
	} {
		_, err := NewCharts(Options{}).Load(t.Context(), ref, Access{PlainHTTP: true})
		if err == nil || strings.Contains(err.Error()+ref.String(), secret) {
			t.Errorf("%s: %v", ref, err)
		}
	}
	if printed := fmt.Sprintf("%v %+v %#v", reader, reader, reader); strings.Contains(printed, reader.Password) {
		t.Errorf("an Access prints as %s", printed)
	}
}
