package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// provider is one kind of Git host.
type provider struct {
	name string
	// keys are the Secret's keys for it, in order of preference.
	keys []string
}

var (
	viaGitHub          = &provider{"GitHub", []string{"github"}}
	viaGitLab          = &provider{"GitLab", []string{"gitlab"}}
	viaGitea           = &provider{"Gogs or Gitea", []string{"gitea", "gogs", "github"}}
	viaBitbucket       = &provider{"Bitbucket", []string{"bitbucket"}}
	viaBitbucketServer = &provider{"Bitbucket Server", []string{"bitbucket-server"}}
	viaAzure           = &provider{"Azure DevOps", []string{"azure-password"}}
)

var errSignature = errors.New("the signature or token is missing or wrong")

// proves reports whether the delivery shows that its sender knows a secret, which is not empty.
func (d *delivery) proves(secret string, data map[string][]byte) bool {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(d.body)
	signature, header := hex.EncodeToString(mac.Sum(nil)), d.header.Get
	switch d.provider {
	case viaGitHub:
		return equal(strings.TrimPrefix(header("X-Hub-Signature-256"), "sha256="), signature)
	case viaGitLab:
		return equal(header("X-Gitlab-Token"), secret)
	case viaGitea:
		// Gitea is a fork of Gogs, and signs in the same way under its own header.
		return equal(cmp.Or(header("X-Gitea-Signature"), header("X-Gogs-Signature")), signature)
	case viaBitbucket:
		// A hook that has a secret signs as Bitbucket Server does; the key may hold that or the hook's UUID.
		uuid := strings.Trim(header("X-Hook-UUID"), "{}")
		return uuid != "" && equal(uuid, strings.Trim(secret, "{}")) ||
			equal(header("X-Hub-Signature"), "sha256="+signature)
	case viaBitbucketServer:
		return equal(header("X-Hub-Signature"), "sha256="+signature)
	case viaAzure:
		username, password, _ := (&http.Request{Header: d.header}).BasicAuth()
		return equal(password, secret) && equal(username, values.Line(data["azure-username"]))
	}
	return false
}

// equal compares digests, so that its time tells nothing of a secret, not even the length.
func equal(sent, wanted string) bool {
	a, b := sha256.Sum256([]byte(sent)), sha256.Sum256([]byte(wanted))
	return hmac.Equal(a[:], b[:])
}

// verify checks the delivery against a Secret's data. The sender chooses the
// provider, so a Secret without that provider's key refuses.
func (d *delivery) verify(data map[string][]byte) error {
	err := fmt.Errorf("the Secret has no key %q", d.provider.keys[0])
	for _, key := range d.provider.keys {
		switch secret := values.Line(data[key]); {
		case secret == "":
		case d.proves(secret, data):
			return nil
		case d.provider == viaGitLab:
			return verifyStandard(d.header, d.body, secret, time.Now())
		default:
			err = errSignature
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
