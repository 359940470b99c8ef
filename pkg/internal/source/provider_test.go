package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/pkg/internal/base/credential"
)

func chartsWithProvider(address string) *Charts {
	return NewCharts(Options{Providers: noError(credential.Parse(fmt.Appendf(nil, `
credentialProviders:
  - name: cloud
    protocol: DockerCredentialHelper
    command: sh
    args: [-c, 'echo ''{"Username": "user", "Secret": "password"}''']
    workspaces: [ours]
    addresses: [%q]`, address)))})
}

func TestProviderLoginGoesOnlyToListedAddresses(t *testing.T) {
	t.Parallel()
	login, app := sandbox.Access{Username: "user", Password: "password"}, sandbox.App("app", "1.0.0")
	registry, repository := noError(sandbox.NewRegistry(login, app)), noError(sandbox.NewRepository(login, app))
	defer registry.Close()
	defer repository.Close()
	access := Access{Provider: "cloud", Workspace: "ours", PlainHTTP: true}
	for address, ref := range map[string]Ref{
		"http://" + registry.Host: {Repo: registry.Ref("app")},
		repository.URL:            {Repo: repository.URL, Chart: "app"},
	} {
		charts := chartsWithProvider(address)
		expectVerdict(t, charts, ref, access, "")
		// What one workspace has fetched is not served to another.
		expectVerdict(t, charts, ref, Access{Provider: "cloud", Workspace: "theirs", PlainHTTP: true}, "no credential provider")
		expectVerdict(t, charts, ref, Access{PlainHTTP: true}, "401")
		expectVerdict(t, charts, ref, Access{Provider: "cloud", Workspace: "ours", InsecureSkipTLSVerify: true}, "is not checked")
		expectVerdict(t, chartsWithProvider(address+"/other"), ref, access, "does not list")
	}

	elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the login was sent to %s, which is not listed", r.URL)
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	defer elsewhere.Close()
	leading := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
			return
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="`+elsewhere.URL+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer leading.Close()
	charts := chartsWithProvider(leading.URL)
	expectVerdict(t, charts, Ref{Repo: leading.URL, Chart: "app"}, access, "404")
	expectVerdict(t, charts, Ref{Repo: "oci://" + leading.Listener.Addr().String() + "/app"}, access, "does not list "+elsewhere.URL)
}
