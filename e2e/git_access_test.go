package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestGitRevisionsAndCredentials(t *testing.T) {
	w := framework.NewWorkspace(t)
	git := w.Git()
	lib := git.Server.Repo("lib")
	git.Submodule("lib", "../lib.git", lib.Commit(framework.GitFiles{"fleet.yaml": "", "cm.yaml": framework.GitConfigMap("lib", "1")}))
	first := git.Push(framework.GitFiles{"app/dev.yaml": "labels: {env: dev}", "app/cm.yaml": framework.GitConfigMap("app", "1")})
	git.Git("tag", "-a", "-m", "one", "v1")
	second := git.Push(nil)
	git.Server.SetLogin("me", "hunter2-git")

	w.GitRepo("shop", "{clientSecretName: login, paths: [lib]}")
	w.Eventually(w.Condition("GitRepo", "shop", "Accepted", corev1.ConditionFalse, `Secret "login" not found`))
	w.Secret("login", "username", "me", "password", "hunter1-git")
	w.Eventually(w.Condition("GitRepo", "shop", "GitPolling", corev1.ConditionFalse, "401"), w.Silent("GitRepo", "shop", "hunter1"))
	w.Secret("login", "username", "me", "password", "hunter2-git\n")
	w.Eventually(w.Synced("shop", second), w.Exists("Bundle", "shop-lib"))

	w.Secret("gitcredential", "username", "me", "password", "hunter2-git")
	w.GitRepo("tag", "{branch: master, revision: v1, bundles: [{base: app, options: dev.yaml}]}")
	w.GitRepo("short", "revision: "+framework.ToJSON(first[:10]))
	w.GitRepo("tls", "{repo: '"+git.TLSURL+"', caBundle: "+base64.StdEncoding.EncodeToString([]byte(git.Server.CA))+"}")
	w.GitRepo("untrusted", "repo: '"+git.TLSURL+"'")
	w.GitRepo("disk", "repo: 'file://"+git.Dir+"'")
	w.GitRepo("scans", "{imageScanInterval: 5m}")
	w.Secret("ssh", "ssh-privatekey", git.Server.ClientKey)
	w.GitRepo("ssh", "{clientSecretName: ssh, repo: '"+git.SSHURL+"'}")
	w.Eventually(
		w.Synced("tag", first), w.Field("Bundle", "tag-app-dev", ".metadata.labels.env", "dev"), w.Synced("short", first), w.Synced("tls", second),
		w.NotReady("GitRepo", "untrusted", "caBundle"), w.NotReady("GitRepo", "disk", "disk is never read"), w.NotReady("GitRepo", "ssh", "host key", "unknown"),
		w.Condition("GitRepo", "scans", "Unsupported", corev1.ConditionTrue, "image scans are unsupported"),
	)
	w.Namespace("cattle-fleet-system")
	w.In("cattle-fleet-system").ConfigMap("known-hosts", "known_hosts", git.Server.KnownHosts)
	w.Eventually(w.Synced("ssh", second), w.Exists("Bundle", "ssh-lib"))

	git.Git("tag", "--force", "v1")
	w.Eventually(w.Synced("tag", second))
	if log := w.Server.Log(); strings.Contains(log, "hunter1-git") || strings.Contains(log, "hunter2-git") {
		t.Error("a password is in the log")
	}
}

func TestGitChartCredentials(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	login := sandbox.Access{Username: "me", Password: "hunter2-charts"}
	private, registry := w.NewRepository(login, sandbox.App("app", "1.0.0")), w.NewRegistry(login, sandbox.App("app", "3.0.0"))
	commit := git.Push(framework.GitFiles{
		// As in Fleet, this makes the root a Bundle, which has nothing to deploy.
		".github/ci.yml": "on: push",
		"web/fleet.yaml": inNS + "helm: {chart: app, repo: '" + private.URL + "'}",
		"oci/fleet.yaml": inNS + "helm: {repo: '" + registry.Ref("app") + "'}",
	})
	w.Secret("charts", "username", "me", "password", "hunter2-charts", "basicHTTP", "true")
	w.GitRepo("shop", "{targetNamespace: $NS, helmSecretName: charts, helmRepoURLRegex: 'oci://'}")
	w.Eventually(w.NotReady("GitRepo", "shop", "web/fleet.yaml", "helmRepoURLRegex does not allow"), one.Field("ConfigMap", "shop-oci", ".data.version", "3.0.0"))

	byPath := "{web: {username: me, password: %s}, 'o*': {username: me, password: hunter2-charts, basicHTTP: true}}"
	w.Secret("by-path", "secrets-path.yaml", fmt.Sprintf(byPath, "stale"))
	w.GitRepo("shop", "{targetNamespace: $NS, helmSecretName: charts, helmSecretNameForPaths: by-path, helmRepoURLRegex: 'oci://|"+private.URL+"'}")
	w.Eventually(w.NotReady("GitRepo", "shop", "web/fleet.yaml", "401"), w.Silent("GitRepo", "shop", "does not allow"))
	w.Secret("by-path", "secrets-path.yaml", fmt.Sprintf(byPath, "hunter2-charts"))
	w.Eventually(w.Synced("shop", commit), one.Deployed("shop-web", 1), one.Deployed("shop", 1))
}

