package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func gitSecret(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\nstringData:\n  v: %q\n", name, value)
}

// perTarget is a fleet.yaml that gives the clusters dev and prod options of their own.
func perTarget(dev, prod string) string {
	return inNS + fmt.Sprintf("targetCustomizations: [{name: dev, clusterName: dev, %s}, {name: prod, clusterName: prod, %s}]\n", dev, prod)
}

func gunzipped(data []byte) string {
	if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		data, _ = io.ReadAll(reader)
	}
	return string(data)
}

// filesGivenTo returns all that a cluster's deployer may read of its Bundles: its Contents, and the Secrets beside its deployments.
func filesGivenTo(w *framework.Workspace, s *framework.Cluster) (contents, secrets string) {
	for _, bd := range framework.List[fleet.BundleDeployment](w.In(s.ClusterNS)) {
		for _, id := range []string{bd.Spec.DeploymentID, bd.Spec.StagedDeploymentID} {
			name, _, _ := strings.Cut(id, ":")
			if content, err := framework.TryGet[fleet.Content](w.In(""), name); err == nil && name != "" {
				contents += gunzipped(content.Content)
			}
		}
	}
	for _, secret := range framework.List[corev1.Secret](w.In(s.ClusterNS)) {
		for _, value := range secret.Data {
			secrets += gunzipped(value)
		}
	}
	return contents, secrets
}

// keepsSecret checks that no Bundle or Content has a text that starts with "hush-", and that no cluster is given another's.
func keepsSecret(w *framework.Workspace) framework.Check {
	return func() error {
		var public string
		for _, b := range framework.List[fleet.Bundle](w) {
			public += framework.ToJSON(b)
			for _, r := range b.Spec.Resources {
				packed, _ := base64.StdEncoding.DecodeString(r.Content)
				public += gunzipped(packed)
			}
		}
		for _, s := range w.Clusters {
			contents, secrets := filesGivenTo(w, s)
			public += contents
			for _, other := range w.Clusters {
				if other != s && strings.Contains(secrets, "hush-"+other.Name) {
					return fmt.Errorf("cluster %s is given a secret of %s", s.Name, other.Name)
				}
			}
		}
		at := strings.Index(public, "hush-")
		return framework.Expect(at < 0, "a Bundle or a Content has %.30s", public[max(at, 0):])
	}
}

func filesForTwoTargets() framework.GitFiles {
	return withChart(framework.GitFiles{
		"raw/fleet.yaml":                      perTarget("yaml: {overlays: [dev]}", "yaml: {overlays: [prod]}"),
		"raw/README.md":                       "One.",
		"raw/secret.yaml":                     gitSecret("raw", "hush-base"),
		"raw/overlays/dev/secret.yaml":        gitSecret("raw", "hush-dev-1"),
		"raw/overlays/prod/secret_patch.yaml": "stringData: {v: hush-prod-1}",
		"raw/nested/fleet.yaml":               perTarget("helm: {values: {p: hush-dev-inline}}", "helm: {valuesFiles: [prod.yaml]}") + "helm: {repo: $REPO, chart: app, version: 1.0.0}",
		"raw/nested/prod.yaml":                "p: hush-prod-file",

		"built/fleet.yaml":              perTarget("kustomize: {dir: dev}", "kustomize: {dir: prod}"),
		"built/base/kustomization.yaml": "resources: [cm.yaml]",
		"built/base/cm.yaml":            framework.GitConfigMap("built", "1"),
		"built/dev/kustomization.yaml":  "{resources: [../base], secretGenerator: [{name: built, literals: [v=hush-dev-1], options: {disableNameSuffixHash: true}}]}",
		"built/prod/kustomization.yaml": "{resources: [../base], secretGenerator: [{name: built, envs: [a.env], options: {disableNameSuffixHash: true}}]}",
		"built/prod/a.env":              "v=hush-prod-1",

		"remote/fleet.yaml": perTarget("helm: {version: 1.0.0}", "helm: {values: {a: 1}}") + "helm: {repo: $REPO, chart: app, version: 1.0.0}",

		"local/fleet.yaml": perTarget("helm: {values: {a: 1}}", "helm: {values: {a: 1}}"),
		"local/README.md":  "One.",
	}, "local")
}

