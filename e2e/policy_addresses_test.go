package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
)

// allowOnly writes a Policy for chart repositories and Git repositories.
func allowOnly(w *framework.Workspace, charts, git []string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: sources},
  helmOp: {allowedHelmRepoPatterns: %s}, gitRepo: {allowedRepoPatterns: %s}}`, framework.ToJSON(charts), framework.ToJSON(git)))
}

// linkingRepository serves an index whose chart "app" lies in another repository.
func linkingRepository(w *framework.Workspace, access sandbox.Access, to *sandbox.Repository) *sandbox.Repository {
	w.T.Helper()
	linking := w.NewRepository(access)
	linking.SetFile("/index.yaml", fmt.Appendf(nil, "{apiVersion: v1, entries: {app: [{apiVersion: v2, name: app, version: 1.0.0, urls: [%q]}]}}",
		to.ArchiveURL(sandbox.App("app", "1.0.0"))))
	return linking
}

func neverAsked(server *sandbox.Repository) framework.Check {
	return func() error {
		return framework.Expect(len(server.Requests("")) == 0, "the chart server was asked: %v", server.Requests(""))
	}
}

func TestPolicyBindsEveryAddressOfAGitRepo(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	other := w.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
	linking := linkingRepository(w, sandbox.Access{}, other)
	otherGit := gitserver.New(t)
	library := otherGit.Repo("library")
	libraryCommit := library.Commit(withChart(framework.GitFiles{"cm.yaml": framework.GitConfigMap("from-library", "1")}, "chart"))
	w.Set("OTHER", other.URL)
	git.Server.Intercept(func(response http.ResponseWriter, r *http.Request) bool {
		moved, ok := strings.CutPrefix(r.URL.RequestURI(), "/moved.git")
		if ok {
			http.Redirect(response, r, library.URL+moved, http.StatusTemporaryRedirect)
		}
		return ok
	})

	// The last pattern is no regular expression for its own text, and is taken as plain text.
	plus := git.Server.Repo("c++")
	plus.Commit(w.ExpandFiles(framework.GitFiles{"fleet.yaml": inNS, "cm.yaml": framework.GitConfigMap("plus", "1")}))
	charts := []string{regexp.QuoteMeta(w.Repo.URL), regexp.QuoteMeta(linking.URL), `http://.*/approved`}
	repos := []string{regexp.QuoteMeta(git.Server.URL) + `/[a-z0-9.-]+`, `http://.*/approved\.git`, plus.URL}
	allowOnly(w, charts, repos)
	git.Push(framework.GitFiles{
		"allowed/fleet.yaml":    inNS + "helm: {repo: $REPO, chart: app}",
		"named/fleet.yaml":      inNS + "helm: {repo: $OTHER, chart: app}",
		"target/fleet.yaml":     inNS + "helm: {repo: $REPO, chart: app}\ntargetCustomizations: [{clusterName: one, helm: {repo: $OTHER}}]",
		"fragment/fleet.yaml":   inNS + "helm: {repo: '$OTHER/#/approved', chart: app}",
		"archive/fleet.yaml":    inNS + "helm: {chart: '$OTHER/app-1.0.0.tgz?a=/approved/app.tgz'}",
		"linked/fleet.yaml":     inNS + "helm: {repo: " + linking.URL + ", chart: app}",
		"git/fleet.yaml":        inNS + "helm: {chart: 'git::" + library.URL + "//chart'}",
		"dependency/fleet.yaml": inNS,
		"dependency/Chart.yaml": "{apiVersion: v2, name: top, version: 1.0.0, dependencies: [{name: app, version: 1.0.0, repository: $OTHER}]}",
	})
	refused := []string{"named", "target", "fragment", "archive", "linked", "git", "dependency"}
	for _, name := range append(refused, "allowed") {
		w.GitRepo(name, "paths: ["+name+"]")
	}
	parent := git.Server.Repo("parent")
	parent.Commit(w.ExpandFiles(framework.GitFiles{"fleet.yaml": inNS}))
	parent.Submodule("vendor", library.URL, libraryCommit)
	w.GitRepo("submodule", "repo: "+parent.URL)
	w.GitRepo("redirected", "repo: "+git.Server.URL+"/moved.git")
	w.GitRepo("own-fragment", "repo: '"+library.URL+"#/approved.git'")
	w.GitRepo("plus", "repo: "+plus.URL)
	w.HelmOp("fragment", "helm: {repo: '$OTHER/#/approved'}")

	w.Eventually(w.Ready("GitRepo", "allowed"))
	for _, name := range append(refused, "submodule", "redirected", "own-fragment") {
		w.Eventually(w.Reports("GitRepo", name, "is not allowed by", "Policy"))
	}
	w.Eventually(w.Reports("HelmOp", "fragment", "is not allowed by Policy sources"), one.Exists("ConfigMap", "plus"))
	w.Now(neverAsked(other), func() error {
		return framework.Expect(len(otherGit.Requests("")) == 0, "the Git server was asked: %v", otherGit.Requests(""))
	})

	// A changed Policy applies to the same commit, in both directions.
	allowOnly(w, []string{regexp.QuoteMeta(other.URL), regexp.QuoteMeta(linking.URL)}, append(repos, regexp.QuoteMeta(library.URL)))
	w.Eventually(w.Ready("GitRepo", "named"), w.Ready("GitRepo", "linked"), one.Exists("ConfigMap", "from-library"),
		w.Reports("GitRepo", "allowed", "is not allowed by Policy sources"), one.Deployed("allowed-allowed", 1))
}

