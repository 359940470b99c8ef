package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestSourceRepositoriesAndArchives(t *testing.T) {
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		api.Repo.Publish(sandbox.App("app", "1.2.0"), sandbox.App("app", "1.3.0-rc.1"), sandbox.App("app", "2.0.0"))
		untidy := api.NewRepository(sandbox.Access{})
		untidy.SetFile("/pool/app.tgz", sandbox.App("app", "1.0.0").Archive())
		untidy.SetFile("/stable/index.yaml", []byte(`apiVersion: v1
entries:
  app:
  - name: app
    version: not a version
    urls: 5
  - name: app
    version: 1.0.0
    urls: [../pool/app.tgz]
`))
		tampered := api.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		tampered.SetFile("/app-1.0.0.tgz", sandbox.App("app", "1.0.0").With("extra", "x").Archive())

		api.Declare("slash", declaration{Repo: "$REPO/", Version: "^1"})
		api.Declare("untidy", declaration{Repo: untidy.URL + "/stable", Version: "*"})
		api.Declare("archive", declaration{Archive: api.Repo.ArchiveURL(sandbox.App("app", "2.0.0"))})
		api.Declare("tampered", declaration{Repo: tampered.URL})
		api.Declare("early", declaration{Version: "3.0.0"})
		api.Eventually(api.Runs("slash", "1.2.0"), api.Runs("untidy", "1.0.0"), api.Runs("archive", "2.0.0"),
			api.Refused("tampered", "digest mismatch"), api.Target.NoRelease("tampered"), api.Refused("early", "3.0.0", "not found"))
		api.Repo.Publish(sandbox.App("app", "3.0.0"))
		api.Eventually(api.Runs("early", "3.0.0"))
	})
}

func TestSourceRegistries(t *testing.T) {
	throughEitherAPI(t, func(t *testing.T, api eitherAPI) {
		for name, bearer := range map[string]bool{"basic": false, "bearer": true} {
			registry := api.NewRegistry(sandbox.Access{Username: "reader", Password: "example", Bearer: bearer, TLS: true}, sandbox.App("app", "1.1.0+up1"))
			digest, err := registry.Publish(sandbox.App("app", "1.0.0"))
			framework.NoError(t, err)
			login := name + "-login"
			api.Trust(login, registry.CA().PEM, ".dockerconfigjson", registry.DockerConfig())
			api.Declare(name, declaration{OCI: registry.Ref("app"), Version: "1.x", Login: login, HasCA: true})
			api.Declare(name+"-digest", declaration{OCI: registry.Ref("app") + "@" + digest, Login: login, HasCA: true})
			api.Eventually(api.Runs(name, "1.1.0+up1"), api.Runs(name+"-digest", "1.0.0"))
		}
	})
}

func TestSourceNeverFallsBackToHTTP(t *testing.T) {
	throughEitherAPI(t, func(t *testing.T, api eitherAPI) {
		registry := api.NewRegistry(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		api.Secret("login", ".dockerconfigjson", `{"auths": {}}`)
		api.Declare("web", declaration{OCI: registry.Ref("app"), Login: "login", Insecure: true})
		api.Eventually(api.Refused("web", "plain HTTP"))
		if requests := registry.Requests(""); len(requests) > 0 {
			t.Errorf("asked over HTTP: %v", requests)
		}
		if api.Kind == "HelmOp" {
			api.Secret("login", "basicHTTP", "true")
		} else {
			api.Patch("HelmChart", "web", "spec: {plainHTTP: true}")
		}
		api.Eventually(api.Runs("web", "1.0.0"))
	})
}

func TestSourceKeepsTenantsApart(t *testing.T) {
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		registry := api.NewRegistry(sandbox.Access{Username: "first", Password: "first-password", Bearer: true, TLS: true}, sandbox.App("app", "1.0.0"))
		private := declaration{OCI: registry.Ref("app"), Login: "login", Insecure: true}
		api.Secret("login", ".dockerconfigjson", registry.DockerConfig())
		api.Declare("web", private)
		api.Eventually(api.Runs("web", "1.0.0"))

		second := newEitherAPI(api.Another(), api.Kind)
		second.Secret("login", ".dockerconfigjson", fmt.Sprintf(`{"auths": {%q: {"username": "second", "password": "second-password"}}}`, registry.Host))
		second.Declare("web", private)
		private.Login = ""
		second.Declare("anonymous", private)
		second.Eventually(second.Refused("web", "401"), second.Refused("anonymous", "401"))
		second.Now(second.Target.NoRelease("web"), second.Target.NoRelease("anonymous"), second.Keeps("web", "second-password"))
	})
}

