package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	"github.com/drover-io/drover/e2e/signer"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// applySigned applies an object that trusts the keys in the Secret "keys" from the start.
func applySigned(w *framework.Workspace, kind, name, spec string) {
	w.T.Helper()
	apiVersion := "fleet.cattle.io/v1alpha1"
	if kind == "HelmChart" {
		apiVersion = "helm.cattle.io/v1"
	}
	w.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%s: keys}}, spec: %s}",
		apiVersion, kind, name, fleet.AnnotationVerifySecret, spec))
}

// entryWithCommit returns the number of the latest entry of a history that has a commit.
func entryWithCommit(w *framework.Workspace, kind, name, commit string) string {
	w.T.Helper()
	var object struct{ Status fleet.HistoryStatus }
	framework.NoError(w.T, w.Read(kind, name, &object))
	var latest int64
	for _, entry := range object.Status.History {
		if entry.Commit == commit {
			latest = max(latest, entry.Number)
		}
	}
	return fmt.Sprint(latest)
}

func tamperedApp(version string) sandbox.Chart {
	return sandbox.App("app", version).With("templates/more.yaml", framework.GitConfigMap("tampered", "yes"))
}

func TestSignedChartsInARegistry(t *testing.T) {
	w := framework.NewWorkspace(t)
	pushed := w.Cluster("pushed", "wave=1")
	w.Placement = framework.Pulled
	pulled := w.Cluster("pulled")
	key, registry := signer.NewCosign(t), w.NewRegistry(sandbox.Access{})
	publish := func(chart sandbox.Chart) string {
		digest, err := registry.Publish(chart)
		framework.NoError(t, err)
		return digest
	}
	key.Sign(registry.Ref("app"), publish(sandbox.App("app", "1.0.0")), signer.TagFormat)
	w.Secret("plain", "basicHTTP", "true")
	deploy := func(version, override string) {
		applySigned(w, "HelmOp", "web", fmt.Sprintf(`{defaultNamespace: $NS, helmSecretName: plain, helm: {repo: %q, version: %q},
  targets: [{clusterSelector: {matchLabels: {wave: "2"}}, helm: {version: %q}}, {clusterSelector: {matchLabels: {wave: "1"}}}]}`,
			registry.Ref("app"), version, override))
	}
	runs := func(c *framework.Cluster, version string) framework.Check {
		return framework.AllOf(c.Field("ConfigMap", "web", ".data.version", version), c.Absent("ConfigMap", "tampered"))
	}

	deploy("1.0.0", "")
	w.Eventually(w.NotReady("HelmOp", "web", `Secret "keys" not found`))
	w.Secret("keys", "other.pub", signer.NewSSH(t, "ed25519").Public)
	w.Eventually(w.NotReady("HelmOp", "web", "wrongly signed"), pushed.NoRelease("web"))
	w.Secret("keys", "old.pub", key.Public)
	w.Eventually(w.Ready("HelmOp", "web"), runs(pushed, "1.0.0"))

	// The tag moves, and the keys change. An agent that has never fetched the chart still gets what was checked.
	publish(tamperedApp("1.0.0"))
	w.Secret("keys", "new.pub", key.Public)
	w.Eventually(w.Field("Bundle", "web", ".spec.verified.keys[*]", "new.pub"))
	w.Label(pulled, "wave=2")
	w.Eventually(w.Ready("HelmOp", "web"), runs(pulled, "1.0.0"), pushed.Deployed("web", 1))
	if out := w.Drover("explain", "-n", "$NS", "web").Output(); !strings.Contains(out, "(signed, sha256 ") {
		t.Errorf("explain does not show the signature:\n%s", out)
	}

	// A target's own version holds its clusters alone, and the top level's holds all.
	second := publish(sandbox.App("app", "2.0.0"))
	deploy("1.0.0", "2.0.0")
	w.Eventually(w.NotReady("HelmOp", "web", "pulled", "no good signature"), w.Reports("HelmOp", "web", "it is unsigned"))
	deploy(">=2", "")
	w.Eventually(w.NotReady("HelmOp", "web", "2.0.0", "it is unsigned"))
	w.Consistently(pushed.Deployed("web", 1), pulled.Deployed("web", 1))
	key.Sign(registry.Ref("app"), second, signer.BundleFormat)
	w.Secret("keys", "new.pub", key.Public, "newer.pub", key.Public)
	w.Eventually(w.Ready("HelmOp", "web"), runs(pushed, "2.0.0"), runs(pulled, "2.0.0"))
	generation := fmt.Sprint(w.Meta("Bundle", "web").Generation)
	w.Consistently(w.Field("Bundle", "web", ".metadata.generation", generation), pushed.Deployed("web", 2))

	// A rollback takes what was checked then, and not what the tag has become.
	w.Drover("rollback", "-n", "$NS", "web", "--to", "2").Output()
	w.Eventually(rolledBackTo(w, "HelmOp", "web", 2), runs(pushed, "1.0.0"), runs(pulled, "1.0.0"))
	w.Drover("resume", "-n", "$NS", "web").Output()
	w.Eventually(notRolledBack(w, "HelmOp", "web"), w.Ready("HelmOp", "web"), runs(pushed, "2.0.0"), runs(pulled, "2.0.0"))

	// An agent of the first release would fetch the chart by its tag. It leaves the format that the last one reported.
	revision := pulled.Revision("web")
	released, err := sandbox.BuildCommit(t.Context(), sandbox.FirstRelease, os.Stderr)
	framework.NoError(t, err)
	pulled.Agent.Path = released
	pulled.Agent.Launch()
	w.Eventually(w.NotReady("HelmOp", "web", "unsupported"))
	w.Patch(framework.FleetCluster, "pulled", "status: {agent: {format: null}}", "status")
	w.Eventually(w.NotReady("HelmOp", "web", "agent is too old for "+fleet.AnnotationVerifySecret), pulled.Deployed("web", revision))
}

