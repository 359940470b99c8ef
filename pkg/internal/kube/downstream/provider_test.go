package downstream

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/pkg/internal/base/credential"
)

func TestWithProvider(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ours/version" || r.Header.Get("Authorization") != "Bearer token" {
			t.Errorf("%s was asked with %q", r.URL, r.Header.Get("Authorization"))
		}
		http.Redirect(w, r, "/theirs/version", http.StatusFound)
	}))
	authority := sandbox.NewAuthority()
	server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool()}
	server.StartTLS()
	defer server.Close()

	pair := authority.Issue("client")
	answer, err := json.Marshal(fmt.Sprintf(
		`{"kind": "ExecCredential", "status": {"token": "token", "clientCertificateData": %q, "clientKeyData": %q}}`, pair.Cert, pair.Key))
	check(err)
	providers, err := credential.Parse(fmt.Appendf(nil, `credentialProviders: [{name: a, protocol: ExecCredential,
  command: printf, args: ["%%s", %s], workspaces: [w], addresses: [%q]}]`, answer, server.URL+"/ours"))
	check(err)
	provider, err := providers.For("a", "w", credential.ExecCredential)
	check(err)

	for refusal, edit := range map[string]func(*rest.Config){
		"does not list " + server.URL + "/theirs": func(*rest.Config) {},
		"does not list " + server.URL + "/other":  func(c *rest.Config) { c.Host = server.URL + "/other" },
		"proxy-url":                               func(c *rest.Config) { c.Proxy = http.ProxyURL(nil) },
		"insecure-skip-tls-verify":                func(c *rest.Config) { c.Insecure = true },
		"its user has a login":                    func(c *rest.Config) { c.BearerToken = "own" },
	} {
		config := &rest.Config{Host: server.URL + "/ours"}
		config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
		edit(config)
		if config, err = WithProvider(config, provider); err == nil {
			var client *http.Client
			client, err = rest.HTTPClientFor(config)
			check(err)
			_, err = client.Get(config.Host + "/version")
		}
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("got %v, want %q", err, refusal)
		}
	}
}
