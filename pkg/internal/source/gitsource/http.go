package gitsource

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/source"
)

// httpConn speaks Git's smart HTTP protocol.
type httpConn struct {
	ctx       context.Context
	transport *http.Transport
	origin    URL
	access    Access
	// user and password are sent to the origin.
	user, password string
	// base follows a redirect of the first request, as Git does.
	base string
}

func tlsConfig(a Access) (*tls.Config, error) {
	if a.InsecureSkipTLSVerify {
		a.CA = nil // a malformed one is then no reason to fail
	}
	return source.Access{CA: a.CA, InsecureSkipTLSVerify: a.InsecureSkipTLSVerify}.TLSConfig()
}

func (r *Repos) dialHTTP(ctx context.Context, u URL, a Access) (conn, error) {
	config, err := tlsConfig(a)
	if err != nil {
		return nil, err
	}
	c := &httpConn{ctx: ctx, origin: u, base: u.String(), access: a, user: u.user, password: u.password}
	c.transport = &http.Transport{
		Proxy:               r.proxy,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: r.limits.Time,
		TLSClientConfig:     config,
		IdleConnTimeout:     dialTimeout,
	}
	switch {
	case a.App != GitHubApp{}:
		key := a.key(URL{Scheme: u.Scheme, Host: u.Host, Port: u.Port})
		token, _, err := r.tokens.get(ctx, key, time.Now().Add(-tokenReuse), func(ctx context.Context) (string, error) {
			return a.App.token(ctx, c.transport, u)
		})
		if err != nil {
			return nil, err
		}
		c.user, c.password = "x-access-token", token
	case a.Username != "":
		c.user, c.password = a.Username, a.Password
	case a.Password != "" && u.user != "":
		c.password = a.Password
	case a.Password != "":
		// As in Fleet. A lone password is a token, and GitHub refuses an empty user name.
		c.user, c.password = a.Password, ""
	}
	return c, nil
}

// checkRedirect also checks the repository that a redirect leads to.
func (a Access) checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("more than 10 redirects")
	}
	if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return errors.New("a redirect from HTTPS to plain HTTP is refused")
	}
	to := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: repositoryPath(req.URL.Path)}
	if err := a.Addresses.Allow(source.Redirected, &to); err != nil {
		return fmt.Errorf("the server redirects to %s: %w", &to, err)
	}
	return nil
}

// repositoryPath takes the protocol's own part off a request's path.
func repositoryPath(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, "/info/refs"), "/git-upload-pack")
}

// RoundTrip adds credentials request by request, because net/http would carry
// a header along a redirect to another port or a subdomain.
func (c *httpConn) RoundTrip(req *http.Request) (*http.Response, error) {
	if (c.user != "" || c.password != "") && c.getsLogin(req.URL) {
		req = req.Clone(req.Context())
		req.SetBasicAuth(c.user, c.password)
	}
	return c.transport.RoundTrip(req)
}

func (c *httpConn) getsLogin(target *url.URL) bool {
	to, err := ParseURL(target.String())
	if err != nil || to.Host != c.origin.Host {
		return false
	}
	if to.Path = repositoryPath(to.Path); to.Path != c.origin.Path && c.access.withholds(to) != nil {
		return false
	}
	upgraded := c.origin.Scheme == "http" && c.origin.Port == "80" && to.Scheme == "https" && to.Port == "443"
	return upgraded || to.origin() == c.origin.origin()
}

func (c *httpConn) advertisement() (io.ReadCloser, error) {
	resp, err := c.do(http.MethodGet, "/info/refs?service=git-upload-pack", nil)
	if err != nil {
		return nil, err
	}
	final := *resp.Request.URL
	final.RawQuery = ""
	base, ok := strings.CutSuffix(final.String(), "/info/refs")
	if !ok || strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		_ = resp.Body.Close()
		return nil, errors.New("the server answered with a web page, not as a Git server: check the URL and the credentials")
	}
	c.base = base
	return resp.Body, nil
}

func (c *httpConn) exchange(request []byte) (io.ReadCloser, error) {
	resp, err := c.do(http.MethodPost, "/git-upload-pack", request)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

func (c *httpConn) do(method, suffix string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.ctx, method, c.base+suffix, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Some hosts serve Git only to an agent whose name starts so.
	req.Header.Set("User-Agent", "git/2.0 (drover)")
	req.Header.Set("Git-Protocol", askVersion2)
	if body != nil {
		req.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		req.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	resp, err := (&http.Client{Transport: c, CheckRedirect: c.access.checkRedirect}).Do(req)
	if err != nil {
		return nil, requestError(err)
	}
	if resp.StatusCode != http.StatusOK {
		_ = resp.Body.Close()
		return nil, statusError(resp)
	}
	return resp, nil
}

func requestError(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		if _, bad := source.ProxyCA(); bad != nil {
			return fmt.Errorf("%w; %w", err, bad)
		}
		return fmt.Errorf("%w: give the server's CA as caBundle", err)
	}
	return err
}

// statusError leaves the body out: a server may echo the credentials in it.
func statusError(resp *http.Response) error {
	err := fmt.Errorf("HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	switch resp.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		err = fmt.Errorf("%w: authentication failed or is required; check the credentials", err)
	case http.StatusNotFound:
		err = fmt.Errorf("%w: repository not found; check the URL, and the credentials if it is private", err)
	}
	if code := resp.StatusCode; resp.Request.Method == http.MethodPost &&
		(code == http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusUnprocessableEntity) {
		return refusal{err}
	}
	return fault.After(err, source.RetryAfter(resp.Header, time.Now()))
}

func (c *httpConn) close() { c.transport.CloseIdleConnections() }
