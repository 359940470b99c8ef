package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/desired/chartref"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

const (
	maxRedirects = 10
	// userAgent starts as Helm's does, because some repositories admit clients by that.
	userAgent = "Helm/3 (drover)"
)

// transports are the connection pools for one set of TLS settings.
type transports struct {
	// identified shows the client certificate, if there is one.
	identified, anonymous *http.Transport
}

func (s *session) client() *http.Client {
	return &http.Client{Transport: s, CheckRedirect: checkRedirect}
}

func (s *session) pools() (*transports, error) {
	if pools, ok := s.charts.transports.get(s.trust); ok {
		return pools, nil
	}
	pools, err := newTransports(s.access, s.charts.options)
	if err == nil {
		s.charts.transports.put(s.trust, pools, 1)
	}
	return pools, err
}

func newTransports(access Access, options Options) (*transports, error) {
	if _, err := ProxyCA(); err != nil {
		options.Log.Warn(err)
	}
	config, err := access.TLSConfig()
	if err != nil {
		return nil, err
	}
	certificates, err := access.clientCertificates()
	if err != nil {
		return nil, err
	}
	build := func(certificates []tls.Certificate) *http.Transport {
		config := config.Clone()
		config.Certificates = certificates
		// HTTP/1.1 only: with HTTP/2, every retry would join the one connection that has gone dead.
		return &http.Transport{
			Proxy:                  options.Proxy,
			DialContext:            (&net.Dialer{Timeout: 2 * options.StallTimeout}).DialContext,
			TLSClientConfig:        config,
			TLSHandshakeTimeout:    fetchTimeout,
			IdleConnTimeout:        90 * time.Second,
			MaxIdleConns:           64,
			MaxResponseHeaderBytes: 1 << 20,
		}
	}
	pools := &transports{anonymous: build(nil)}
	pools.identified = pools.anonymous
	if certificates != nil {
		pools.identified = build(certificates)
	}
	return pools, nil
}

// TLSConfig returns how a server is checked, without the client certificate. It trusts ProxyCA too.
func (a Access) TLSConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: a.InsecureSkipTLSVerify}
	proxyCA, _ := ProxyCA() // callers report a bad one where that matters
	if len(a.CA)+len(proxyCA) == 0 {
		return config, nil
	}
	var err error
	if config.RootCAs, err = x509.SystemCertPool(); err != nil || a.OnlyCA && len(a.CA) > 0 {
		config.RootCAs = x509.NewCertPool()
	}
	config.RootCAs.AppendCertsFromPEM(proxyCA)
	return config, addCA(config.RootCAs, a.CA)
}

// ProxyCA returns the PEM in the variable PROXY_CA_BUNDLE, which is Fleet's way to trust a proxy that
// speaks or intercepts TLS. With an error it returns none, since downloads that need no proxy still work.
func ProxyCA() ([]byte, error) {
	bundle := values.JoinPEM([]byte(os.Getenv("PROXY_CA_BUNDLE")))
	if bundle != nil && !x509.NewCertPool().AppendCertsFromPEM(bundle) {
		return nil, errors.New("PROXY_CA_BUNDLE is ignored: its value must be PEM, starting with -----BEGIN CERTIFICATE-----")
	}
	return bundle, nil
}

// checkRedirect compares with the first request, whose headers net/http copies
// to every later hop on the same host name, whatever the port.
func checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer")
	switch {
	case len(via) >= maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case next.URL.Scheme != "https" && next.URL.Scheme != "http":
		return fmt.Errorf("refused a redirect to a %s: URL", next.URL.Scheme)
	case next.URL.Scheme == "http" && via[len(via)-1].URL.Scheme == "https":
		return fmt.Errorf("refused a redirect from HTTPS to plain HTTP at %s", next.URL.Host)
	case sameOrigin(next.URL, via[0].URL):
		return nil
	case next.Method == http.MethodPost:
		return fmt.Errorf("refused to follow a redirect that would post the login to %s", next.URL.Host)
	}
	next.Header.Del("Authorization")
	return nil
}

func sameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
}

func portOf(u *url.URL) string { return cmp.Or(u.Port(), policy.DefaultPort(u.Scheme)) }

// RoundTrip sees every request, redirects included. It adds credentials where they belong,
// watches for a stall, and turns a busy server's answer into an error with its Retry-After.
func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	pools, err := s.pools()
	if err != nil {
		return nil, err
	}
	// The addresses that Drover chose have been checked, unlike those that a server asks for.
	if request.Response != nil || s.Form == chartref.FormOCI && !sameOrigin(request.URL, s.origin()) {
		if err := s.access.Addresses.Allow(Redirected, request.URL); err != nil {
			return nil, fmt.Errorf("the server leads on to %s: %w", chartref.Display(request.URL), err)
		}
	}
	watch := newWatch(request.Context(), s.charts.options.StallTimeout)
	request = request.Clone(watch.ctx)
	request.Header.Set("User-Agent", userAgent)
	pool := pools.anonymous
	if s.withholds(s.loginRole(request), request.URL) == nil {
		pool = pools.identified
		// A registry says how it wants to be logged in to, and ORAS answers it.
		if s.Form != chartref.FormOCI && (s.login.Username != "" || s.login.Password != "") {
			request.SetBasicAuth(s.login.Username, s.login.Password)
		}
	}

	response, err := s.withProvider(request, pool)
	if err != nil {
		defer watch.stop()
		return nil, watch.cause(err)
	}
	watch.body, response.Body = response.Body, watch
	if isBusy(response.StatusCode) {
		_ = response.Body.Close()
		return nil, &statusError{code: response.StatusCode, retryAfter: RetryAfter(response.Header, s.charts.now())}
	}
	return response, nil
}

// loginRole lets a login follow the redirects that stay on the host which was asked first.
func (s *session) loginRole(request *http.Request) Role {
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if s.Form != chartref.FormOCI && sameOrigin(first.URL, request.URL) {
		return Linked
	}
	return Redirected
}

var errStalled = errors.New("the server is silent")

type stallReportKey struct{}

// withStallReport has report called when a server is slow to start an answer, and again when it starts.
func withStallReport(ctx context.Context, report func(stalled bool)) context.Context {
	return context.WithValue(ctx, stallReportKey{}, report)
}

// watchedBody cancels its request when an answer that has begun stalls. Before its first byte, a stall
// is only reported: a proxy that fills its cache says nothing until it has the whole file.
type watchedBody struct {
	body    io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	report  func(stalled bool)
	timer   *time.Timer
	timeout time.Duration
	begun   bool
}

func newWatch(ctx context.Context, timeout time.Duration) *watchedBody {
	w := &watchedBody{timeout: timeout, report: func(bool) {}}
	if report, ok := ctx.Value(stallReportKey{}).(func(bool)); ok {
		w.report = report
	}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(timeout, func() { w.report(true) })
	return w
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if w.begun {
		w.timer.Reset(w.timeout)
	} else if n > 0 {
		w.timer.Stop()
		w.report(false)
		w.begun, w.timer = true, time.AfterFunc(w.timeout, func() { w.cancel(errStalled) })
	}
	if err != nil && err != io.EOF {
		err = w.cause(err)
	}
	return n, err
}

func (w *watchedBody) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchedBody) stop() {
	w.timer.Stop()
	w.report(false)
	w.cancel(nil)
}

func (w *watchedBody) cause(err error) error {
	if cause := context.Cause(w.ctx); cause != nil {
		return cause
	}
	return err
}
