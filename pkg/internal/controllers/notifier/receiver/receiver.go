// Package receiver delivers one message to a webhook, a chat or a Git host.
//
// An address often is the credential, so no error has any part of it, or of what the receiver answers.
package receiver

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/source"
)

const timeout = 15 * time.Second

// Receiver is where a Notifier's messages go.
type Receiver struct {
	kind  drover.NotifierType
	url   *url.URL
	token string
	hmac  []byte
	tls   *tls.Config
}

// New checks what a Notifier's Secret says, and that the rules allow it. secret is nil if it does not exist.
func New(n *drover.Notifier, secret *corev1.Secret, rules policy.Rules) (*Receiver, error) {
	refuse := func(format string, args ...any) (*Receiver, error) {
		return nil, fault.Permanent("secretName: Secret %q %s", n.Spec.SecretName, fmt.Sprintf(format, args...))
	}
	if secret == nil {
		return refuse("not found in namespace %q: create it there, with the key url", n.Namespace)
	}
	text := func(key string) string { return strings.TrimSpace(values.Line(secret.Data[key])) }
	r := &Receiver{kind: n.Spec.Type, token: text("token"), hmac: secret.Data["hmac"]}
	var err error
	r.url, err = url.Parse(text("url"))
	switch {
	case text("url") == "":
		return refuse("has no key url")
	case err != nil || r.url.Scheme != "http" && r.url.Scheme != "https" || r.url.Hostname() == "":
		return refuse("has a url that is no address starting with https:// or http://")
	case strings.ContainsFunc(r.token, unicode.IsControl):
		return refuse("has a token with a line break or another control character")
	}
	if r.tls, err = (source.Access{CA: secret.Data["cacerts"]}).TLSConfig(); err != nil {
		return refuse("has cacerts that are not PEM")
	}
	if err := rules.Notifier(text("url")); err != nil {
		return refuse("has a url that %v", err)
	}
	return r, nil
}

// RejectedError says that the receiver will not take this message, though it may take others.
type RejectedError struct{ error }

// Send makes one attempt. An error has what the receiver asked for with Retry-After as its fault.Delay.
func (r *Receiver) Send(ctx context.Context, m notification.Message) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	post, err := r.newPost(ctx, m)
	if err != nil {
		return RejectedError{err}
	}
	client := http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, MaxResponseHeaderBytes: 1 << 20,
			TLSClientConfig: r.tls,
		},
		// A redirect would lead past a Policy, with the token.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(post)
	if err != nil {
		return withoutAddress(err)
	}
	_ = response.Body.Close()
	return r.refusal(response)
}

func (r *Receiver) newPost(ctx context.Context, m notification.Message) (*http.Request, error) {
	address, content := r.url, any(m)
	switch r.kind {
	case drover.Slack:
		content = slackMessage(m)
	case drover.Teams:
		content = teamsMessage(m)
	case drover.GitHub, drover.GitLab:
		// Whoever writes a GitRepo chooses the path, and must not lead the token elsewhere in the API.
		if m.Commit == "" || m.Repository == "" || policy.Climbs(m.Repository) {
			return nil, errors.New("there is no commit of a GitRepo to set a status on")
		}
		address, content = r.statusURL(m), r.statusOf(m)
	}
	body, err := json.Marshal(content)
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("no request can be made of the url")
	}
	if r.token != "" && r.kind == drover.GitLab {
		post.Header.Set("PRIVATE-TOKEN", r.token)
	} else if r.token != "" {
		post.Header.Set("Authorization", "Bearer "+r.token)
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("User-Agent", "drover")
	if len(r.hmac) > 0 {
		mac := hmac.New(sha256.New, r.hmac)
		mac.Write(body)
		post.Header.Set("X-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	return post, nil
}

func (r *Receiver) refusal(response *http.Response) error {
	code := response.StatusCode
	if code/100 == 2 {
		return nil
	}
	// The receiver's own words for the status could quote the address.
	text := strings.TrimSpace(fmt.Sprintf("the receiver answers %d %s", code, http.StatusText(code)))
	ofMessage := []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}
	switch delay := source.RetryAfter(response.Header, time.Now()); {
	case delay > 0:
		return fault.After(errors.New(text), delay)
	case code/100 == 3:
		return fmt.Errorf("%s, and redirects are not followed: put the final address in the Secret", text)
	case code == http.StatusNotFound && r.kind.SetsCommitStatus():
		return RejectedError{fmt.Errorf("%s: check the url, and that the token may set statuses there", text)}
	case slices.Contains(ofMessage, code):
		return RejectedError{fmt.Errorf("%s: check that spec.type fits the url", text)}
	case code/100 == 4 && code != http.StatusTooManyRequests && code != http.StatusRequestTimeout:
		return fmt.Errorf("%s: check the url and the token in the Secret", text)
	}
	return errors.New(text)
}

func withoutAddress(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the receiver does not answer within %s", timeout)
	case errors.As(err, new(*net.DNSError)):
		return errors.New("the receiver's host name cannot be resolved")
	case errors.Is(err, syscall.ECONNREFUSED):
		return errors.New("the receiver refuses the connection")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return errors.New("the receiver's certificate is not trusted: put its CA in the Secret's key cacerts")
	}
	return errors.New("the connection to the receiver fails")
}
