package receiver

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/notification"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
)

var failure = notification.Message{
	ID: "1", Event: drover.EventFailed, Kind: "GitRepo", Namespace: "shop", Name: "apps", Commit: "abc", Repository: "org/sub/apps",
	Message: "GitRepo shop/apps failed: <!channel> @here <at>all</at> [x](https://example.com) www.example.com " + strings.Repeat("é", 200),
}

func send(t *testing.T, kind drover.NotifierType, data map[string]string) error {
	t.Helper()
	secret := &corev1.Secret{Data: map[string][]byte{}}
	for key, value := range data {
		secret.Data[key] = []byte(value)
	}
	to, err := New(&drover.Notifier{Spec: drover.NotifierSpec{Type: kind}}, secret, policy.Rules{})
	if err != nil {
		return err
	}
	return to.Send(t.Context(), failure)
}

func TestEachTypeGetsItsRequest(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write(body)
		signed := r.Header.Get("X-Signature") == fmt.Sprintf("sha256=%x", mac.Sum(nil))
		text := strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(body))
		requests <- fmt.Sprintf("%s %s|%s signed=%t %s", r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("Private-Token"), signed, text)
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for _, c := range []struct {
		kind       drover.NotifierType
		path, want string
	}{
		{drover.Webhook, "/hook?a=b", `/hook?a=b Bearer t| signed=true {"id":"1","event":"Failed","kind":"GitRepo"`},
		{drover.Slack, "/", `{"text":"Failed: GitRepo shop/apps failed: &lt;!channel&gt;`},
		{drover.Teams, "/", `"type":"TextRun","text":"GitRepo shop/apps failed: ‹!channel›`},
		{drover.GitHub, "", `/repos/sub/apps/statuses/abc Bearer t| signed=true {"state":"failure","context":"drover/shop/apps"`},
		{drover.GitHub, "/api/v3/repos/a/b/", `/api/v3/repos/a/b/statuses/abc `},
		{drover.GitLab, "", `/api/v4/projects/org%2Fsub%2Fapps/statuses/abc |t signed=true {"state":"failed"`},
		{drover.GitLab, "/api/v4/projects/a%2Fb", `/api/v4/projects/a%2Fb/statuses/abc `},
	} {
		data := map[string]string{"url": server.URL + c.path + "\n", "token": "\ufefft\n", "hmac": "key", "cacerts": string(ca)}
		if err := send(t, c.kind, data); err != nil {
			t.Fatalf("%s: %v", c.kind, err)
		}
		got := <-requests
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.kind, got, c.want)
		}
		for _, markup := range []string{"@here", "](", "https://", "www.", "example.com", "<!", "<at>"} {
			if chat := c.kind == drover.Slack || c.kind == drover.Teams; chat && strings.Contains(got, markup) {
				t.Errorf("%s gets %q: %s", c.kind, markup, got)
			}
		}
	}
}

func TestFailuresNameNoAddress(t *testing.T) {
	answer := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.URL.Query().Get("code"))
		w.Header().Set("Location", "/secret-path?code=200")
		w.Header().Set("Retry-After", r.URL.Query().Get("after"))
		http.Error(w, r.URL.String(), code)
	})
	server, untrusted := httptest.NewServer(answer), httptest.NewTLSServer(answer)
	defer server.Close()
	defer untrusted.Close()
	for _, c := range []struct {
		url, says string
		delay     time.Duration
		rejected  bool
	}{
		{url: server.URL + "/secret-path?code=503&after=7", says: "503", delay: 7 * time.Second},
		{url: server.URL + "/secret-path?code=307", says: "redirects are not followed"},
		{url: server.URL + "/secret-path?code=404", says: "check the url"},
		{url: server.URL + "/secret-path?code=422", says: "422", rejected: true},
		{url: untrusted.URL + "/secret-path", says: "cacerts"},
		{url: "secret-path", says: "no address"},
		{url: server.URL + "/secret-path/%zz", says: "no address"},
		{says: "no key url"},
	} {
		err := send(t, drover.Webhook, map[string]string{"url": c.url})
		text := fmt.Sprint(err)
		if !strings.Contains(text, c.says) || strings.Contains(text, "secret-path") || strings.Contains(text, "127.0.0.1") ||
			fault.Delay(err) != c.delay || errors.As(err, new(RejectedError)) != c.rejected {
			t.Errorf("%s gives %v", c.url, err)
		}
	}
}
