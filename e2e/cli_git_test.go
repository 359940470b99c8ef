package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
)

func TestDiffPredictsAGitRepo(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=dev"), w.Cluster("two", "env=prod")
	c, places := framework.NewTerminal(w), map[string]framework.Client{"one": one.Client, "two": two.Client}
	server := gitserver.New(t)
	server.SetLogin("reader", "git-password")
	w.Secret("git", "username", "reader", "password", "git-password")
	w.Secret("login", "password", "copied-password")
	repo := server.Repo("apps")
	options := w.Expand("defaultNamespace: $NS\ntargetCustomizations: [{name: dev, clusterSelector: {matchLabels: {env: dev}}, downstreamResources: [{kind: Secret, name: login}]}]\n")
	repo.Commit(gitserver.Files{"web/fleet.yaml": options, "web/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {version: a}}"})
	file := "apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {name: apps}\nspec: {repo: " + repo.URL + ", clientSecretName: git, pollingInterval: 1s, targets: [{clusterSelector: {}}]}\n"
	awaitReady := func() { c.Run(0, "", "status", "gitrepo/apps", "--wait", "--timeout", "1m") }

	c.Run(0, file, "render", "-f", "-", "--cluster", "one").MustSay(t, "name: login", "version: a")
	predict(c, "a new GitRepo", places, func() { w.Apply(file); awaitReady() }, file, "-f", "-")
	c.Run(0, "", "status", "apps").MustSay(t, "Bundle apps-web", "copy Secret")
	c.Run(0, "", "explain", "gitrepo/apps", "--cluster", "two").
		MustSay(t, "customization dev", "clusterSelector needs env=dev, and the cluster has env=prod")

	// The checkout is edited, and planned before the commit.
	c.Dir = repo.Dir
	edit := gitserver.Files{"web/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {version: b}}"}
	framework.NoError(t, edit.Write(repo.Dir))
	predict(c, "an edited folder", places, func() { repo.Commit(edit) }, "", "web")
	awaitReady()

	relabelled := "apiVersion: fleet.cattle.io/v1alpha1\nkind: Cluster\nmetadata: {name: two, labels: {env: dev}}\nspec: {kubeConfigSecret: two-kubeconfig}\n"
	predict(c, "a relabelled Cluster", places, func() { w.Label(two, "env=dev") }, relabelled, "-f", "-")
	c.Run(0, relabelled, "diff", "--delete", "-f", "-").MustSay(t, "its release stays")

	kept := strings.Replace(file, "spec: {", "spec: {keepResources: true, ", 1)
	c.Run(1, kept, "diff", "-f", "-").MustSay(t, "update on 2 clusters", "+keepResources: true")
	predict(c, "deleting the GitRepo", places, func() {
		w.Delete("GitRepo", "apps")
		w.Eventually(w.Absent("GitRepo", "apps"))
	}, file, "--delete", "-f", "-")
}
