package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestGitStylesWithCustomizations(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		dev, prod := w.Cluster("dev", "env=dev"), w.Cluster("prod", "env=prod")
		w.Repo.Publish(sandbox.App("app", "2.0.0"))
		const forProd = "targetCustomizations:\n- clusterSelector: {matchLabels: {env: prod}}\n  "
		git := w.Git()
		commit := git.Push(withChart(withChart(framework.GitFiles{
			"raw/fleet.yaml":                  inNS + forProd + "yaml: {overlays: [prod]}",
			"raw/cm.yaml":                     framework.GitConfigMap("raw", "{{ literal }}"),
			"raw/overlays/prod/cm_patch.yaml": "data: {v: patched}",
			"raw/overlays/prod/more.json":     `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "more"}}`,

			"kustomize/fleet.yaml":              inNS + "kustomize: {dir: base}\n" + forProd + "kustomize: {dir: prod}",
			"kustomize/base/kustomization.yaml": "resources: [cm.yaml]",
			"kustomize/base/cm.yaml":            framework.GitConfigMap("kustomized", "base"),
			"kustomize/prod/kustomization.yaml": "{resources: [../base], namePrefix: prod-}",

			"my_chart/fleet.yaml": inNS + "helm: {values: {a: inline, big: 9007199254740993}, valuesFiles: [all.yaml]}\n" + forProd + "helm: {valuesFiles: [prod.yaml]}",
			"my_chart/all.yaml":   "b: ${ .ClusterName }",
			"my_chart/prod.yaml":  "a: prod",

			"remote/fleet.yaml": inNS + "helm: {repo: $REPO, chart: app, version: 1.0.0, releaseName: remote}\n" + forProd + "helm: {version: ^2}",

			"both/fleet.yaml":              inNS + "helm: {chart: chart, releaseName: both}\n" + forProd + "kustomize: {dir: prod}",
			"both/prod/kustomization.yaml": "commonAnnotations: {kustomized: 'yes'}",

			"skipped/fleet.yaml": inNS + forProd + "doNotDeploy: true",
			"skipped/cm.yaml":    framework.GitConfigMap("skipped", "dev only"),
		}, "my_chart"), "both/chart"))

		w.Secret("login", "ssh-privatekey", git.Server.ClientKey, "known_hosts", git.Server.KnownHosts)
		w.GitRepo("shop", "{clientSecretName: login, repo: '"+git.SSHURL+"'}")
		w.Eventually(w.Synced("shop", commit))

		const local = "shop-my-chart-"
		var chart string
		for _, b := range framework.List[fleet.Bundle](w) {
			if strings.HasPrefix(b.Name, local) {
				chart = b.Name
			}
		}
		w.Now(
			dev.Data("ConfigMap", "raw", "v", "{{ literal }}"), prod.Data("ConfigMap", "raw", "v", "patched"),
			dev.Absent("ConfigMap", "more"), prod.Exists("ConfigMap", "more"), prod.Deployed("shop-raw", 1),
			dev.Exists("ConfigMap", "kustomized"), prod.Exists("ConfigMap", "prod-kustomized"), prod.Absent("ConfigMap", "kustomized"),
			dev.Field("ConfigMap", chart, ".data.values", `{"a":"inline","b":"dev","big":9007199254740993}`),
			prod.Field("ConfigMap", chart, ".data.values", `{"a":"prod","b":"prod","big":9007199254740993}`),
			dev.Field("ConfigMap", "remote", ".data.version", "1.0.0"), prod.Field("ConfigMap", "remote", ".data.version", "2.0.0"),
			dev.Field("ConfigMap", "both", ".metadata.annotations.kustomized", ""), prod.Field("ConfigMap", "both", ".metadata.annotations.kustomized", "yes"),
			dev.Exists("ConfigMap", "skipped"), prod.NoRelease("shop-skipped"),
			w.Field("GitRepo", "shop", ".status.display.readyBundleDeployments", "11/11"),
			w.Field("GitRepo", "shop", ".status.gitJobStatus", "Current"),
			w.Field("Bundle", chart, ".spec.helm.values", ""), w.Field("Secret", chart, ".type", string(fleet.SecretTypeBundleValues)),
		)

		// A commit upgrades what it changes and nothing else, and the Contents go with the GitRepo.
		content := "s-" + framework.Get[fleet.Bundle](w, "shop-raw").Status.ResourcesSHA256Sum[:61]
		w.Now(w.Exists("Content", content))
		commit = git.Push(framework.GitFiles{"raw/cm.yaml": framework.GitConfigMap("raw", "$NS"), "raw/overlays/prod/more.json": "{}"})
		w.Eventually(w.Synced("shop", commit))
		w.Now(dev.Data("ConfigMap", "raw", "v", "$NS"), prod.Absent("ConfigMap", "more"), dev.Deployed(chart, 1), prod.Deployed("remote", 1))

		content = "s-" + framework.Get[fleet.Bundle](w, "shop-raw").Status.ResourcesSHA256Sum[:61]
		w.Delete("GitRepo", "shop")
		w.Eventually(w.Absent("GitRepo", "shop"))
		w.Now(w.Absent("Bundle", chart), w.Absent("Secret", chart), dev.NoRelease(chart), prod.Absent("ConfigMap", "raw"))
		w.Eventually(w.Absent("Content", content))
	})
}

