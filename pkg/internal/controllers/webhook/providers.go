package webhook

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-playground/webhooks/v6/azuredevops"
	"github.com/go-playground/webhooks/v6/bitbucket"
	bitbucketserver "github.com/go-playground/webhooks/v6/bitbucket-server"
	"github.com/go-playground/webhooks/v6/gitea"
	"github.com/go-playground/webhooks/v6/github"
	"github.com/go-playground/webhooks/v6/gitlab"
)

// provider is one kind of Git host.
type provider struct {
	name string
	// keys are the Secret's keys for it, in order of preference.
	keys []string
	// check has the library parse the request. The library verifies first, so
	// any error but these comes from a payload that has passed.
	check    func(r *http.Request, secret string, data map[string][]byte) error
	refusals []error
}

// Each check names the event itself, so that the library's one path that skips
// verification, for events that it is not asked about, is never taken.
var (
	viaGitHub = &provider{
		name: "GitHub", keys: []string{"github"},
		refusals: []error{github.ErrHMACVerificationFailed, github.ErrMissingHubSignatureHeader},
		check: func(r *http.Request, secret string, _ map[string][]byte) error {
			r.Header.Set("X-GitHub-Event", string(github.PushEvent))
			hook, _ := github.New(github.Options.Secret(secret)) // options do not fail
			_, err := hook.Parse(r, github.PushEvent)
			return err
		},
	}
	viaGitLab = &provider{
		name: "GitLab", keys: []string{"gitlab"},
		refusals: []error{gitlab.ErrGitLabTokenVerificationFailed},
		check: func(r *http.Request, secret string, _ map[string][]byte) error {
			hook, _ := gitlab.New(gitlab.Options.Secret(secret))
			_, err := hook.Parse(r, gitlab.PushEvents)
			return err
		},
	}
	// Gitea is a fork of Gogs, and signs in the same way under its own header.
	viaGitea = &provider{
		name: "Gogs or Gitea", keys: []string{"gitea", "gogs", "github"},
		refusals: []error{gitea.ErrHMACVerificationFailed, gitea.ErrMissingGiteaSignatureHeader},
		check: func(r *http.Request, secret string, _ map[string][]byte) error {
			r.Header.Set("X-Gitea-Event", string(gitea.PushEvent))
			r.Header.Set("X-Gitea-Signature", cmp.Or(r.Header.Get("X-Gitea-Signature"), r.Header.Get("X-Gogs-Signature")))
			hook, _ := gitea.New(gitea.Options.Secret(secret))
			_, err := hook.Parse(r, gitea.PushEvent)
			return err
		},
	}
	viaBitbucket = &provider{
		name: "Bitbucket", keys: []string{"bitbucket"},
		refusals: []error{bitbucket.ErrUUIDVerificationFailed, bitbucket.ErrMissingHookUUIDHeader, errSignature},
		check: func(r *http.Request, secret string, data map[string][]byte) error {
			// A hook that has a secret signs as Bitbucket Server does; the key may hold that or the hook's UUID.
			sentUUID, wantedUUID := strings.Trim(r.Header.Get("X-Hook-UUID"), "{}"), strings.Trim(secret, "{}")
			if sentUUID != wantedUUID && r.Header.Get("X-Hub-Signature") != "" {
				return viaBitbucketServer.verify(r, secret, data)
			}
			if wantedUUID != "" {
				r.Header.Set("X-Hook-UUID", sentUUID)
				secret = wantedUUID
			}
			r.Header.Set("X-Event-Key", string(bitbucket.RepoPushEvent))
			hook, _ := bitbucket.New(bitbucket.Options.UUID(secret))
			_, err := hook.Parse(r, bitbucket.RepoPushEvent)
			return err
		},
	}
	viaBitbucketServer = &provider{
		name: "Bitbucket Server", keys: []string{"bitbucket-server"},
		refusals: []error{bitbucketserver.ErrHMACVerificationFailed, bitbucketserver.ErrMissingHubSignatureHeader},
		check: func(r *http.Request, secret string, _ map[string][]byte) error {
			// The library cuts this prefix off without looking, and panics on a shorter header.
			if !strings.HasPrefix(r.Header.Get("X-Hub-Signature"), "sha256=") {
				return bitbucketserver.ErrMissingHubSignatureHeader
			}
			r.Header.Set("X-Event-Key", string(bitbucketserver.RepositoryReferenceChangedEvent))
			hook, _ := bitbucketserver.New(bitbucketserver.Options.Secret(secret))
			_, err := hook.Parse(r, bitbucketserver.RepositoryReferenceChangedEvent)
			return err
		},
	}
	viaAzure = &provider{
		name: "Azure DevOps", keys: []string{"azure-password"},
		refusals: []error{azuredevops.ErrBasicAuthVerificationFailed},
		check: func(r *http.Request, password string, data map[string][]byte) error {
			hook, _ := azuredevops.New(azuredevops.Options.BasicAuth(secretValue(data["azure-username"]), password))
			_, err := hook.Parse(r, azuredevops.GitPushEventType)
			return err
		},
	}
)

var errSignature = errors.New("the signature or token is missing or wrong")

// secretValue drops the line end that echo and editors add to a Secret's value.
func secretValue(value []byte) string { return strings.TrimRight(string(value), "\r\n") }

func (p *provider) verify(r *http.Request, secret string, data map[string][]byte) error {
	err := p.check(r, secret, data)
	for _, refusal := range p.refusals {
		if errors.Is(err, refusal) {
			return errSignature
		}
	}
	return nil
}

// verify checks the delivery against a Secret's data. The sender chooses the
// provider, so a Secret without that provider's key refuses.
func (d *delivery) verify(data map[string][]byte) error {
	err := fmt.Errorf("the Secret has no key %q", d.provider.keys[0])
	for _, key := range d.provider.keys {
		if secret := secretValue(data[key]); secret != "" {
			r := &http.Request{Method: http.MethodPost, Header: d.header.Clone(), Body: io.NopCloser(bytes.NewReader(d.body))}
			if err = d.provider.verify(r, secret, data); err != nil && d.provider == viaGitLab {
				err = verifyStandard(d.header, d.body, secret, time.Now())
			}
			if err == nil {
				return nil
			}
		}
	}
	return err
}

// maxSignatureAge keeps a recorded delivery from being sent again later.
const maxSignatureAge = 5 * time.Minute

// verifyStandard checks a signature of the Standard Webhooks form, which GitLab makes with a signing token.
func verifyStandard(header http.Header, body []byte, secret string, now time.Time) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return errSignature
	}
	timestamp := header.Get("Webhook-Timestamp")
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header.Get("Webhook-Id") + "." + timestamp + "."))
	mac.Write(body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	for signature := range strings.FieldsSeq(header.Get("Webhook-Signature")) {
		if !hmac.Equal([]byte(signature), want) {
			continue
		}
		seconds, err := strconv.ParseInt(timestamp, 10, 64)
		if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > maxSignatureAge {
			return fmt.Errorf("it was signed more than %s from now: check both clocks", maxSignatureAge)
		}
		return nil
	}
	return errSignature
}