var (
	twoTargetReleases = []string{"shop-raw", "shop-built", "shop-remote", "shop-local", "shop-raw-nested"}
	changesForDev     = framework.GitFiles{
		"raw/README.md": "Two.", "local/README.md": "Two.", "built/README.md": "New.",
		"raw/overlays/dev/secret.yaml": gitSecret("raw", "hush-dev-2"),
		"raw/nested/fleet.yaml":        perTarget("helm: {values: {p: hush-dev-2}}", "helm: {valuesFiles: [prod.yaml]}") + "helm: {repo: $REPO, chart: app, version: 1.0.0}",
		"built/dev/kustomization.yaml": "{resources: [../base], secretGenerator: [{name: built, literals: [v=hush-dev-2], options: {disableNameSuffixHash: true}}]}",
		"remote/fleet.yaml":            perTarget("helm: {version: 2.0.0}", "helm: {values: {a: 1}}") + "helm: {repo: $REPO, chart: app, version: 1.0.0}",
		"local/fleet.yaml":             perTarget("helm: {values: {a: 2}}", "helm: {values: {a: 1}}"),
	}
)

func allAtRevision(s *framework.Cluster, revision int) (checks []framework.Check) {
	for _, name := range twoTargetReleases {
		checks = append(checks, s.Deployed(name, revision))
	}
	return checks
}

func TestEachClusterIsGivenOnlyWhatItRenders(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		dev, prod, git := w.Cluster("dev"), w.Cluster("prod"), w.Git()
		w.Repo.Publish(sandbox.App("app", "2.0.0"))
		commit := git.Push(filesForTwoTargets())
		w.GitRepo("shop", "paths: [raw, built, remote, local]")
		w.Eventually(w.Synced("shop", commit), dev.Data("Secret", "raw", "v", "hush-dev-1"), prod.Data("Secret", "raw", "v", "hush-prod-1"),
			dev.Data("Secret", "built", "v", "hush-dev-1"), prod.Data("Secret", "built", "v", "hush-prod-1"))
		if err := keepsSecret(w)(); err != nil {
			t.Error(err)
		}

		c := framework.NewTerminal(w)
		c.Dir = git.Dir
		framework.NoError(t, w.ExpandFiles(changesForDev).Write(git.Dir))
		planned := c.Run(1, "", "diff", "-n", "$NS", "--name", "shop", ".")
		planned.MustSay(t, "upgrade on 1 cluster: dev", "Plan: 5 to upgrade")
		planned.MustNotSay(t, "hush-prod", "hush-dev-1", "cluster: prod")

		commit = git.Push(changesForDev)
		w.Eventually(append(allAtRevision(dev, 2), w.Synced("shop", commit), dev.Data("Secret", "raw", "v", "hush-dev-2"), func() error {
			_, secrets := filesGivenTo(w, dev)
			return framework.Expect(!strings.Contains(secrets, "hush-dev-1"), "the earlier secret files are still stored")
		})...)
		w.Now(append(allAtRevision(prod, 1), keepsSecret(w))...)
		c.Run(0, "", "diff", "-n", "$NS", "--name", "shop", ".")
	})
}

