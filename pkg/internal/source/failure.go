package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/drover-io/drover/pkg/internal/base/redact"
	"github.com/drover-io/drover/pkg/internal/desired/chartref"
)

// failure is a failed fetch in words that are fit for a status. It wraps nothing, since the
// causes quote URLs. None is permanent: a chart can be published and a login enabled at any time.
type failure struct {
	message string
	at      time.Time
	// outage means that the server is down, slow or busy, rather than saying no.
	outage bool
	// gone means that the thing is not there, or is not what its listing promised.
	gone bool
	// status is the HTTP status, if the server answered.
	status     int
	retryAfter time.Duration
}

func (f *failure) Error() string { return f.message }

// statusError is an HTTP answer that holds nothing of use.
type statusError struct {
	code       int
	retryAfter time.Duration
	// withheld says why whoever answered did not get the login, if that is so.
	withheld error
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the server answered %d %s", e.code, http.StatusText(e.code)))
}

var errDigest = errors.New("digest mismatch")

const maxMessage = 700

func (s *session) explain(what string, err error) *failure {
	f := &failure{at: s.charts.now()}
	var (
		status   *statusError
		answer   *errcode.ErrorResponse
		urlError *url.Error
		verify   *tls.CertificateVerificationError
		network  net.Error
	)
	for errors.As(err, &urlError) {
		err = urlError.Err
	}
	// A registry's own words are left out: some repeat the request, login included.
	switch {
	case errors.As(err, &status):
	case errors.As(err, &answer):
		status = &statusError{code: answer.StatusCode}
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		status = &statusError{code: http.StatusUnauthorized}
	case errors.Is(err, errdef.ErrNotFound):
		status = &statusError{code: http.StatusNotFound}
	}

	text := err.Error()
	switch {
	case status != nil:
		text, f.status = status.Error()+s.remedy(status), status.code
		f.outage, f.gone, f.retryAfter = isBusy(status.code), status.code == http.StatusNotFound, status.retryAfter
	case errors.As(err, &verify) && s.forBundles:
		text += "; add the CA that signed the registry's certificate as cacerts, or set insecureSkipTLS"
	case errors.Is(err, http.ErrSchemeMismatch) && s.forBundles:
		text = "the registry speaks plain HTTP, not HTTPS; to allow that, set basicHTTP in the Secret for OCI storage"
	case errors.As(err, &verify):
		text += "; supply the CA that signed the server's certificate, or set insecureSkipTLSVerify"
	case errors.Is(err, http.ErrSchemeMismatch) && s.Form == chartref.FormOCI:
		text = "the registry speaks plain HTTP, not HTTPS; " +
			"to allow that, set plainHTTP on a HelmChart, or the key basicHTTP in the Secret that helmSecretName names"
	case errors.Is(err, http.ErrSchemeMismatch):
		text = "the server speaks plain HTTP, not HTTPS; to allow that, write its URL with http://"
	case errors.Is(err, errStalled):
		text, f.outage = fmt.Sprintf("timed out: the server sent nothing for %s", s.charts.options.StallTimeout), true
	case errors.Is(err, context.DeadlineExceeded):
		text, f.outage = fmt.Sprintf("timed out: not finished after %s", fetchTimeout), true
	case errors.Is(err, errDigest):
		f.gone = true
	case errors.As(err, &network), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		f.outage = true
	}

	for _, secret := range []string{s.login.Password, s.login.RefreshToken, s.login.AccessToken} {
		// Blanking a very short one would spell it out by what is missing from ordinary words.
		if len(secret) >= 8 {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text = localAddress.ReplaceAllString(redact.URLs(text), "")
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	f.message = what + ": " + text
	return f
}

func (s *session) remedy(status *statusError) string {
	switch {
	case status.code == http.StatusNotFound:
		return "; check the address"
	case !isRefusedLogin(status.code):
		return ""
	case s.forBundles:
		return "; check the logins in the Secret for OCI storage"
	case s.provider != nil && s.provider.Lists(s.address()):
		return fmt.Sprintf("; check that the login of credential provider %q may read this chart, "+
			"and that the provider lists each address that needs it", s.provider.Name())
	case s.provider != nil && s.login == auth.EmptyCredential:
		return "; " + s.provider.NotListed(s.address()).Error()
	case s.login == auth.EmptyCredential && len(s.access.DockerConfig) > 0:
		return "; it was asked anonymously, because .dockerconfigjson has no entry for " + s.URL.Host
	case s.login == auth.EmptyCredential:
		return "; it was asked without a login, so name a Secret that holds one"
	case status.withheld != nil:
		return "; " + status.withheld.Error()
	}
	return "; check the login, and that it may read this chart"
}

func isBusy(code int) bool {
	return code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= 500
}

// localAddress differs on every attempt, and would make each a new status.
var localAddress = regexp.MustCompile(`[0-9a-fA-F.:\[\]]+:\d+->`)
