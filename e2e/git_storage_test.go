package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func storageSecret(at framework.Client, name string, data map[string]string) {
	at.T.Helper()
	at.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, type: %s, stringData: %s}",
		name, fleet.SecretTypeOCIStorage, framework.ToJSON(data)))
}

func contentsIDOf(files []byte) string { return fmt.Sprintf("s-%x", sha256.Sum256(files))[:63] }

func TestBundlesAreStoredInARegistry(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Placement = framework.Pulled
	two, git := w.Cluster("two"), w.Git()
	registry := w.NewRegistry(sandbox.Access{TLS: true, Username: "pusher", Password: "push-hush"})
	secret := func(password string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: " + password + "}\n"
	}
	noise := make([]byte, 1_200_000)
	_, _ = rand.Read(noise)
	git.Commit(framework.GitFiles{"big/video.bin": string(noise)})
	first := git.Push(withChart(withChart(framework.GitFiles{
		"big/fleet.yaml": inNS + "targetCustomizations: [{clusterName: two, yaml: {overlays: [two]}}]",
		"big/cm.yaml":    framework.GitConfigMap("big", "1"), "big/secret.yaml": secret("hush-one"),
		"big/overlays/two/secret.yaml": secret("hush-two"),
		// These two have the same files, and so the same ID.
		"left/fleet.yaml": inNS + "helm: {values: {side: left}}", "right/fleet.yaml": inNS + "helm: {values: {side: right}}",
	}, "left"), "right"))
	w.GitRepo("shop", "ociRegistrySecret: registry")
	w.Eventually(w.NotReady("GitRepo", "shop", "ociRegistrySecret", `"registry" not found`))
	storageSecret(w.Client, "registry", map[string]string{
		"reference": registry.Host + "/bundles", "cacerts": string(registry.CA().PEM),
		"username": "pusher", "password": "push-hush", "agentUsername": "puller", "agentPassword": "pull-hush",
	})

	// The registry takes one login at a time, which shows who uses which.
	deployed := func(commit string) {
		t.Helper()
		registry.SetLogin("pusher", "push-hush")
		w.Eventually(w.Field("GitRepo", "shop", ".status.commit", commit), w.NotReady("GitRepo", "shop", "check the logins"))
		registry.SetLogin("puller", "pull-hush")
		w.Eventually(w.Synced("shop", commit))
	}
	deployed(first)
	big := framework.Get[fleet.Bundle](w, "shop-big")
	id := big.Spec.ContentsID
	manifest, files, err := registry.Bundle(id)
	framework.NoError(t, err)
	if layer := manifest.Layers[0]; len(big.Spec.Resources) > 0 || len(files) < 1_500_000 || contentsIDOf(files) != id ||
		manifest.ArtifactType != "application/fleet.manifest" || layer.MediaType != "application/fleet.file" ||
		layer.Annotations["id"] != id || big.Status.OCIReference != "oci://"+registry.Host+"/bundles/"+id+":latest" {
		t.Errorf("the Bundle %s has %d resources and is at %q, with %d bytes in %s",
			id, len(big.Spec.Resources), big.Status.OCIReference, len(files), framework.ToJSON(manifest))
	}
	// With the dash, the base64 of the noise cannot spell it.
	if strings.Contains(withUnpacked(string(files)), "hush-") {
		t.Error("the registry holds Secret data")
	}
	inbox := w.In(two.ClusterNS)
	w.Now(one.Data("Secret", "login", "password", "hush-one"), two.Data("Secret", "login", "password", "hush-two"),
		haveValues("shop-left", "side: left", one, two), haveValues("shop-right", "side: right", one, two),
		inbox.Field("BundleDeployment", "shop-big", ".spec.ociContents", "true"), inbox.Exists("Secret", id),
		noSecretHolds(inbox, "push-hush"), noSecretHolds(inbox, "hush-one"), w.Absent("Content", id),
		w.LacksCondition("GitRepo", "shop", fleet.ConditionUnsupported))
	saysAll(w, 0, "explain shop-big --cluster two", "Ready")

	deployed(git.Push(framework.GitFiles{
		"big/video.bin": gitserver.Removed, "big/cm.yaml": framework.GitConfigMap("big", "2"),
		"big/secret.yaml": secret("hush-new"),
	}))
	w.Eventually(two.Data("ConfigMap", "big", "v", "2"), inbox.Absent("Secret", id))
	saysAll(w, 0, "rollback shop")
	w.Eventually(rolledBackTo(w, "GitRepo", "shop", 1))
	w.Now(two.Data("ConfigMap", "big", "v", "1"), one.Data("Secret", "login", "password", "hush-one"),
		two.Deployed("shop-left", 1))

	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: hosts}, " +
		"helmOp: {allowedHelmRepoPatterns: ['https://charts.example.com']}}")
	w.Eventually(w.Condition("GitRepo", "shop", fleet.ConditionAccepted, corev1.ConditionFalse, "OCI storage", "allowedHelmRepoPatterns"))
	w.Delete("GitRepo", "shop")
	w.Eventually(w.Absent("GitRepo", "shop"), nothingLeft(w, one), nothingLeft(w, two))
}

func TestFleetsBundleInARegistryIsTakenOver(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, registry := w.Cluster("one"), w.NewRegistry(sandbox.Access{})
		filesWith := func(value string) []byte {
			return fmt.Appendf(nil, `{"resources":[{"name":"cm.yaml","content":%q}]}`+"\n", framework.GitConfigMap("cm", value))
		}
		files := filesWith("genuine")
		id := contentsIDOf(files)
		framework.NoError(t, registry.PublishBundle(id, filesWith("tampered")))

		// Fleet leaves its Secret, with both logins, beside the Bundle and beside each deployment.
		inbox := w.In(one.ClusterNS)
		for _, at := range []framework.Client{w.Client, inbox} {
			storageSecret(at, id, map[string]string{
				"reference": registry.Host + "/bundles", "basicHTTP": "true", "insecure": "false",
				"username": "pusher", "password": "push-hush", "agentUsername": "puller", "agentPassword": "pull-hush",
			})
		}
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: files}, " +
			"spec: {contentsId: " + id + ", defaultNamespace: $NS, targets: [{clusterSelector: {}}]}}")
		w.Eventually(w.NotReady("Bundle", "files", "does not match the ID"))
		w.Now(one.Absent("ConfigMap", "cm"), noSecretHolds(inbox, "push-hush"))
		framework.NoError(t, registry.PublishBundle(id, files))
		w.Eventually(w.Ready("Bundle", "files"), one.Data("ConfigMap", "cm", "v", "genuine"))
	})
}

func TestApplyPushesToTheDefaultRegistry(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.ClusterGroup("default", "{}")
	registry := w.NewRegistry(sandbox.Access{Username: "both", Password: "hush", Bearer: true})
	storageSecret(w.Client, "ocistorage", map[string]string{
		"reference": registry.Host + "/bundles/", "basicHTTP": "true", "username": "both", "password": "hush",
	})
	apply := w.Drover("apply", "-n", w.NS, "shop")
	apply.Dir = t.TempDir()
	framework.NoError(t, w.ExpandFiles(framework.GitFiles{
		"web/fleet.yaml": inNS, "web/cm.yaml": framework.GitConfigMap("web", "1"),
	}).Write(apply.Dir))
	apply.Output()
	w.Eventually(w.Ready("Bundle", "shop-web"), one.Exists("ConfigMap", "web"), w.Field("Bundle", "shop-web", ".spec.resources", ""))
}