func TestSecretFilesOfAHandWrittenBundleAreRolledBack(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		write := func(resources ...fleet.BundleResource) {
			w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: web, annotations: {drover.io/rollback-on-failure: "true"}},
  spec: {defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: ` + framework.ToJSON(resources) + "}}")
		}
		write(fleet.BundleResource{Content: gitSecret("login", "hush-first")})
		w.Eventually(w.Ready("Bundle", "web"), one.Data("Secret", "login", "v", "hush-first"))
		if contents, _ := filesGivenTo(w, one); strings.Contains(contents, "hush-") {
			t.Error("the Content has the Secret's data")
		}
		write(fleet.BundleResource{Content: gitSecret("login", "hush-second")}, fleet.BundleResource{Content: invalidService})
		w.Eventually(w.Condition("Bundle", "web", fleet.ConditionRolledBack, "True"), one.Data("Secret", "login", "v", "hush-first"),
			w.In(one.ClusterNS).Field("BundleDeployment", "web", ".status.ready", "true"))
	})
}

func TestFilesThatTheFirstReleaseStoredGiveNoNeedlessRevision(t *testing.T) {
	t.Parallel()
	released, err := sandbox.BuildCommit(t.Context(), sandbox.FirstRelease, os.Stderr)
	framework.NoError(t, err)
	w := framework.NewInstallationOf(t, released, framework.NewCluster(t)).Workspace(t)
	w.Repo.Publish(sandbox.App("app", "2.0.0"))
	dev, git := w.Cluster("dev"), w.Git()
	w.Placement = framework.Pulled
	prod := w.Cluster("prod")
	commit := git.Push(filesForTwoTargets())
	w.GitRepo("shop", "paths: [raw, built, remote, local]")
	w.HelmOp("random", randomValues)
	w.Eventually(w.Synced("shop", commit), w.Ready("HelmOp", "random"))
	password := drawnValue(t, dev, "random", "password")
	handWritten := func(value string, paused bool) {
		w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: staged},
  spec: {paused: %t, defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: [{content: %q}]}}`, paused, gitSecret("staged", value)))
	}
	handWritten("1", false)
	w.Eventually(w.Ready("Bundle", "staged"))
	handWritten("2", true)
	w.Eventually(w.Condition("Bundle", "staged", fleet.ConditionRolloutHeld, "True"))

	w.StopServer()
	w.Server.Path = framework.Binary(t)
	w.StartServer()
	// What was staged is released, also to the old agent.
	handWritten("2", false)
	w.Eventually(w.Ready("Bundle", "staged"), dev.Data("Secret", "staged", "v", "2"), prod.Data("Secret", "staged", "v", "2"))
	// A new label has the Bundles built again, for the same commit.
	w.Patch("GitRepo", "shop", "metadata: {labels: {built: again}}")
	w.Eventually(w.Field("Bundle", "shop-raw", ".metadata.labels.built", "again"), w.Field("Bundle", "shop-built", ".metadata.labels.built", "again"),
		w.Ready("Bundle", "shop-raw"), w.Ready("Bundle", "shop-built"), w.Synced("shop", commit))
	w.Now(append(allAtRevision(dev, 1), allAtRevision(prod, 1)...)...)

	commit = git.Push(changesForDev)
	w.Eventually(append(allAtRevision(dev, 2), w.Synced("shop", commit))...)
	w.Now(allAtRevision(prod, 1)...)

	// The old agent cannot read secret files, so its cluster stays as it is.
	kept := prod.Untouched("Secret", "raw")
	commit = git.Push(framework.GitFiles{"raw/overlays/prod/secret_patch.yaml": "stringData: {v: hush-prod-2}"})
	w.Eventually(w.NotReady("GitRepo", "shop", "upgrade the agent"))
	w.Now(kept)
	prod.Agent.Path = framework.Binary(t)
	prod.Agent.Launch()
	w.Eventually(w.Synced("shop", commit), prod.Data("Secret", "raw", "v", "hush-prod-2"), keepsSecret(w), w.Synced("shop", commit))
	w.Now(prod.Deployed("shop-built", 1), prod.Deployed("shop-local", 1), prod.Deployed("shop-remote", 1), dev.Deployed("shop-raw", 2))

	// The random values that it deployed stay, also for a Cluster with another UID, until they are renewed.
	w.Now(dev.Deployed("random", 1), prod.Deployed("random", 1))
	replaceCluster(w, dev, func() {})
	w.Eventually(w.Field("HelmOp", "random", ".status.summary.ready", "2"), w.In(dev.ClusterNS).Ready("BundleDeployment", "random"))
	w.Now(dev.Deployed("random", 1))
	w.Patch("HelmOp", "random", "metadata: {annotations: {drover.io/renew-random: '1'}}")
	w.Eventually(dev.Deployed("random", 2))
	if drawnValue(t, dev, "random", "password") == password {
		t.Error("the password was not renewed")
	}
}