func TestSourceCredentialsAndCAsRotate(t *testing.T) {
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		repo := api.NewRepository(sandbox.Access{Username: "reader", Password: "old", TLS: true}, sandbox.App("app", "1.0.0"))
		d := declaration{Repo: repo.URL, Login: "login", HasCA: true}
		api.Trust("login", repo.CA().PEM, "username", "reader", "password", "old")
		api.Declare("web", d)
		api.Eventually(api.Runs("web", "1.0.0"))

		repo.RotateCA()
		repo.SetLogin("reader", "new")
		repo.Publish(sandbox.App("app", "2.0.0"))
		d.Version = "2.0.0"
		api.Declare("web", d)
		api.Eventually(api.Refused("web", "certificate"))
		api.Trust("login", repo.CA().PEM, "username", "reader", "password", "old")
		api.Eventually(api.Refused("web", "401"))
		api.Trust("login", repo.CA().PEM, "username", "reader", "password", "new")
		api.Eventually(api.Runs("web", "2.0.0"), api.Target.Deployed("web", 2))
	})
}

func TestSourceClientCertificate(t *testing.T) {
	throughEitherAPI(t, func(_ *testing.T, api eitherAPI) {
		repo := api.NewRepository(sandbox.Access{TLS: true, ClientCert: true}, sandbox.App("app", "1.0.0"))
		pair := repo.CA().Issue("drover")
		api.Trust("login", repo.CA().PEM, "tls.crt", string(pair.Cert), "tls.key", string(pair.Key))
		api.Declare("web", declaration{Repo: repo.URL, Login: "login", HasCA: true})
		api.Eventually(api.Runs("web", "1.0.0"))
	})
}

func TestSourceLoginGoesElsewhereOnlyWhenAsked(t *testing.T) {
	w := framework.NewWorkspace(t)
	access := sandbox.Access{Username: "reader", Password: "example"}
	index, files := w.NewRepository(access), w.NewRepository(access, sandbox.App("app", "1.0.0"))
	index.SetFile("/index.yaml", []byte("entries: {app: [{name: app, version: 1.0.0, urls: ['"+files.URL+"/app-1.0.0.tgz']}]}"))
	w.Secret("login", "username", "reader", "password", "example")
	w.HelmChart("web", fmt.Sprintf("{repo: %q, authSecret: {name: login}}", index.URL))
	w.Eventually(w.NotReady("HelmChart", "web", "401", "authPassCredentials"))
	if slices.ContainsFunc(files.Requests(""), func(r sandbox.Request) bool { return r.Authorization != "" }) {
		t.Error("the other host saw the login")
	}
	w.Patch("HelmChart", "web", "spec: {authPassCredentials: true}")
	w.Eventually(w.Ready("HelmChart", "web"))
}

