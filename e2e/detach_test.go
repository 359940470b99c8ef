package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const chartFinalizer = `["wrangler.cattle.io/on-helm-chart-remove"]`

// TestWaysOut detaches an installation, starts it again, and then loses it and restores it from a backup.
func TestWaysOut(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--controller-name=drover").Workspace(t)
	one, apps := w.Cluster("one"), w.In("$NS-apps")
	repository := gitserver.New(t).Repo("apps")
	commit := repository.Commit(gitserver.Files{
		"fleet.yaml":    "helm: {releaseName: settings, values: {colour: blue}}",
		"settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}",
	})
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: apps}, spec: {repo: '" + repository.URL + "', targetNamespace: $NS, targets: [{clusterName: one}]}}")
	deliverLogin(w, "helm: {values: {colour: red}}", one)
	w.Secret("other", "password", "other")
	w.HelmOp("gone", copying("other"))
	w.HelmOp("ownerless", "")
	for _, name := range []string{"addon", "dropped"} {
		w.HelmChart(name, "{targetNamespace: $NS-apps, createNamespace: true, valuesContent: 'colour: green'}")
	}
	w.Apply(`{apiVersion: helm.cattle.io/v1, kind: HelmChart, spec: {chart: app},
  metadata: {name: theirs, finalizers: ` + chartFinalizer + `, annotations: {helmcharts.cattle.io/managed-by: helm-controller}}}`)
	w.Patch("HelmOp", "web", "metadata: {finalizers: [drover.io/cleanup, example.com/keep]}")
	served := []framework.Check{w.Ready("HelmOp", "web"), w.Field("HelmOp", "web", ".status.readyClusters", "1"), w.Ready("HelmChart", "addon"),
		w.Ready("GitRepo", "apps"), w.Field("GitRepo", "apps", ".status.commit", commit), w.Field("GitRepo", "apps", ".status.readyClusters", "1")}
	w.Eventually(append(served, w.Ready("HelmOp", "gone"), w.Ready("HelmOp", "ownerless"), w.Ready("HelmChart", "dropped"))...)
	running := []framework.Check{
		one.Deployed("web", 1), one.Deployed("gone", 1), one.Deployed("ownerless", 1), one.Deployed("settings", 1), apps.Deployed("addon", 1), apps.Deployed("dropped", 1),
		one.SameUID("Secret", "login", one.UID("Secret", "login")), one.SameUID("Secret", "other", one.UID("Secret", "other")), deletedNothing(one.Proxy),
	}

	for _, name := range []string{"login", "other"} {
		w.Apply("{apiVersion: drover.io/v1alpha1, kind: Rotation, metadata: {name: " + name + "}, spec: {source: {kind: Secret, name: " + name + "}, " +
			"waves: [{name: all, clusterSelector: {}, approval: true}]}}")
		w.Eventually(w.Ready("Rotation", name))
	}
	w.Secret("other", "password", "unapproved")
	w.Eventually(w.Field("Rotation", "other", ".status.phase", "AwaitingApproval"))

	// This server holds no Lease.
	if result := w.Drover("detach").Run(); result.Code == 0 || !strings.Contains(result.Stderr, "still") {
		t.Fatalf("detach did not refuse: %+v", result)
	}
	w.Eventually(w.Finalizers("Cluster.fleet.cattle.io", "fleet-local/local", `["drover.io/cleanup"]`), w.Finalizers("HelmChart", "addon", chartFinalizer))
	w.StopServer()
	w.Delete("HelmOp", "ownerless")
	detachAndCheck(w, one)
	detachRotations(w)

	// Nothing waits for Drover any more, and a Drover that returns does not make up for it.
	deleted := map[string]string{"HelmOp": "gone", "Bundle": "gone", "BundleDeployment": one.ClusterNS + "/gone", "HelmChart": "dropped"}
	for kind, name := range deleted {
		w.Delete(kind, name)
		w.Now(w.Absent(kind, name))
	}
	w.StartServer()
	w.Eventually(append(served, w.Condition("Cluster.fleet.cattle.io", "one", "Leftovers", corev1.ConditionTrue, "gone"), w.Finalizers("HelmChart", "addon", chartFinalizer))...)
	w.Eventually(w.Ready("Rotation", "login"), func() error { return framework.Expect(keptByRotations(w) > 0, "the Rotation keeps nothing") })
	w.Consistently(running...)
	w.Delete("Rotation", "login")
	w.Eventually(func() error { return framework.Expect(keptByRotations(w) == 0, "the Rotation's Secrets are left") })

	w.Patch("HelmOp", "web", "metadata: {finalizers: [drover.io/cleanup]}")
	loseAndRestore(w, one)
	w.Eventually(served...)
	w.Consistently(running...)

	// It is all Drover's again.
	w.Secret("login", "password", "second")
	w.Eventually(one.Data("Secret", "login", "password", "second"))
	w.Delete("HelmOp", "web")
	w.Delete("HelmChart", "addon")
	w.Eventually(one.NoRelease("web"), one.Absent("Secret", "login"), apps.NoRelease("addon"), w.Absent("HelmOp", "web"))
}

func keptByRotations(w *framework.Workspace) (count int) {
	for _, secret := range framework.List[corev1.Secret](w) {
		if secret.Labels["drover.io/set"] == "rotation" {
			count++
		}
	}
	return count
}