func TestPolicyBindsTheLinksOfAHelmOp(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		other := w.NewRepository(sandbox.Access{}, sandbox.App("app", "1.0.0"))
		linking := linkingRepository(w, sandbox.Access{}, other)
		allowOnly(w, []string{regexp.QuoteMeta(linking.URL)}, []string{})
		w.HelmOp("web", "helm: {repo: "+linking.URL+"}")
		w.Eventually(w.NotReady("HelmOp", "web", "link", other.URL, "allowedHelmRepoPatterns"))
		w.Now(neverAsked(other))

		allowOnly(w, []string{regexp.QuoteMeta(linking.URL), regexp.QuoteMeta(other.URL)}, []string{})
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
	})
}

func TestChartLoginGoesWhereTheExpressionSays(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("one")
	git, login := w.Git(), sandbox.Access{Username: "reader", Password: "chart-password"}
	archives := w.NewRepository(login, sandbox.App("app", "1.0.0"))
	linking := linkingRepository(w, login, archives)
	w.Secret("charts", "username", login.Username, "password", login.Password)
	git.Push(framework.GitFiles{"fleet.yaml": inNS + "helm: {repo: " + linking.URL + ", chart: app}"})
	matching := func(expression string) {
		w.GitRepo("apps", fmt.Sprintf("{helmSecretName: charts, helmRepoURLRegex: %q}", expression))
	}
	anonymous := func(server *sandbox.Repository) framework.Check {
		return func() error {
			for _, request := range server.Requests("") {
				if request.Authorization != "" {
					return fmt.Errorf("%s came with the login", request)
				}
			}
			return nil
		}
	}

	const startOfHost = `http://127\.0\.0`
	matching(startOfHost)
	w.Eventually(w.Reports("GitRepo", "apps", "401", "helmRepoURLRegex", startOfHost))
	w.Now(anonymous(linking))

	matching(regexp.QuoteMeta(linking.URL))
	w.Eventually(w.Reports("GitRepo", "apps", "401", archives.Host, regexp.QuoteMeta(linking.URL)))
	w.Now(anonymous(archives))

	matching(regexp.QuoteMeta(linking.URL) + "|" + regexp.QuoteMeta(archives.URL))
	w.Eventually(w.Ready("GitRepo", "apps"))
}
