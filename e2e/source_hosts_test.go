package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestWrongDigestOverHTTPSDeploysWithAWarning(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		repo := w.NewRepository(sandbox.Access{TLS: true}, sandbox.App("app", "1.0.0"))
		repo.SetFile("/app-1.0.0.tgz", sandbox.App("app", "1.0.0").With("extra", "x").Archive())
		for _, kind := range []string{"HelmChart", "HelmOp"} {
			api := newEitherAPI(w, kind)
			api.Declare("web", declaration{Repo: repo.URL, Insecure: true})
			w.Eventually(api.Runs("web", "1.0.0"), w.Event(kind, "web", "Warning ChartDigestMismatch", "app 1.0.0"))
		}
	})
}

func TestWrongDigestOfAGitReposChartIsAWarning(t *testing.T) {
	w := framework.NewWorkspace(t)
	git, repo := w.Git(), w.NewRepository(sandbox.Access{TLS: true}, sandbox.App("app", "1.0.0"))
	repo.SetFile("/app-1.0.0.tgz", sandbox.App("app", "1.0.0").With("extra", "x").Archive())
	commit := git.Push(framework.GitFiles{"fleet.yaml": "helm: {chart: app, version: 1.0.0, repo: '" + repo.URL + "'}"})
	w.GitRepo("shop", "caBundle: "+base64.StdEncoding.EncodeToString(repo.CA().PEM))
	w.Eventually(w.Synced("shop", commit), w.Event("GitRepo", "shop", "Warning", "digest", "app 1.0.0"))
}

func TestLoginGoesToALinkedHostThatIsAllowed(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		access := sandbox.Access{Username: "reader", Password: "example"}
		one, git := w.Cluster("one"), w.Git()
		index, files := w.NewRepository(access), w.NewRepository(access, sandbox.App("app", "1.0.0"))
		index.SetFile("/index.yaml", []byte("entries: {app: [{name: app, version: 1.0.0, urls: ['"+files.URL+"/app-1.0.0.tgz']}]}"))
		commit := git.Push(framework.GitFiles{"fleet.yaml": inNS + "helm: {chart: app, repo: '" + index.URL + "'}"})
		for _, name := range []string{"login", "git-login"} {
			w.Secret(name, "username", "reader", "password", "example")
		}
		w.HelmOp("web", fmt.Sprintf("{helm: {repo: %q}, helmSecretName: login}", index.URL))
		w.GitRepo("shop", fmt.Sprintf("{helmSecretName: git-login, helmRepoURLRegex: %q}", index.URL))
		w.Eventually(w.Reports("HelmOp", "web", "401", "linkedHosts with the value "+files.Host),
			w.Reports("GitRepo", "shop", "401", "helmRepoURLRegex", index.URL))

		w.Secret("login", "username", "reader", "password", "example", "linkedHosts", files.Host)
		w.Patch("GitRepo", "shop", fmt.Sprintf("spec: {helmRepoURLRegex: %q}", index.URL+"|"+files.URL))
		w.Eventually(one.Deployed("web", 1), w.Synced("shop", commit))
	})
}

func TestGitLabSignatureAndBitbucketPing(t *testing.T) {
	w := framework.NewWorkspace(t)
	git := w.Git()
	first := git.Push(framework.GitFiles{"cm.yaml": framework.GitConfigMap("a", "1")})
	w.Secret("hook", "gitlab", "whsec_"+base64.StdEncoding.EncodeToString([]byte("right")), "bitbucket-server", "s3cret")
	w.GitRepo("shop", "{disablePolling: true, webhookSecret: hook}")
	w.Eventually(w.Synced("shop", first))
	second := git.Push(nil)

	body := fmt.Sprintf(`{"ref": "refs/heads/master", "checkout_sha": %q, "project": {"git_http_url": %q}}`, second, git.URL)
	signed := func(key string, at time.Time) int {
		timestamp, mac := strconv.FormatInt(at.Unix(), 10), hmac.New(sha256.New, []byte(key))
		mac.Write([]byte("id." + timestamp + "." + body))
		return deliver(t, w.Server.URL, body, "X-Gitlab-Event", "Push Hook", "Webhook-Id", "id", "Webhook-Timestamp", timestamp,
			"Webhook-Signature", "v1,b2xk v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	wrong, old := signed("wrong", time.Now()), signed("right", time.Now().Add(-time.Hour))
	ping := deliver(t, w.Server.URL, body, "X-Event-Key", "diagnostics:ping")
	if wrong != http.StatusUnauthorized || old != http.StatusUnauthorized || ping != http.StatusOK {
		t.Errorf("a wrong signature got %d, an old one %d, and the ping %d", wrong, old, ping)
	}
	w.Now(w.Field("GitRepo", "shop", ".status.lastWebhookTime", ""))
	if got := signed("right", time.Now()); got != http.StatusOK {
		t.Fatalf("the right signature got %d", got)
	}
	w.Eventually(w.Synced("shop", second))
}