func TestAnEditedTemplateChangesHands(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		template := func(name, value string) string {
			return framework.GitConfigMap(name, "{{ .Release.Namespace }}-"+value)
		}
		files := framework.GitFiles{
			"a/fleet.yaml": inNS, "a/templates/whole.yaml": template("whole", "1"),
			"a/templates/two.yaml": template("stays", "1") + "---\n" + template("part", "1"),
			// The taker is slow, so that a donor which does not wait for it prunes first.
			"b/fleet.yaml": inNS + "dependsOn: [{name: gate}]",
		}
		w.HelmOp("gate", "")
		commit := git.Push(withChart(withChart(files, "a"), "b"))
		w.GitRepo("shop", "")
		w.Eventually(w.Synced("shop", commit))
		kept := []framework.Check{one.Survives("ConfigMap", "whole"), one.Survives("ConfigMap", "part")}
		w.HelmOp("gate", "helm: {values: {workload: unready}}")
		w.Eventually(w.In(one.ClusterNS).Field("BundleDeployment", "gate", ".status.display.state", "NotReady"))

		commit = git.Push(framework.GitFiles{
			"a/templates/whole.yaml": gitserver.Removed, "a/templates/two.yaml": template("stays", "2"),
			"b/templates/other.yaml": template("whole", "2"), "b/templates/part.yaml": template("part", "2"),
		})
		w.Eventually(w.NotReady("Bundle", "shop-b", "gate"))
		w.Consistently(kept...)
		w.HelmOp("gate", "")
		w.Eventually(w.Synced("shop", commit), one.Data("ConfigMap", "whole", "v", "$NS-2"), one.Data("ConfigMap", "stays", "v", "$NS-2"))
		w.Now(kept...)
	})
}

func TestApplyAdoptsTheBundlesOfFleetApply(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, dir := w.Cluster("one"), t.TempDir()
	bundle := func(name, labels string) {
		w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: %s, labels: {%s}},
  spec: {defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: [{name: cm.yaml, content: %q}]}}`, name, labels, framework.GitConfigMap(name, "1")))
	}
	bundle("shop-web", "fleet.cattle.io/commit: abc123")
	bundle("shop-theirs", "fleet.cattle.io/repo-name: other")
	bundle("shop-unnamed", "")
	w.Eventually(w.Ready("Bundle", "shop-web"))
	kept := []framework.Check{w.SameUID("Bundle", "shop-web", w.UID("Bundle", "shop-web")), one.Survives("ConfigMap", "shop-web"), w.Exists("Bundle", "shop-unnamed")}
	apply := func(name string) framework.CommandResult {
		files := framework.GitFiles{name + "/fleet.yaml": inNS + "targets: [{clusterSelector: {}}]", name + "/cm.yaml": framework.GitConfigMap("shop-"+name, "2"), name + "/s.yaml": gitSecret(name, "hush-")}
		framework.NoError(t, w.ExpandFiles(files).Write(dir))
		command := w.Drover("apply", "-n", "$NS", "shop")
		command.Dir = dir
		return command.Run()
	}
	apply("web").MustSay(t, "shop-web updated")
	w.Eventually(append(kept, one.Data("ConfigMap", "shop-web", "v", "2"), one.Data("Secret", "web", "v", "hush-"), keepsSecret(w))...)
	if result := apply("theirs"); result.Code == 0 || !strings.Contains(result.Stdout, "shop-web unchanged") {
		t.Errorf("another repository's Bundle gives %+v", result)
	}
}