// detachRotations checks that a detached, unfinished Rotation keeps its Secrets for as long as it exists, and no other does.
func detachRotations(w *framework.Workspace) {
	w.T.Helper()
	w.Drover("detach").Run().MustSay(w.T, "/login: Fleet does not serve it", "/other at once. That content is not Complete")
	w.Now(func() error { return framework.Expect(keptByRotations(w) > 0, "the way back is deleted") })
	w.Delete("Rotation", "other")
	result := w.Drover("detach").Run()
	result.MustSay(w.T, "delete what Rotation other kept")
	result.MustNotSay(w.T, "delete what Rotation login kept")
	w.Now(func() error { return framework.Expect(keptByRotations(w) == 0, "a Rotation's Secrets are left") })
}

func detachAndCheck(w *framework.Workspace, one *framework.Cluster) {
	w.T.Helper()
	says := func(output string, texts ...string) {
		w.T.Helper()
		if !w.Mentions(output, texts) {
			w.T.Errorf("want %q in:\n%s", texts, output)
		}
	}
	proxy := w.NewProxy(w.API, "")
	kubeconfig, err := framework.Sandbox(w.T).WriteFile("detach.kubeconfig", proxy.Kubeconfig())
	framework.NoError(w.T, err)
	says(w.Drover("detach", "--dry-run", "--kubeconfig", kubeconfig).Output(), "HelmOp $NS/web: clear the finalizer", "Would detach")
	w.Now(func() error {
		return framework.Expect(len(proxy.Writes("")) == 0, "a dry run wrote: %v", proxy.Writes(""))
	})

	// A run that fails halfway can be repeated.
	proxy.Inject(sandbox.Fault{Method: "PATCH", Path: "/bundledeployments/web", Status: 500})
	says(w.Drover("detach", "--force", "--controllers=fleet", "--kubeconfig", kubeconfig).Run().Stderr, "BundleDeployment "+one.ClusterNS+"/web", "detaching again")
	w.Now(w.Finalizers("HelmChart", "addon", chartFinalizer))
	says(w.Drover("detach").Output(), "HelmChart $NS/addon: ", "Every release keeps running")
	says(w.Drover("detach").Output(), "Nothing to detach")

	w.Now(w.Absent("HelmOp", "ownerless"), w.Finalizers("HelmOp", "web", `["example.com/keep"]`), w.Finalizers("GitRepo", "apps", ""), w.Finalizers("Bundle", "web", ""),
		w.Finalizers("Cluster.fleet.cattle.io", "one", ""), w.Finalizers("BundleDeployment", one.ClusterNS+"/web", ""),
		w.Finalizers("HelmChart", "addon", ""), w.Finalizers("HelmChart", "theirs", chartFinalizer),
		w.Field("HelmChart", "addon", `.metadata.annotations.helmcharts\.cattle\.io/managed-by`, ""), w.Field("GitRepo", "apps", ".status.commit", ""))

	// Fleet reads a deployment's values from the Secret of its name, once the hash of both keys matches.
	data := framework.Get[corev1.Secret](w, one.ClusterNS+"/web").Data
	hash := fmt.Sprintf("%x", sha256.Sum256(slices.Concat(data["values"], data["stagedValues"])))
	w.Now(framework.Matches(w, one.ClusterNS+"/web", func(bd *fleet.BundleDeployment) error {
		return framework.Expect(bd.Spec.ValuesHash == hash, "the hash is %s, want %s", bd.Spec.ValuesHash, hash)
	}))
	for key, value := range data {
		var values struct{ Colour string }
		framework.NoError(w.T, yaml.Unmarshal(value, &values))
		w.Now(func() error { return framework.Expect(values.Colour == "red", "%s holds %q", key, value) })
	}
}

// loseAndRestore runs the manual's own commands, around the loss of every object.
func loseAndRestore(w *framework.Workspace, one *framework.Cluster) {
	w.T.Helper()
	kubectl, err := sandbox.Kubectl.Find(w.T.Context(), os.Stderr)
	framework.NoError(w.T, err)
	dir := w.T.TempDir()
	follow := func(heading string) framework.CommandResult {
		script := framework.ManualCommands(w.T, "guides/production.md", heading)[0]
		shell := w.Command("bash", []string{"-e", "-c", strings.ReplaceAll(script, "fleet-default", w.NS)})
		shell.Dir, shell.Env = dir, append(shell.Env, "PATH="+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
		return shell.Run()
	}
	if result := follow("Back up"); result.Code != 0 {
		w.T.Fatalf("the backup failed: %+v", result)
	}

	w.KillServer()
	w.Drover("detach", "--force").Output()
	w.Patch("HelmChart", "theirs", "metadata: {finalizers: null}")
	for _, namespace := range []string{w.NS, one.ClusterNS} {
		w.Delete("Namespace", namespace)
	}
	for _, content := range framework.List[fleet.Content](w.In("")) {
		w.Delete("Content", content.Name)
	}
	w.Eventually(w.Absent("Namespace", w.NS), w.Absent("Namespace", one.ClusterNS))

	for line := range strings.Lines(follow("Restore").Stderr) {
		if !strings.Contains(line, "AlreadyExists") && !strings.HasPrefix(line, "Warning") {
			w.T.Errorf("the restore failed: %s", line)
		}
	}
	w.StartServer()
}