func TestGitRestrictions(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	commit := git.Push(framework.GitFiles{"fleet.yaml": "targets: [{clusterName: one, namespace: kube-system}]", "cm.yaml": framework.GitConfigMap("a", "1")})
	restrict := func(rules string) {
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepoRestriction, metadata: {name: rules}, " + rules + "}")
	}
	restrict("allowedRepoPatterns: ['^https://git.example.com/']")
	w.Barrier()
	w.GitRepo("shop", "targetNamespace: $NS")
	w.Eventually(w.Condition("GitRepo", "shop", "Accepted", corev1.ConditionFalse, "GitRepoRestriction rules"))
	if n := len(git.Server.Requests("")); n > 0 {
		t.Errorf("a refused GitRepo made %d requests", n)
	}
	restrict("allowedTargetNamespaces: [$NS]")
	w.Eventually(w.Synced("shop", commit), one.Exists("ConfigMap", "a"))

	// A fleet.yaml cannot pick an account that the Policy does not allow.
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: accounts}, allowedServiceAccounts: [$NS]}")
	git.Push(framework.GitFiles{"fleet.yaml": "targets: [{clusterName: one, serviceAccount: admin}]", "cm.yaml": framework.GitConfigMap("a", "2")})
	w.GitRepo("shop", "{targetNamespace: $NS, serviceAccount: $NS}")
	w.Eventually(w.NotReady("GitRepo", "shop", `"admin"`, "Policy accounts"))
	w.Consistently(one.Data("ConfigMap", "a", "v", "1"))
}

func deliverPush(t *testing.T, server, repo, branch, commit, secret string) int {
	t.Helper()
	body := fmt.Sprintf(`{"ref": "refs/heads/%s", "after": %q, "repository": {"html_url": %q}}`, branch, commit, strings.ToUpper(strings.TrimSuffix(repo, ".git")))
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	return deliver(t, server, body, "X-GitHub-Event", "push", "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
}

func deliver(t *testing.T, server, body string, headers ...string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server+"/any/path", strings.NewReader(body))
	framework.NoError(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	framework.NoError(t, err)
	framework.NoError(t, response.Body.Close())
	return response.StatusCode
}

// startStandby starts a second server that never leads, since the Lease is someone else's, and returns its URL.
func startStandby(w *framework.Workspace) string {
	w.T.Helper()
	w.Apply(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: drover-fleet}
spec: {holderIdentity: another, leaseDurationSeconds: 3600, renewTime: "` + time.Now().UTC().Format(metav1.RFC3339Micro) + `"}`)
	box := framework.Sandbox(w.T)
	replica, err := box.Daemon("standby", framework.Binary(w.T), w.Server.API.Kubeconfig(),
		"server", "--controllers=fleet", "--skip-crds", "--leader-elect-namespace="+w.NS)
	framework.NoError(w.T, err)
	w.T.Cleanup(func() { replica.Kill() })
	framework.NoError(w.T, replica.Up(w.T.Context()))
	return replica.URL
}

func TestGitWebhooks(t *testing.T) {
	w := framework.NewWorkspace(t)
	git := w.Git()
	first := git.Push(framework.GitFiles{"cm.yaml": framework.GitConfigMap("a", "1")})
	w.Secret("hook", "github", "s3cret")
	w.GitRepo("shop", "{branch: master, disablePolling: true, pollingInterval: null, webhookSecret: hook}")
	w.GitRepo("unverifiable", "{disablePolling: true, webhookSecret: absent}")
	w.GitRepo("pinned", "revision: "+framework.ToJSON(first))
	w.Eventually(w.Synced("shop", first), w.Synced("unverifiable", first))
	second := git.Push(nil)

	// A replica that is not the leader takes the deliveries.
	standby := startStandby(w)
	for want, got := range map[int]int{
		http.StatusUnauthorized:          deliverPush(t, standby, git.URL, "master", second, "wrong"),
		http.StatusOK:                    deliverPush(t, standby, git.URL, "other", second, "s3cret"),
		http.StatusBadRequest:            deliver(t, standby, "{", "X-GitHub-Event", "push"),
		http.StatusRequestEntityTooLarge: deliver(t, standby, strings.Repeat(" ", 6<<20), "X-GitHub-Event", "push", "Expect", "100-continue"),
	} {
		if got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
	w.Consistently(w.Synced("shop", first), w.Field("GitRepo", "shop", ".status.lastWebhookTime", ""))

	deliverPush(t, standby, git.URL, "master", second, "s3cret")
	w.Eventually(w.Synced("shop", second), w.Field("GitRepo", "shop", ".status.webhookCommit", second))
	w.Now(w.Field("GitRepo", "shop", ".spec.pollingInterval", ""), w.Synced("unverifiable", first),
		w.Field("GitRepo", "pinned", ".status.webhookCommit", ""))

	// The announcement may come before the commit is served.
	asked := git.Polled(1)
	deliverPush(t, w.Server.URL, git.URL, "master", strings.Repeat("a", 40), "s3cret")
	w.Eventually(asked)
	w.Eventually(w.Synced("shop", git.Push(nil)))
}
