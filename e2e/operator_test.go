package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// person is someone who has one of the chart's roles in a workspace, and no other right.
type person struct {
	w          *framework.Workspace
	kubeconfig string
}

func newPerson(w *framework.Workspace, role string) person {
	w.T.Helper()
	roles := rendered[rbacv1.ClusterRole](w.T, renderChart(w.T, "drover", ""), "ClusterRole")
	i := slices.IndexFunc(roles, func(r rbacv1.ClusterRole) bool { return r.Name == role })
	if i < 0 {
		w.T.Fatalf("the chart has no ClusterRole %s", role)
	}
	roles[i].Name = w.NS + "-" + role
	w.Apply(framework.ToJSON(roles[i]))
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS-%[1]s},
  subjects: [{kind: ServiceAccount, namespace: $NS, name: %[1]s}]}`, role))
	token, err := w.API.AccountToken(w.T.Context(), w.NS, role)
	framework.NoError(w.T, err)
	p := person{w, filepath.Join(w.T.TempDir(), "kubeconfig")}
	framework.NoError(w.T, os.WriteFile(p.kubeconfig, w.API.KubeconfigFor(w.API.URL, token), 0o600))
	// The API server learns of a binding through a watch.
	w.Eventually(p.says("status"))
	return p
}

func (p person) command(line string) *framework.Command {
	return p.w.Drover(append(strings.Fields(line), "--kubeconfig", p.kubeconfig, "-n", p.w.NS)...)
}

// runs runs a command once, and checks its exit code and what it prints. Runs of spaces count as one.
func (p person) runs(code int, line string, texts ...string) framework.CommandResult {
	p.w.T.Helper()
	result := p.command(line).Run()
	framework.NoError(p.w.T, p.check(result, code, line, texts))
	return result
}

// says is runs as a check, for a command that only reads.
func (p person) says(line string, texts ...string) framework.Check {
	return func() error { return p.check(p.command(line).Run(), 0, line, texts) }
}

func (p person) check(result framework.CommandResult, code int, line string, texts []string) error {
	all := result.Stdout + result.Stderr
	said := p.w.Mentions(strings.Join(strings.Fields(all), " "), texts)
	return framework.Expect(result.Code == code && said, "drover %s exited with %d; want %d and %q:\n%s",
		line, result.Code, code, texts, all)
}

func TestPauseSyncAndInventoryWithOnlyTheRoles(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Placement = framework.Pulled
	edge := w.Cluster("edge")
	viewer, editor := newPerson(w, "drover-view"), newPerson(w, "drover-edit")
	git := w.Git()
	files := func(value string) framework.GitFiles {
		return framework.GitFiles{"a/fleet.yaml": "defaultNamespace: $NS", "a/a.yaml": framework.GitConfigMap("a", value)}
	}
	first := git.Push(files("1"))
	w.GitRepo("apps", "{disablePolling: true, paths: [a]}")
	w.Secret("login", "password", "not-for-people")
	w.HelmOp("web", "{helm: {version: 1.x}, downstreamResources: [{kind: Secret, name: login}]}")
	w.Eventually(w.Synced("apps", first), w.Ready("HelmOp", "web"))
	viewer.runs(0, "versions", "RELEASE edge, one", "apps-a "+first[:7], "web 1.0.0")
	viewer.runs(0, "status web", "Ready on 2 clusters: edge, one").MustNotSay(t, "Warning")

	for _, line := range []string{"pause web", "sync web", "drain one --yes"} {
		viewer.runs(1, line, "forbidden", "drover-edit")
	}
	for _, resource := range []string{"secrets", "bundledeployments --all-namespaces", "contents"} {
		args := append(strings.Fields("get "+resource), "--kubeconfig", editor.kubeconfig)
		w.Kubectl(args...).Run().MustSay(t, "Forbidden")
	}
	cannotRedirect(w, editor, "one")
	editor.runs(0, "explain helmop/web --cluster one", "login").MustNotSay(t, "not-for-people")
	diff := editor.command("diff -f -")
	diff.Stdin = w.Expand(`{apiVersion: fleet.cattle.io/v1alpha1, kind: HelmOp, metadata: {name: new},
  spec: {helm: {repo: $REPO, chart: app, version: 1.0.0}, targets: [{clusterName: one}]}}`)
	framework.NoError(t, editor.check(diff.Run(), 1, "diff", []string{"HelmOp $NS/new"}))

	// A paused cluster goes on running what it has, over two commits.
	editor.runs(0, "pause edge", "Cluster $NS/edge: paused")
	editor.runs(1, "pause bundle/apps-a", "drover pause -n $NS gitrepo/apps")
	w.Eventually(w.Event(framework.FleetCluster, "edge", "paused", "(by system:serviceaccount:$NS:drover-edit)"))
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	editor.runs(0, "sync web")
	var latest string
	for _, value := range []string{"2", "3"} {
		latest = git.Push(files(value))
		editor.runs(0, "sync apps")
		w.Eventually(one.Data("ConfigMap", "a", "v", value))
	}
	w.Eventually(viewer.says("versions", "RELEASE edge (paused) one",
		fmt.Sprintf("apps-a %.7s (lags) %.7s", first, latest), "web 1.0.0 (lags) 1.1.0"))
	var report struct {
		Releases []struct {
			Version, Commit string
			Behind          bool
		}
	}
	framework.NoError(t, json.Unmarshal([]byte(viewer.runs(0, "status --cluster edge -o json").Stdout), &report))
	if got, want := fmt.Sprint(report.Releases), "[{ "+first+" true} {1.0.0  true}]"; got != want {
		t.Errorf("edge runs %s, want %s", got, want)
	}
	editor.runs(0, "resume cluster/edge", "ends the pause")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("GitRepo", "apps"), edge.Deployed("web", 2))

	// A failed hook waits for a change. A sync retries it, and leaves the other clusters as they are.
	edge.API.SetWorkloads(w.NS, "migrate", sandbox.Failed)
	w.HelmOp("web", `{helm: {version: 1.0.0, values: {objects: [{apiVersion: batch/v1, kind: Job,
  metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}]}},
  targets: [{clusterName: edge}, {clusterName: one, helm: {version: 1.1.0, values: {objects: []}}}]}`)
	w.Eventually(w.NotReady("HelmOp", "web", "migrate"), one.Deployed("web", 3),
		viewer.says("status --cluster edge", "1.1.0 (lags)", "migrate"))
	edge.API.SetWorkloads(w.NS, "migrate", "")
	editor.runs(0, "sync cluster/edge")
	w.Eventually(edge.Field("ConfigMap", "web", ".data.version", "1.0.0"))
	editor.runs(0, "sync web")
	editor.runs(0, "sync apps")
	editor.runs(0, "status --wait")
	w.Now(edge.Field("ConfigMap", "web", ".data.version", "1.0.0"), one.Deployed("web", 3), one.Deployed("apps-a", 3))
}

func TestSyncStartsARolledBackRolloutAgain(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	editor := newPerson(w, "drover-edit")
	w.HelmChart("addon", "")
	w.HelmOp("web", "")
	w.Annotate("HelmOp", "web", "drover.io/rollback-on-failure", "true")
	editor.runs(0, "status --wait")
	editor.runs(0, "versions", "addon (HelmChart)", "fleet-local/local")
	editor.runs(1, "sync addon", "forbidden", "ask an administrator")

	one.API.SetWorkloads(w.NS, "migrate", sandbox.Failed)
	w.HelmOp("web", `helm: {values: {objects: [{apiVersion: batch/v1, kind: Job,
  metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}]}}`)
	editor.runs(1, "status web --wait --timeout 2m", "is RolledBack")
	w.Eventually(one.Deployed("web", 3))
	one.API.SetWorkloads(w.NS, "migrate", "")
	editor.runs(0, "sync web")
	editor.runs(0, "status web --wait --timeout 2m")
	w.Now(one.Deployed("web", 4), w.LacksCondition("HelmOp", "web", "RolledBack"))
}

// cannotRedirect applies the chart's admission policy to the workspace alone, and tries it on a Cluster.
func cannotRedirect(w *framework.Workspace, editor person, cluster string) {
	w.T.Helper()
	chart := renderChart(w.T, "drover", "")
	policy := rendered[admissionv1.ValidatingAdmissionPolicy](w.T, chart, "ValidatingAdmissionPolicy")[0]
	binding := rendered[admissionv1.ValidatingAdmissionPolicyBinding](w.T, chart, "ValidatingAdmissionPolicyBinding")[0]
	policy.Name, binding.Name, binding.Spec.PolicyName = w.NS, w.NS, w.NS
	binding.Spec.MatchResources = &admissionv1.MatchResources{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.NS}},
	}
	w.Apply(framework.ToJSON(policy) + "\n---\n" + framework.ToJSON(binding))
	patch := []string{
		"patch", "clusters.fleet.cattle.io", cluster, "--dry-run=server", "--type=merge",
		`--patch={"spec":{"kubeConfigSecretNamespace":"fleet-default"}}`,
	}
	w.Eventually(func() error {
		result := w.Kubectl(append(patch, "--kubeconfig", editor.kubeconfig)...).Run()
		return editor.check(result, 1, "patch", []string{"takes the right to create Clusters"})
	})
	w.Kubectl(patch...).Output()
}

func TestIncidentGuideWithOnlyDroverEdit(t *testing.T) {
	w := framework.NewWorkspace(t)
	dev := w.Cluster("dev")
	w.Placement = framework.Pulled
	prod := w.Cluster("prod")
	onCall := newPerson(w, "drover-edit")
	follow := func(heading string, texts ...string) {
		t.Helper()
		commands := strings.Join(framework.ManualCommands(t, "guides/rollouts.md", heading), "")
		printed := framework.FollowManual(w.Client, framework.Binary(t),
			"export KUBECONFIG="+onCall.kubeconfig+"\n", strings.ReplaceAll(commands, "-n shop", "-n "+w.NS))
		framework.NoError(t, onCall.check(framework.CommandResult{Stdout: printed}, 0, heading, texts))
	}
	run := func(version string) framework.Check {
		return framework.AllOf(dev.Field("ConfigMap", "web", ".data.version", version),
			prod.Field("ConfigMap", "web", ".data.version", version))
	}
	w.Repo.Publish(sandbox.App("app", "1.1.0"))
	w.Repo.Publish(sandbox.App("app", "1.1.1"))
	w.HelmOp("web", "")
	w.Eventually(w.Ready("HelmOp", "web"), onCall.says("history web", "Ready"))
	w.HelmOp("web", "helm: {version: 1.1.0, values: {cache: remote}}")
	w.Eventually(w.Ready("HelmOp", "web"), run("1.1.0"))

	follow("Find the change", "dev, prod web 1.1.0", "1.0.0", "cache")
	follow("Freeze")
	follow("Roll back", "dev, prod web 1.0.0")
	w.Now(run("1.0.0"), w.Field("HelmOp", "web", ".spec.helm.version", "1.1.0"))
	follow("Fix")
	w.Eventually(onCall.says("versions", "1.0.0 (lags)"), onCall.says("status web", "incident 42"))
	w.Now(run("1.0.0"))
	follow("Unfreeze", "(by system:serviceaccount:$NS:drover-edit)")
	w.Now(run("1.1.1"))
}

func TestDrainUninstallsDependantsFirst(t *testing.T) {
	w := framework.NewWorkspace(t)
	old := w.Cluster("old")
	editor := newPerson(w, "drover-edit")
	w.Secret("login", "password", "secret")
	w.HelmOp("db", "downstreamResources: [{kind: Secret, name: login}]")
	w.HelmOp("web", "dependsOn: [{name: db}]")
	w.Annotate("HelmOp", "web", "drover.io/max-removals", "0")
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "db"))

	editor.runs(1, "drain old", "Bundle $NS/web, running 1.0.0 Bundle $NS/db", "nothing was drained")
	w.Now(w.Field(framework.FleetCluster, "old", `.metadata.annotations.drover\.io/drain`, ""))

	old.Patch("ConfigMap", "web", "metadata: {finalizers: [example.com/hold]}")
	asked := editor.command("drain old")
	asked.Stdin = "y\n"
	asked.Output()
	w.Eventually(w.Condition("HelmOp", "db", "Removing", "True", "web"),
		w.Condition(framework.FleetCluster, "old", "Drained", "False", "$NS/db, $NS/web"))
	w.Now(old.Deployed("db", 1))
	old.Patch("ConfigMap", "web", "metadata: {finalizers: null}")
	editor.runs(0, "drain old --yes --wait", "Cluster $NS/old: drained.")
	w.Now(old.NoRelease("web"), old.NoRelease("db"), old.Absent("Secret", "login"))

	w.HelmOp("late", "")
	w.Eventually(w.Condition("HelmOp", "late", "TargetsMatched", "False"))
	editor.runs(0, "explain helmop/late --cluster old", "drained")
	editor.runs(0, "resume old", "ends the drain")
	w.Eventually(old.Deployed("late", 1), old.Deployed("web", 1), w.LacksCondition(framework.FleetCluster, "old", "Drained"))
	w.Eventually(editor.says("status --cluster old", "3 releases"), old.Deployed("db", 1))

	// A Bundle with an error writes nothing. Its release goes all the same.
	w.Annotate("HelmOp", "db", "drover.io/rollback-on-failure", "perhaps")
	w.Eventually(w.Condition("Bundle", "db", "Processed", "False"))
	editor.runs(0, "drain old --yes --wait --timeout 2m", "Cluster $NS/old: drained.")
	w.Now(old.NoRelease("db"))
}