func TestSourceThatIsBusyOrHangs(t *testing.T) {
	throughEitherAPI(t, func(t *testing.T, api eitherAPI) {
		busy, hung := api.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0")), api.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		api.Declare("busy", declaration{Repo: busy.URL})
		api.Eventually(api.Runs("busy", "1.0.0"))

		wake := hung.Inject(sandbox.Fault{Hang: true})
		defer wake()
		api.Declare("hung", declaration{Repo: hung.URL})
		busy.Publish(sandbox.App("app", "2.0.0"))
		busy.Forget()
		relent := busy.Inject(sandbox.Fault{Status: http.StatusTooManyRequests, RetryAfter: 3})
		api.Declare("busy", declaration{Repo: busy.URL, Version: "2.0.0"})
		api.Declare("well", declaration{})
		api.Eventually(api.Refused("busy", "429"), api.Runs("well", "1.0.0"))
		api.Now(api.Target.Deployed("busy", 1))

		relent()
		api.Eventually(api.Runs("busy", "2.0.0"), api.Refused("hung", "timed out"))
		requests := busy.Requests("")
		for i, request := range requests[1:] {
			if before := requests[i]; before.Status == http.StatusTooManyRequests && request.Time.Sub(before.Time) < 3*time.Second {
				t.Errorf("asked again %s after a Retry-After of 3 s", request.Time.Sub(before.Time))
			}
		}
		wake()
		api.Eventually(api.Runs("hung", "1.0.0"))
	})
}

func TestSourceLargeIndexIsShared(t *testing.T) {
	w := framework.NewWorkspace(t)
	index := bytes.NewBufferString("apiVersion: v1\nentries:\n  app:\n  - name: app\n    version: 1.0.0\n    urls: [app-1.0.0.tgz]\n  other:\n")
	for i := 0; index.Len() < 30<<20; i++ {
		fmt.Fprintf(index, "  - name: other\n    version: 1.0.%d\n    description: %s\n    urls: [other.tgz]\n", i, strings.Repeat("word ", 400))
	}
	w.Repo.SetFile("/index.yaml", index.Bytes())
	w.Cluster("one")
	w.HelmOp("deployed", "helm: {version: 1.x}")
	w.HelmChart("deployed", "version: 1.x")
	const users = 100
	for i := range users {
		w.HelmOp(fmt.Sprint("user", i), "{helm: {version: 1.x}, targets: [{clusterName: none}]}")
	}
	for i := range users {
		w.Eventually(w.Field("Bundle", fmt.Sprint("user", i), ".spec.helm.version", "1.0.0"))
	}
	w.Eventually(w.Ready("HelmOp", "deployed"), w.Ready("HelmChart", "deployed"))

	// The two APIs trust different roots, and so do not share a cache entry.
	sent := slices.DeleteFunc(w.Repo.Requests("index.yaml"), func(r sandbox.Request) bool { return r.Status == http.StatusNotModified })
	if len(sent) > 2 {
		t.Errorf("the index was sent %d times", len(sent))
	}
}

func TestSourceIgnoresTheServersOwnLogins(t *testing.T) {
	w := framework.SerialWorkspace(t)
	registry := w.NewRegistry(sandbox.Access{Username: "reader", Password: "example", TLS: true}, sandbox.App("app", "1.0.0"))
	config := filepath.Join(t.TempDir(), "config.json")
	framework.NoError(t, os.WriteFile(config, []byte(registry.DockerConfig()), 0o600))
	env := w.Server.Env
	w.WhileDown(func() {
		w.Server.Env = append(slices.Clone(env), "DOCKER_CONFIG="+filepath.Dir(config), "HELM_REGISTRY_CONFIG="+config)
	})
	w.Server.Env = env
	for _, kind := range []string{"HelmChart", "HelmOp"} {
		api := newEitherAPI(w, kind)
		api.Declare("web", declaration{OCI: registry.Ref("app"), Insecure: true})
		api.Eventually(api.Refused("web", "401"))
	}
}

func TestHelmChartFromTheAPIServer(t *testing.T) {
	w := framework.NewWorkspace(t)
	// k3s serves its own charts there. The sandbox has none, so the proof is a request that passed TLS.
	w.HelmChart("web", "{repo: null, chart: 'https://%{KUBERNETES_API}%/static/charts/$NS-1.0.0+up1.tgz'}")
	w.Eventually(w.NotReady("HelmChart", "web", w.Server.API.Host, "the server answered"))
	requests := w.Server.API.Requests("/static/charts/" + w.NS + "-1.0.0+up1.tgz")
	if len(requests) == 0 || requests[0].Authorization != "" {
		t.Errorf("the API server was asked %v", requests)
	}
}
