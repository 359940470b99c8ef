package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestDeletionWaitsForAnUnreachableCluster(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		deliverLogin(w, "", one, two)
		one.Link.Cut()
		w.Delete("HelmOp", "web")
		w.Eventually(w.nothingLeft(two), w.NotReady("HelmOp", "web", "$NS/one"))
		w.Consistently(w.Exists("HelmOp", "web"), one.Deployed("web", 1), one.Exists("Secret", "login"))

		one.Link.Restore()
		w.Eventually(w.Absent("HelmOp", "web"), w.nothingLeft(one))
	})
}

func TestDeletingAnUnreachableClusterReleasesADeletion(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		one.Link.Cut()
		w.Delete("HelmOp", "web")
		w.Eventually(w.NotReady("HelmOp", "web", "$NS/one"))
		w.Delete("Cluster", "one")
		w.Eventually(w.Absent("HelmOp", "web"), w.Absent("Bundle", "web"), w.Absent("Cluster", "one"), w.Absent("Namespace", one.ClusterNS))
		w.Now(one.Deployed("web", 1), one.Exists("Secret", "login"))
	})
}

func TestDeletingAClusterLeavesItsWorkloads(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		deliverLogin(w, "helm: {values: {colour: red}}", one, two)
		stay := []check{one.Untouched("Secret", "login"), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1)}

		w.Delete("Cluster", "one")
		w.Eventually(w.Absent("Cluster", "one"), w.Absent("Namespace", one.ClusterNS),
			w.Ready("HelmOp", "web"), w.Field("HelmOp", "web", ".status.desiredReadyClusters", "1"))
		w.Secret("login", "password", "second")
		w.Eventually(two.Data("Secret", "login", "password", "second"))
		w.Consistently(stay...)
	})
}

func TestClusterThatIsCreatedAgainAdoptsWhatIsDeclared(t *testing.T) {
	w := newWorkspace(t)
	one := w.Cluster("one")
	w.Secret("other", "key", "value")
	w.HelmOp("dropped", copying("other"))
	deliverLogin(w, "", one)
	w.Eventually(one.Deployed("dropped", 1))
	uid := one.UID("Secret", "login")
	leftovers := []check{one.Untouched("Secret", "other"), one.Untouched("ConfigMap", "dropped"), one.Deployed("dropped", 1)}

	// The Cluster returns while its old namespace is still terminating.
	w.Delete("Cluster", "one")
	w.Eventually(w.Absent("Cluster", "one"))
	w.Delete("HelmOp", "dropped")
	w.Eventually(w.Absent("HelmOp", "dropped"))
	one = w.ClusterOn(one.API, "one")
	w.Secret("login", "password", "second")
	w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "login", "password", "second"), w.Condition("Cluster", "one", "Leftovers", corev1.ConditionTrue))
	w.Now(one.SameUID("Secret", "login", uid), one.Deployed("web", 1))

	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.NoRelease("web"), one.Absent("Secret", "login"))
	w.Consistently(leftovers...)
}

func TestDeletingTheWorkspaceHangsOnNoFinalizer(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		deliverLogin(w, "helm: {values: {colour: red}}", one, two)
		w.HelmChart("inside", "valuesContent: 'colour: red'")
		w.HelmChart("outside", "{targetNamespace: $NS-outside, createNamespace: true}")
		w.Eventually(w.Ready("HelmChart", "inside"), w.Ready("HelmChart", "outside"))
		two.Link.Cut()

		w.Delete("Namespace", "$NS")
		w.Eventually(w.Absent("Namespace", "$NS"), w.Absent("Namespace", one.ClusterNS), w.Absent("Namespace", two.ClusterNS))
	})
}

func TestSweepFindsWhatLostItsOwnerWhileDown(t *testing.T) {
	w := serialWorkspace(t)
	var changes []func()
	var swept []check
	for _, forced := range [][]string{{}, {"HelmOp"}, {"HelmOp", "Bundle"}, {"HelmOp", "Bundle", "BundleDeployment"}} {
		w := w.Another()
		one := w.Cluster("one")
		w.Secret("access", "username", "u", "password", "p")
		deliverLogin(w, "helmSecretName: access\nhelm: {values: {colour: red}}", one)
		changes = append(changes, func() {
			w.Delete("HelmOp", "web")
			for _, kind := range forced {
				at := w.place
				if kind == "BundleDeployment" {
					at = w.In(one.ClusterNS)
				}
				forceAway(at, kind, "web")
			}
		})
		swept = append(swept, w.Absent("HelmOp", "web"), w.Absent("Bundle", "web"), w.nothingLeft(one))
	}
	w.HelmChart("chart", "valuesContent: 'colour: red'")
	w.Eventually(w.Ready("HelmChart", "chart"), w.Exists("Secret", "chart-values-chart"))

	w.WhileDown(func() {
		for _, change := range changes {
			change()
		}
		forceAway(w.place, "HelmChart", "chart")
	})
	w.Eventually(append(swept, w.Absent("Secret", "chart-values-chart"))...)
}

func TestSweepRunsWhenAClusterReturns(t *testing.T) {
	inEachPlacement(t, func(_ *testing.T, w *workspace) {
		one := w.Cluster("one")
		w.Secret("other", "key", "value")
		w.HelmOp("stays", copying("other"))
		deliverLogin(w, "", one)
		w.Eventually(one.Deployed("stays", 1))
		stays := one.Untouched("Secret", "other")

		one.Link.Cut()
		w.Delete("HelmOp", "web")
		w.Eventually(w.Field("BundleDeployment", one.ClusterNS+"/web", ".spec.remove", "true"))
		forceAway(w.In(one.ClusterNS), "BundleDeployment", "web")
		w.Eventually(w.Absent("HelmOp", "web"), w.staged(one, "first", 0))
		w.Now(one.Deployed("web", 1))

		one.Link.Restore()
		w.Eventually(one.NoRelease("web"), one.Absent("ConfigMap", "web"), one.Absent("Secret", "login"))
		w.Consistently(stays, one.Deployed("stays", 1))
	})
}

func TestRestartWritesNothingDownstream(t *testing.T) {
	w := serialWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "helm: {values: {workload: ready}}", one)
	w.Barrier()
	one.Proxy.Forget()
	w.RestartServer()

	// The deployer is at work again once it has noticed a deletion, which is the one thing to write.
	one.Delete("Secret", "login")
	w.Eventually(one.Exists("Secret", "login"), w.Ready("HelmOp", "web"))
	w.Consistently(one.Deployed("web", 1), func() error {
		writes := one.Proxy.Writes("")
		return expect(len(writes) == 1, "the writes since the restart are %v, want the copy's creation alone", writes)
	})
}
