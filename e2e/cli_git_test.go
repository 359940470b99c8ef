package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/gitserver"
)

func TestDiffPredictsAGitRepo(t *testing.T) {
	w := newWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	c, places := newTerminal(w), map[string]place{"one": one.place, "two": two.place}
	server := gitserver.New(t)
	server.SetLogin("reader", "git-password")
	w.Secret("git", "username", "reader", "password", "git-password")
	w.Secret("login", "password", "copied-password")
	repo := server.Repo("apps")
	options := w.Expand("defaultNamespace: $NS\ntargetCustomizations: [{name: dev, clusterSelector: {matchLabels: {env: dev}}, downstreamResources: [{kind: Secret, name: login}]}]\n")
	repo.Commit(gitserver.Files{"web/fleet.yaml": options, "web/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {version: a}}"})
	file := "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {name: apps}\nspec: {repo: " + repo.URL + ", clientSecretName: git, pollingInterval: 1s, targets: [{clusterSelector: {}}]}\n"
	settle := func() { c.run(0, "", "status", "gitrepo/apps", "--wait", "--timeout", "1m") }

	c.run(0, file, "render", "-f", "-", "--cluster", "one").mustSay(t, "name: login", "version: a")
	c.predict("a new GitRepo", places, func() { w.Apply(file); settle() }, file, "-f", "-")
	c.run(0, "", "status", "apps").mustSay(t, "Bundle apps-web", "copy Secret")
	c.run(0, "", "explain", "gitrepo/apps", "--cluster", "two").
		mustSay(t, "customization dev", "clusterSelector needs env=dev, and the cluster has env=prod")

	// The checkout is edited, and planned before the commit.
	c.dir = repo.Dir
	edit := gitserver.Files{"web/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {version: b}}"}
	noError(t, edit.Write(repo.Dir))
	c.predict("an edited folder", places, func() { repo.Commit(edit) }, "", "web")
	settle()

	relabelled := "apiVersion: fleet.cattle.io/v1alpha1\nkind: Cluster\nmetadata: {name: two, labels: {env: dev}}\nspec: {kubeConfigSecret: two-kubeconfig}\n"
	c.predict("a relabelled Cluster", places, func() { w.Label(two, "env=dev") }, relabelled, "-f", "-")
	c.run(0, relabelled, "diff", "--delete", "-f", "-").mustSay(t, "its release stays")

	kept := strings.Replace(file, "spec: {", "spec: {keepResources: true, ", 1)
	c.run(1, kept, "diff", "-f", "-").mustSay(t, "update on 2 clusters", "+keepResources: true")
	c.predict("deleting the GitRepo", places, func() {
		w.Delete("GitRepo", "apps")
		w.Eventually(w.Absent("GitRepo", "apps"))
	}, file, "--delete", "-f", "-")
}
