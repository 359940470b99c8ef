package e2e

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// TestEtcdSnapshots holds the cases that restore a management cluster's etcd, so that they share one.
func TestEtcdSnapshots(t *testing.T) {
	t.Parallel()
	original := framework.NewInstallation(t, framework.NewCluster(t))
	t.Run("the server is down", func(t *testing.T) { goBackToASnapshot(t, original, true) })
	t.Run("the server runs", func(t *testing.T) { goBackToASnapshot(t, original, false) })
	t.Run("a trial restore", func(t *testing.T) { restoreBesideTheOriginal(t, original) })
}

func goBackToASnapshot(t *testing.T, in *framework.Installation, stopServer bool) {
	var afterSnapshot, afterRestore []func()
	for _, p := range framework.Placements {
		w := in.Workspace(t)
		w.Placement = p
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		abandon, swept := plantOrphan(w, one)
		w.Eventually(w.Field(framework.FleetCluster, "one", ".status.desiredReadyHelmOps", "2"))
		var stay []framework.Check
		afterSnapshot = append(afterSnapshot, func() {
			w.Secret("newer", "key", "first")
			w.HelmOp("later", copying("newer"))
			w.Eventually(w.Ready("HelmOp", "later"), w.Field(framework.FleetCluster, "one", ".status.readyHelmOps", "3"))
			stay = []framework.Check{one.Deployed("later", 1), one.Untouched("ConfigMap", "later"), one.Untouched("Secret", "newer"), one.Deployed("web", 1)}
		})
		afterRestore = append(afterRestore, func() {
			w.Within(2**framework.WaitLimit, w.Condition(framework.FleetCluster, "one", "Leftovers", corev1.ConditionTrue, "release $NS/later", "$NS/newer"))
			w.Now(append(stay, w.Absent("Bundle", "later"))...)

			// What the restored state has known is still swept.
			abandon()
			w.Within(2**framework.WaitLimit, swept...)
			w.Now(stay...)

			// Declared again, the rest is Drover's again.
			w.Secret("newer", "key", "second")
			w.HelmOp("later", copying("newer"))
			w.Eventually(w.Ready("HelmOp", "later"), one.Data("Secret", "newer", "key", "second"))
			w.Delete("HelmOp", "later")
			w.Eventually(one.NoRelease("later"), one.Absent("Secret", "newer"))
		})
	}
	snapshot, err := in.Management.Snapshot(t.Context())
	framework.NoError(t, err)
	for _, step := range afterSnapshot {
		step()
	}
	if stopServer {
		in.Halt()
	}
	framework.NoError(t, in.Management.RestoreSnapshot(t.Context(), snapshot))
	if stopServer {
		framework.NoError(t, in.Resume())
	}
	for _, step := range afterRestore {
		step()
	}
}

// restoreBesideTheOriginal starts a second management cluster with the first one's UIDs, and with a namesake that has new ones.
func restoreBesideTheOriginal(t *testing.T, original *framework.Installation) {
	cloned, named := original.Workspace(t), original.Workspace(t)
	one, two := cloned.Cluster("one"), named.ClusterOn(framework.SharedCluster(t, 1), "one")
	const spec = "helm: {takeOwnership: true}"
	deliverLogin(cloned, spec, one)
	deliverLogin(named, spec, two)
	cloned.HelmOp("doomed", "")
	cloned.Eventually(cloned.Ready("HelmOp", "doomed"))
	stay := []framework.Check{one.Deployed("doomed", 1)}
	for _, s := range []*framework.Cluster{one, two} {
		stay = append(stay, s.Deployed("web", 1), s.Untouched("Secret", "login"), s.Untouched("Secret", "sh.helm.release.v1.web.v1"))
	}

	snapshot, err := original.Management.Snapshot(t.Context())
	framework.NoError(t, err)
	management := framework.NewCluster(t)
	framework.NoError(t, management.RestoreSnapshot(t.Context(), snapshot))
	forceAway(named.On(management), framework.FleetCluster, "one")
	trial := framework.NewInstallation(t, management)
	clone, namesake := trial.WorkspaceNamed(t, cloned.NS), trial.WorkspaceNamed(t, named.NS)
	namesake.ClusterOn(two.API, "one")
	for _, w := range []*framework.Workspace{clone, namesake} {
		w.Secret("login", "password", "trial")
	}
	clone.Delete("HelmOp", "doomed")
	clone.Eventually(clone.Condition(framework.FleetCluster, "one", "Held", corev1.ConditionTrue, "another Drover installation"),
		namesake.NotReady("HelmOp", "web", "another Drover installation"))
	clone.Barrier()
	cloned.Now(append(stay, cloned.Ready("HelmOp", "web"), named.Ready("HelmOp", "web"))...)

	// The original knows its own Leases after a restart.
	cloned.RestartServer()
	cloned.Secret("login", "password", "second")
	cloned.Eventually(one.Data("Secret", "login", "password", "second"))
	cloned.Now(one.Deployed("doomed", 1), two.Data("Secret", "login", "password", "first"))

	original.Halt()
	clone.Within(3**framework.WaitLimit, one.Data("Secret", "login", "password", "trial"), two.Data("Secret", "login", "password", "trial"),
		one.NoRelease("doomed"), clone.Ready("HelmOp", "web"), namesake.Ready("HelmOp", "web"))
	clone.Now(one.Deployed("web", 1), two.Deployed("web", 1))
}

// After a restore, the server's caches can hold objects that the API server has lost.
func TestNothingIsRecordedForWhatOnlyACacheHas(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	lose := func(object string) (restore func()) {
		return w.Server.API.Inject(sandbox.Fault{Method: http.MethodGet, Path: "/namespaces/" + w.NS + object, Status: http.StatusNotFound})
	}
	restoreHelmOp, restoreBundle, restoreGitRepo := lose("/helmops/web"), lose("/bundles/web"), lose("/gitrepos/apps")
	w.Git().Push(framework.GitFiles{"map.yaml": framework.GitConfigMap("from-git", "1")})
	w.HelmOp("web", "")
	w.GitRepo("apps", "targets: [{clusterName: none}]")
	w.Eventually(w.Reports("HelmOp", "web", "confirming that HelmOp $NS/web exists"), w.Reports("GitRepo", "apps", "confirming that GitRepo"))
	w.Now(w.Absent("Bundle", "web"), w.Absent("Bundle", "apps"))

	restoreHelmOp()
	restoreGitRepo()
	w.Eventually(w.Reports("HelmOp", "web", "confirming that Bundle $NS/web exists"), w.Exists("Bundle", "apps"))
	w.Now(w.In(one.ClusterNS).Absent("BundleDeployment", "web"))

	restoreDeployments := w.Server.API.Inject(sandbox.Fault{
		Method: http.MethodGet, Path: "/namespaces/" + one.ClusterNS + "/bundledeployments", Status: http.StatusInternalServerError,
	})
	restoreBundle()
	known := func(name string) framework.Check {
		return w.Field(framework.FleetCluster, "one", ".status.knownBundles."+w.NS+"/web", name)
	}
	w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1), w.Field(framework.FleetCluster, "one", ".status.readyHelmOps", "1"))
	w.Now(known(""))

	restoreDeployments()
	w.Eventually(known("web"))
}