// The first founding scenario, as a fleet.yaml.
func TestGitSecretPerTarget(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		dev, prod := w.Cluster("dev", "env=dev"), w.Cluster("prod", "env=prod")
		w.Secret("dev-config", "driver", "nfs")
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: development}, spec: {selector: {matchLabels: {env: dev}}}}")
		const base = inNS + "helm: {repo: $REPO, chart: app, releaseName: nfs}\ntargetCustomizations:\n- name: development\n  clusterGroup: development\n" +
			"  helm: {values: {existingConfigSecret: dev-config}}\n"
		git := w.Git()
		commit := git.Push(framework.GitFiles{"fleet.yaml": base + "  downstreamResources: [{kind: Secret, name: dev-config}]"})
		w.GitRepo("shop", "{}")
		w.Eventually(w.Synced("shop", commit))
		w.Now(dev.Data("Secret", "dev-config", "driver", "nfs"), dev.Values("nfs", "existingConfigSecret: dev-config"),
			writtenInOrder(dev, "Secret", "dev-config", "ConfigMap", "nfs"), prod.Deployed("nfs", 1), prod.Absent("Secret", "dev-config"))

		w.Label(prod, "env=dev")
		w.Label(dev, "env=prod")
		w.Eventually(prod.Exists("Secret", "dev-config"), dev.Absent("Secret", "dev-config"))

		commit = git.Push(framework.GitFiles{"fleet.yaml": base + "  downstreamResources: [{kind: Secret, name: misspelled}]"})
		w.Eventually(w.Field("GitRepo", "shop", ".status.commit", commit), w.NotReady("GitRepo", "shop", "misspelled"), w.Event("GitRepo", "shop", "misspelled"))
		w.Eventually(w.Synced("shop", git.Push(framework.GitFiles{"fleet.yaml": base})), prod.Absent("Secret", "dev-config"), prod.Deployed("nfs", 0))
	})
}

func TestGitExample(t *testing.T) {
	w := framework.NewWorkspace(t)
	dev, prod := w.Cluster("dev", "env=dev"), w.Cluster("prod", "env=prod")
	git := w.Git()
	framework.NoError(t, os.CopyFS(git.Dir, os.DirFS("../examples/git/repository")))
	inOwnNamespace := framework.GitFiles{}
	for _, dir := range []string{"web", "settings", "quota"} {
		data, err := os.ReadFile(filepath.Join(git.Dir, dir, "fleet.yaml"))
		framework.NoError(t, err)
		inOwnNamespace[dir+"/fleet.yaml"] = strings.Replace(string(data), "defaultNamespace: shop\n", inNS, 1)
	}
	commit := git.Push(inOwnNamespace)
	data, err := os.ReadFile("../examples/git/gitrepo.yaml")
	framework.NoError(t, err)
	w.Apply(strings.NewReplacer("fleet-default", "$NS", "https://git.example.com/team/shop.git", "$GIT").Replace(string(data)))

	w.Eventually(w.Synced("shop", commit))
	w.Now(
		w.Exists("Bundle", "shop-web"), w.Silent("GitRepo", "shop", "ignored"),
		dev.Field("Deployment", "web", ".spec.replicas", "1"), prod.Field("Deployment", "web", ".spec.replicas", "3"),
		dev.Absent("Secret", "payment-key"), prod.Exists("Secret", "payment-key"),
		dev.Field("ConfigMap", "settings", ".data.logLevel", "debug"), prod.Data("ConfigMap", "settings", "currency", "EUR", "logLevel", "warning"),
		dev.Field("LimitRange", "defaults", ".spec.limits[0].default.memory", "128Mi"), prod.Field("LimitRange", "defaults", ".spec.limits[0].default.memory", "1Gi"),
	)
}

func TestBundlesAsRancherWritesThem(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		var resources []fleet.BundleResource
		for name, content := range withChart(framework.GitFiles{}, ".") {
			var packed bytes.Buffer
			zipper := gzip.NewWriter(&packed)
			_, _ = zipper.Write([]byte(content))
			framework.NoError(t, zipper.Close())
			resources = append(resources, fleet.BundleResource{Name: name[2:], Encoding: "base64+gz", Content: base64.StdEncoding.EncodeToString(packed.Bytes())})
		}
		w.Apply(fmt.Sprintf(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: mcc-monitoring}
spec:
  defaultNamespace: $NS
  helm: {releaseName: monitoring, version: 0.1.0, values: {a: 1}, timeoutSeconds: 60, takeOwnership: true, maxHistory: 5}
  targets: [{clusterName: one}]
  resources: %s
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: one-managed-system-agent}
spec:
  defaultNamespace: $NS
  correctDrift: {enabled: true}
  targets: [{clusterName: one, clusterSelector: {matchExpressions: [{key: unmanaged, operator: DoesNotExist}]}}]
  resources:
  - {name: a.yaml, content: '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"plan","creationTimestamp":null},"data":{"v":"1"}}'}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: broken}
spec:
  defaultNamespace: $NS
  targets: [{clusterName: one}]
  resources: [{name: sub/bad.yaml, content: "a: b\n c: d"}]`, framework.ToJSON(resources)))

		w.Eventually(w.Ready("Bundle", "mcc-monitoring"), w.Ready("Bundle", "one-managed-system-agent"),
			w.Condition("Bundle", "broken", "Ready", corev1.ConditionFalse, "sub/bad.yaml: line 2"))
		w.Now(one.Values("monitoring", "a: 1"), one.Data("ConfigMap", "plan", "v", "1"))
		one.Patch("ConfigMap", "plan", "data: {v: drifted}")
		w.Eventually(one.Data("ConfigMap", "plan", "v", "1"))
		w.Delete("Bundle", "one-managed-system-agent")
		w.Eventually(one.Absent("ConfigMap", "plan"))
	})
}