func TestPolicyRequiresSignatures(t *testing.T) {
	w := framework.NewWorkspace(t)
	pushed := w.Cluster("pushed")
	w.Placement = framework.Pulled
	pulled := w.Cluster("pulled")
	pgp, ssh, git := signer.NewOpenPGP(t), signer.NewSSH(t, "ed25519"), w.Git()
	w.Secret("keys", "charts.asc", pgp.Public, "commits.pub", ssh.Public)
	pgp.Publish(w.Repo, sandbox.App("app", "2.0.0"))
	w.Repo.Publish(tamperedApp("3.0.0"))
	_, prov := pgp.Package(sandbox.App("app", "3.0.0"))
	w.Repo.SetFile("/app-3.0.0.tgz.prov", prov)
	inGit := func(value string) framework.GitFiles {
		return w.ExpandFiles(framework.GitFiles{
			"fleet.yaml": "{name: files, defaultNamespace: $NS, helm: {values: {b: 1.0, a: null}}}",
			"map.yaml":   framework.GitConfigMap("files", value),
		})
	}
	everywhere := func(name, path, want string) framework.Check {
		return framework.AllOf(pushed.Field("ConfigMap", name, path, want), pulled.Field("ConfigMap", name, path, want))
	}

	// What runs stays when the Policy comes, and is not deployed again.
	const spec = "helm: {valuesFrom: [{configMapKeyRef: {name: more}}]}"
	for _, c := range w.Clusters {
		c.Namespace("$NS")
		c.ConfigMap("more", "values.yaml", "a: 1")
	}
	w.HelmOp("web", spec)
	w.HelmChart("chart", "")
	w.GitRepo("repo", "")
	unsigned := git.Push(inGit("unsigned"))
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmChart", "chart"), w.Synced("repo", unsigned))
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: signed}, requireSignatures: true}")
	const required = "Policy signed requires signatures"
	w.Eventually(w.Reports("HelmOp", "web", required), w.Reports("HelmChart", "chart", required), w.Reports("GitRepo", "repo", required),
		w.In(pushed.ClusterNS).Field("BundleDeployment", "web", ".spec.paused", "true"))
	w.Consistently(pushed.Deployed("web", 1))
	pushed.ConfigMap("more", "values.yaml", "a: 2")

	const bundle = "{defaultNamespace: $NS, targets: [{clusterSelector: {}}], resources: [{name: a.yaml, content: %q}]}"
	direct := fmt.Sprintf(bundle, framework.GitConfigMap("tampered", "yes"))
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: direct}, spec: " + direct + "}")
	applySigned(w, "Bundle", "annotated", direct)
	applySigned(w, "HelmChart", "inline", "{chartContent: H4sI}")
	for kind, name := range map[string]string{"HelmOp": "web", "HelmChart": "chart", "GitRepo": "repo"} {
		w.Annotate(kind, name, fleet.AnnotationVerifySecret, "keys")
		w.Eventually(w.Reports(kind, name, "it is unsigned"))
	}
	w.Eventually(w.NotReady("Bundle", "direct", required), w.NotReady("Bundle", "annotated", "written directly"),
		w.Reports("HelmChart", "inline", "chartContent is unsigned"))
	w.Patch("HelmOp", "web", "spec: {helm: {version: 3.0.0}}")
	w.Patch("HelmChart", "chart", "spec: {version: 3.0.0}")
	w.Eventually(w.Reports("HelmOp", "web", "wrongly signed"), w.Reports("HelmChart", "chart", "wrongly signed"))
	w.Consistently(pushed.Deployed("web", 1), pulled.Deployed("web", 1), w.Deployed("chart", 1), everywhere("files", ".data.v", "unsigned"))

	w.Patch("HelmOp", "web", "spec: {helm: {version: 2.0.0}}")
	w.Patch("HelmChart", "chart", "spec: {version: 2.0.0}")
	signed := ssh.Commit(git.Repo, inGit("signed"))
	w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmChart", "chart"), w.Synced("repo", signed),
		everywhere("web", ".data.version", "2.0.0"), everywhere("files", ".data.v", "signed"))
	diff := w.Drover("diff", "-n", "$NS", "-f", "-")
	diff.Stdin = w.Kubectl("get", "helmop/web", "gitrepo/repo", "helmchart/chart", "-o", "yaml").Output()
	diff.Output() // It exits with 0 only if nothing would change.

	// A copy of a checked Bundle, with other files, has no GitRepo that would put it right.
	copied := framework.Get[fleet.Bundle](w, "files")
	copied.TypeMeta = metav1.TypeMeta{APIVersion: "fleet.cattle.io/v1alpha1", Kind: "Bundle"}
	copied.ObjectMeta = metav1.ObjectMeta{
		Name: "copied", Labels: map[string]string{fleet.LabelRepo: "applied"},
		Annotations: map[string]string{fleet.AnnotationVerifySecret: "keys"},
	}
	copied.Spec.ValuesHash, copied.Status = "", fleet.BundleStatus{}
	copied.Spec.Resources = []fleet.BundleResource{{Name: "a.yaml", Content: framework.GitConfigMap("tampered", "yes")}}
	w.Apply(framework.ToJSON(copied))
	git.Push(inGit("by a tag"))
	w.Eventually(w.NotReady("Bundle", "copied", "no signature was checked"), w.NotReady("GitRepo", "repo", "it is unsigned"))
	w.Consistently(everywhere("files", ".data.v", "signed"), pushed.Absent("ConfigMap", "tampered"), pulled.Absent("ConfigMap", "tampered"))
	pgp.Tag(git.Repo, "v1")
	w.Patch("GitRepo", "repo", "spec: {revision: v1}")
	w.Eventually(w.Ready("GitRepo", "repo"), everywhere("files", ".data.v", "by a tag"))

	// A rollback returns only to what was checked, be it the GitRepo's or its Bundle's own.
	for kind, name := range map[string]string{"GitRepo": "repo", "Bundle": "files"} {
		w.Drover("rollback", "-n", "$NS", kind+"/"+name, "--to", entryWithCommit(w, kind, name, unsigned)).Output()
		w.Eventually(w.NotReady(kind, name, "whose signature was not checked"))
		w.Consistently(everywhere("files", ".data.v", "by a tag"))
		w.Drover("rollback", "-n", "$NS", kind+"/"+name, "--to", entryWithCommit(w, kind, name, signed)).Output()
		w.Eventually(w.Ready(kind, name), everywhere("files", ".data.v", "signed"))
		w.Drover("resume", "-n", "$NS", kind+"/"+name).Output()
		w.Eventually(notRolledBack(w, kind, name), w.Ready("GitRepo", "repo"), everywhere("files", ".data.v", "by a tag"))
	}
}
