package e2e

import (
	"crypto/rand"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestGitTroubleRemovesNothing(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	good := git.Push(framework.GitFiles{
		"a/fleet.yaml": inNS + "name: named", "a/cm.yaml": framework.GitConfigMap("a", "1"),
		"b/fleet.yaml": inNS, "b/cm.yaml": framework.GitConfigMap("b", "1"),
		"c/fleet.yaml": inNS + "helm:\n  relaseName: c", "c/cm.yaml": framework.GitConfigMap("c", "1"),
	})
	w.GitRepo("shop", "{}")
	w.Eventually(w.Synced("shop", good), w.Condition("GitRepo", "shop", "Warnings", corev1.ConditionTrue, "c/fleet.yaml:3", `did you mean "releaseName"`),
		w.Event("GitRepo", "shop", "relaseName"))
	intact := []framework.Check{w.Untouched("Bundle", "named"), one.Untouched("ConfigMap", "a"), one.Untouched("ConfigMap", "c"), w.Field("GitRepo", "shop", ".status.commit", good)}
	stalled := func(texts ...string) {
		t.Helper()
		w.Eventually(w.Condition("GitRepo", "shop", "Stalled", corev1.ConditionTrue, texts...), w.NotReady("GitRepo", "shop", texts...), w.Event("GitRepo", "shop", texts...))
		w.Now(intact...)
	}

	// The sound directory goes ahead. The broken one and the deleted one stay.
	git.Push(framework.GitFiles{"a/fleet.yaml": "name: named\n  oops: 1", "b/cm.yaml": framework.GitConfigMap("b", "2"), "c": gitserver.Removed})
	stalled("a/fleet.yaml: line 2")
	w.Eventually(one.Data("ConfigMap", "b", "v", "2"), w.Field("GitRepo", "shop", ".status.display.state", "GitUpdating"))
	w.Consistently(intact...)

	git.Push(framework.GitFiles{"a/fleet.yaml": inNS + "name: named", "a/cm.yaml": "kind: [ConfigMap"})
	stalled("a/cm.yaml: line 1")
	git.Push(framework.GitFiles{"a/cm.yaml": framework.GitConfigMap("a", "1"), "a/host.yaml": gitserver.Link("../../../x.yaml")})
	stalled("a/host.yaml", "symbolic link")
	noise := make([]byte, 1_200_000)
	_, _ = rand.Read(noise)
	git.Commit(framework.GitFiles{"a/host.yaml": gitserver.Removed, "a/video.bin": string(noise)})
	stalled("too large: 1.6 MB", "video.bin")
	git.Push(framework.GitFiles{"a": gitserver.Removed, "b": gitserver.Removed, "README": "nothing"})
	stalled("no resource found")

	git.Server.Intercept(func(rw http.ResponseWriter, _ *http.Request) bool {
		rw.WriteHeader(http.StatusBadGateway)
		return true
	})
	w.Eventually(w.Condition("GitRepo", "shop", "GitPolling", corev1.ConditionFalse, "502"))
	// A pause must not have to wait for Git.
	w.GitRepo("shop", "paused: true")
	w.Eventually(w.Field("Bundle", "named", ".spec.paused", "true"), w.NotReady("GitRepo", "shop", "502"))
	w.GitRepo("shop", "{}")

	mended := git.Push(framework.GitFiles{"a/fleet.yaml": inNS + "name: named", "a/cm.yaml": framework.GitConfigMap("a", "1")})
	git.Server.Intercept(nil)
	w.Eventually(w.Synced("shop", mended), w.Absent("Bundle", "shop-c"), one.Absent("ConfigMap", "b"), one.Absent("ConfigMap", "c"))
	if got := one.LastRevision("named").Chart.Metadata.Annotations[fleet.LabelCommit]; got != good {
		t.Errorf("the release names the commit %q, want %s", got, good)
	}
	w.Now(one.Deployed("named", 1), w.Silent("GitRepo", "shop", "502"), w.Silent("GitRepo", "shop", "relaseName"))
}

func TestGitMovedFoldersKeepTheirObjects(t *testing.T) {
	framework.InEachPlacement(t, func(t *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		w.Secret("login", "password", "p")
		const withCopy = inNS + "downstreamResources: [{kind: Secret, name: login}]"
		w.GitRepo("shop", "{}")
		w.Eventually(w.Synced("shop", git.Push(withChart(framework.GitFiles{
			"old/fleet.yaml": withCopy, "old/moves.yaml": framework.GitConfigMap("moves", "1"), "old/goes.yaml": framework.GitConfigMap("goes", "1"),
			"old/joins.yaml": framework.GitConfigMap("joins", "1"), "other/fleet.yaml": inNS, "other/cm.yaml": framework.GitConfigMap("other", "1"),
			"chart/fleet.yaml": inNS + "helm: {releaseName: fixed, values: {a: 1}}",
		}, "chart"))))
		kept := []framework.Check{one.SameUID("Secret", "login", one.UID("Secret", "login"))}
		for _, name := range []string{"moves", "joins", "fixed"} {
			kept = append(kept, one.SameUID("ConfigMap", name, one.UID("ConfigMap", name)))
		}

		// While the new folder cannot be deployed, the old one stays, and status says why.
		git.Push(withChart(framework.GitFiles{
			"old": gitserver.Removed, "chart": gitserver.Removed, "other/joins.yaml": framework.GitConfigMap("joins", "2"),
			"new/fleet.yaml": withCopy + "\ndependsOn: [{name: absent}]", "new/moves.yaml": framework.GitConfigMap("moves", "2"),
			"apps/chart/fleet.yaml": inNS + "helm: {releaseName: fixed, values: {a: 2}}",
		}, "apps/chart"))
		w.Eventually(w.NotReady("GitRepo", "shop", "Bundle shop-old is no longer in the repository", "once shop-new, which"), one.Values("fixed", "a: 2"))
		w.Consistently(append(kept, one.Exists("ConfigMap", "goes"))...)

		w.Eventually(w.Synced("shop", git.Push(framework.GitFiles{"new/fleet.yaml": withCopy})),
			w.Absent("Bundle", "shop-old"), w.Absent("Bundle", "shop-chart"), w.Absent("Secret", "shop-chart"), one.NoRelease("shop-old"))
		w.Consistently(append(kept, one.Absent("ConfigMap", "goes"), one.Deployed("fixed", 0),
			one.Data("ConfigMap", "moves", "v", "2"), one.Data("ConfigMap", "joins", "v", "2"))...)

		// A move in two commits: first the copy, which clashes, then the removal.
		git.Push(framework.GitFiles{"newer/fleet.yaml": withCopy, "newer/moves.yaml": framework.GitConfigMap("moves", "3")})
		w.Eventually(w.NotReady("GitRepo", "shop", "shop-newer", "moves"))
		w.Eventually(w.Synced("shop", git.Push(framework.GitFiles{"new": gitserver.Removed})), w.Absent("Bundle", "shop-new"))
		w.Now(append(kept, one.Data("ConfigMap", "moves", "v", "3"))...)

		// A move between two Bundles that stay. The giver waits for the taker, even if that depends on it.
		git.Push(framework.GitFiles{
			"other/joins.yaml": gitserver.Removed, "other/cm.yaml": framework.GitConfigMap("other", "2"),
			"newer/joins.yaml": framework.GitConfigMap("joins", "3"), "newer/fleet.yaml": withCopy + "\ndependsOn: [{name: absent}]",
		})
		w.Eventually(w.NotReady("GitRepo", "shop", "Bundle shop-other is upgraded once shop-newer"))
		w.Eventually(w.Synced("shop", git.Push(framework.GitFiles{"newer/fleet.yaml": withCopy + "\ndependsOn: [{name: shop-other}]"})), one.Data("ConfigMap", "other", "v", "2"))
		w.Now(append(kept, one.Data("ConfigMap", "joins", "v", "3"))...)
	})
}

func TestGitBundlesAreAnApplySet(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	// As Fleet leaves them: one that is still in Git and one that is not. The third is someone else's.
	for name, repo := range map[string]string{"shop-app": "shop", "shop-gone": "shop", "shop-taken": "other"} {
		w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: ` + name + `, labels: {fleet.cattle.io/repo-name: ` + repo + `}, finalizers: [fleet.cattle.io/bundle-finalizer]}
spec: {resources: [{name: a.txt, content: a}]}`)
	}
	w.Apply("{apiVersion: v1, kind: Secret, metadata: {name: shop-gone}, type: " + string(fleet.SecretTypeBundleValues) + "}")
	w.Patch("Bundle", "shop-gone", "spec: {valuesHash: abc}")
	adopted := w.SameUID("Bundle", "shop-app", w.UID("Bundle", "shop-app"))
	git.Push(withChart(framework.GitFiles{
		"app/fleet.yaml":   inNS + "helm: {values: {a: 1}}\ntargets: [{name: twin, clusterName: none, helm: {values: {b: 1}}}, {name: twin, clusterName: one, helm: {values: {b: 2}}}]",
		"taken/fleet.yaml": inNS + "helm: {values: {a: 1}}", "taken/cm.yaml": framework.GitConfigMap("taken", "1"),
	}, "app"))
	w.GitRepo("shop", "{}")
	w.Eventually(w.NotReady("GitRepo", "shop", "taken/fleet.yaml", "shop-taken exists"), one.Values("shop-app", "{a: 1, b: 2}"))
	w.Now(adopted, w.Exists("Bundle", "shop-gone"), w.Absent("Secret", "shop-taken"), w.Field("Bundle", "shop-taken", ".spec.resources[0].name", "a.txt"))

	commit := git.Push(framework.GitFiles{"taken": gitserver.Removed})
	w.Eventually(w.Synced("shop", commit), w.Absent("Bundle", "shop-gone"), w.Absent("Secret", "shop-gone"))
	salt := framework.Get[corev1.Secret](w, "shop-app").Data[fleet.KeySalt]

	// Edits and deletions are put right, and the GitRepo's labels and removal limits are passed on.
	w.Patch("Bundle", "shop-app", "spec: {paused: true}")
	w.Eventually(w.Field("Bundle", "shop-app", ".spec.paused", ""))
	w.Patch("GitRepo", "shop", "metadata: {labels: {team: a}, annotations: {drover.io/max-removals: '5', private: x}}")
	w.Eventually(w.Field("Bundle", "shop-app", ".metadata.labels.team", "a"), w.Field("Bundle", "shop-app", `.metadata.annotations.drover\.io/max-removals`, "5"))
	w.Patch("GitRepo", "shop", "metadata: {annotations: {drover.io/max-removals: null}}")
	w.Eventually(w.Field("Bundle", "shop-app", `.metadata.annotations.drover\.io/max-removals`, ""), w.Synced("shop", commit))
	w.Now(one.Deployed("shop-app", 1), w.Field("Bundle", "shop-app", ".metadata.annotations.private", ""),
		framework.Matches(w, "shop-app", func(s *corev1.Secret) error {
			return framework.Expect(len(salt) > 0 && string(s.Data[fleet.KeySalt]) == string(salt), "the salt has changed")
		}))
	w.Delete("Secret", "shop-app")
	w.Eventually(w.Exists("Secret", "shop-app"), w.Synced("shop", commit))
	w.Patch("Bundle", "shop-app", "metadata: {finalizers: [drover.io/cleanup, example.com/hold]}")
	w.Delete("Bundle", "shop-app")
	w.Eventually(w.Condition("GitRepo", "shop", "Reconciling", corev1.ConditionTrue, "is being deleted"), w.Condition("GitRepo", "shop", "Stalled", corev1.ConditionFalse),
		w.Field("Bundle", "shop-app", ".metadata.finalizers[0]", "example.com/hold"))
	w.Patch("Bundle", "shop-app", "metadata: {finalizers: null}")
	w.Eventually(func() error { return framework.Expect(adopted() != nil, "the Bundle is still the old one") }, w.Ready("Bundle", "shop-app"), w.Synced("shop", commit))

	revision := one.Revision("shop-app")
	w.GitRepo("shop", "forceSyncGeneration: 1")
	w.Eventually(one.Deployed("shop-app", revision+1), w.Field("GitRepo", "shop", ".status.updateGeneration", "1"))

	// It counts even though it is never rolled out.
	w.GitRepo("shop", "{forceSyncGeneration: 1, keepResources: true, paused: true}")
	w.Delete("GitRepo", "shop")
	w.Eventually(w.Absent("GitRepo", "shop"))
	w.Now(one.Exists("ConfigMap", "shop-app"), w.Exists("Bundle", "shop-taken"))
}

func TestGitAtRestAndAcrossARestart(t *testing.T) {
	w := framework.SerialWorkspace(t)
	one, git := w.Cluster("one"), w.Git()
	commit := git.Push(framework.GitFiles{
		"latest/fleet.yaml": inNS + "helm: {repo: $REPO, chart: app, version: '*', values: {a: 1}}\nnonsense: 1",
		"b/fleet.yaml":      inNS, "b/cm.yaml": framework.GitConfigMap("b", "1"), "c/fleet.yaml": inNS, "c/cm.yaml": framework.GitConfigMap("c", "1"),
	})
	w.GitRepo("polled", "paths: [latest]")
	w.GitRepo("twin", "paths: [b]")
	w.GitRepo("manual", "{paths: [c], disablePolling: true}")
	w.GitRepo("failing", "branch: absent")
	w.Eventually(w.Synced("polled", commit), w.Synced("twin", commit), w.Synced("manual", commit), w.NotReady("GitRepo", "failing", "absent"))
	w.Barrier()
	still := []framework.Check{
		w.Untouched("GitRepo", "polled"), w.Untouched("GitRepo", "failing"), w.Untouched("GitRepo", "manual"),
		w.Untouched("Bundle", "polled-latest"), w.Untouched("Secret", "polled-latest"), one.Deployed("polled-latest", 1),
		func() error {
			n := len(git.Server.Downloads())
			return framework.Expect(n == 1, "%d downloads of one commit", n)
		},
	}
	w.Repo.Publish(sandbox.App("app", "2.0.0"))
	w.Eventually(git.Polled(4))
	w.Now(still...)
	w.RestartServer()
	w.Eventually(git.Polled(4))
	w.Consistently(still...)

	var next string
	w.WhileDown(func() {
		next = git.Push(framework.GitFiles{"c/cm.yaml": framework.GitConfigMap("c", "2")})
		w.Delete("GitRepo", "twin")
		w.Delete("Bundle", "manual-c")
	})
	w.Eventually(w.Synced("polled", next), one.Field("ConfigMap", "polled-latest", ".data.version", "2.0.0"),
		w.Absent("GitRepo", "twin"), one.Absent("ConfigMap", "b"), w.Synced("manual", commit), w.Ready("Bundle", "manual-c"), one.Data("ConfigMap", "c", "v", "1"))
}

func TestSkippedGitReposKeepTheirBundles(t *testing.T) {
	t.Parallel()
	server := framework.NewInstallation(t, framework.NewCluster(t))
	w := server.Workspace(t)
	one, git := w.Cluster("one"), w.Git()
	commit := git.Push(framework.GitFiles{"a/fleet.yaml": inNS, "a/cm.yaml": framework.GitConfigMap("a", "1")})
	w.GitRepo("shop", "{}")
	w.Eventually(w.Synced("shop", commit))

	served := server.Args
	w.WhileDown(func() {
		server.Args = slices.Concat(served, []string{"--skip-gitrepos"})
		w.Delete("GitRepo", "shop")
	})
	w.Consistently(w.Exists("GitRepo", "shop"), w.Ready("Bundle", "shop-a"), one.Data("ConfigMap", "a", "v", "1"))

	w.WhileDown(func() { server.Args = served })
	w.Eventually(w.Absent("GitRepo", "shop"), w.Absent("Bundle", "shop-a"), one.Absent("ConfigMap", "a"))
}
