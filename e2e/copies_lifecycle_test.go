package e2e

import (
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestDeletionWaitsForAnUnreachableCluster(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		deliverLogin(w, "", one, two)
		one.Link.Cut()
		w.Delete("HelmOp", "web")
		w.Eventually(nothingLeft(w, two), w.NotReady("HelmOp", "web", "$NS/one"))
		w.Consistently(w.Exists("HelmOp", "web"), one.Deployed("web", 1), one.Exists("Secret", "login"))

		one.Link.Restore()
		w.Eventually(w.Absent("HelmOp", "web"), nothingLeft(w, one))
	})
}

func TestDeletingAnUnreachableClusterReleasesADeletion(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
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
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, two := w.Cluster("one"), w.Cluster("two")
		deliverLogin(w, "helm: {values: {colour: red}}", one, two)
		stay := []framework.Check{one.Untouched("Secret", "login"), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1)}

		w.Delete("Cluster", "one")
		w.Eventually(w.Absent("Cluster", "one"), w.Absent("Namespace", one.ClusterNS),
			w.Ready("HelmOp", "web"), w.Field("HelmOp", "web", ".status.desiredReadyClusters", "1"))
		w.Secret("login", "password", "second")
		w.Eventually(two.Data("Secret", "login", "password", "second"))
		w.Consistently(stay...)
	})
}

func TestClusterThatIsCreatedAgainAdoptsWhatIsDeclared(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.Secret("other", "key", "value")
	w.HelmOp("dropped", copying("other"))
	deliverLogin(w, "", one)
	w.Eventually(one.Deployed("dropped", 1))
	uid := one.UID("Secret", "login")
	leftovers := []framework.Check{one.Untouched("Secret", "other"), one.Untouched("ConfigMap", "dropped"), one.Deployed("dropped", 1)}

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
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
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
	w := framework.SerialWorkspace(t)
	var changes []func()
	var swept []framework.Check
	for _, forced := range [][]string{{}, {"HelmOp"}, {"HelmOp", "Bundle"}, {"HelmOp", "Bundle", "BundleDeployment"}} {
		w := w.Another()
		one := w.Cluster("one")
		w.Secret("access", "username", "u", "password", "p")
		deliverLogin(w, "helmSecretName: access\nhelm: {values: {colour: red}}", one)
		changes = append(changes, func() {
			w.Delete("HelmOp", "web")
			for _, kind := range forced {
				at := w.Client
				if kind == "BundleDeployment" {
					at = w.In(one.ClusterNS)
				}
				forceAway(at, kind, "web")
			}
		})
		swept = append(swept, w.Absent("HelmOp", "web"), w.Absent("Bundle", "web"), nothingLeft(w, one))
	}
	w.HelmChart("chart", "valuesContent: 'colour: red'")
	w.Eventually(w.Ready("HelmChart", "chart"), w.Exists("Secret", "chart-values-chart"))

	w.WhileDown(func() {
		for _, change := range changes {
			change()
		}
		forceAway(w.Client, "HelmChart", "chart")
	})
	w.Eventually(append(swept, w.Absent("Secret", "chart-values-chart"), w.Deployed("chart", 1))...)
}

func TestSweepRunsWhenAClusterReturns(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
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
		w.Eventually(w.Absent("HelmOp", "web"), stagedCopies(w, one, "first", 0))
		w.Now(one.Deployed("web", 1))

		one.Link.Restore()
		w.Eventually(one.NoRelease("web"), one.Absent("ConfigMap", "web"), one.Absent("Secret", "login"))
		w.Consistently(stays, one.Deployed("stays", 1))
	})
}

func TestRestartWritesNothingDownstream(t *testing.T) {
	w := framework.SerialWorkspace(t)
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
		return framework.Expect(len(writes) == 1, "the writes since the restart are %v, want the copy's creation alone", writes)
	})
}

func TestLosingTheKubeconfigOrTheClusterNamespaceRemovesNothing(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "helm: {values: {colour: red}}", one)
	stay := []framework.Check{one.SameUID("Secret", "login", one.UID("Secret", "login")), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1), deletedNothing(one.Proxy)}

	w.Delete("Secret", "one-kubeconfig")
	w.Eventually(w.NotReady("HelmOp", "web", "one-kubeconfig"))
	w.Secret("one-kubeconfig", "value", string(one.Proxy.Kubeconfig()))
	w.Eventually(w.Ready("HelmOp", "web"))

	uid := w.UID("Namespace", one.ClusterNS)
	w.Delete("Namespace", one.ClusterNS)
	w.Eventually(func() error {
		return framework.Expect(w.SameUID("Namespace", one.ClusterNS, uid)() != nil, "the cluster namespace is still terminating")
	})
	w.Secret("login", "password", "second")
	w.Eventually(one.Data("Secret", "login", "password", "second"), w.Ready("HelmOp", "web"))
	w.Consistently(stay...)
}

func TestCopiesConvergeAfterAKillBetweenTwoWrites(t *testing.T) {
	w := framework.SerialWorkspace(t)
	unrecorded, halfRecreated := w.Another(), w.Another()
	one, two := unrecorded.Cluster("one"), halfRecreated.Cluster("two")
	deliverLogin(unrecorded, "", one)
	deliverLogin(halfRecreated, "", two)

	// Each write takes effect, and the server dies before it hears of that.
	release := []func(){
		one.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: "/secrets", After: true, Hang: true}),
		two.Proxy.Inject(sandbox.Fault{Method: http.MethodDelete, Path: "/secrets/login", After: true, Hang: true}),
	}
	unrecorded.Secret("brief", "key", "value")
	unrecorded.HelmOp("web", copying("login", "brief"))
	retypeLogin(halfRecreated)
	w.Eventually(one.Exists("Secret", "brief"), two.Absent("Secret", "login"))
	w.WhileDown(func() {
		for _, remove := range release {
			remove()
		}
		unrecorded.HelmOp("web", copying("login"))
	})
	w.Eventually(one.Absent("Secret", "brief"), one.Exists("Secret", "login"), unrecorded.Ready("HelmOp", "web"), stagedCopies(unrecorded, one, "value", 0),
		two.Field("Secret", "login", ".type", "kubernetes.io/basic-auth"), halfRecreated.Ready("HelmOp", "web"))
}

func TestKeepResourcesCountsHoweverLateItIsSet(t *testing.T) {
	w := framework.SerialWorkspace(t)
	byTarget := w.Another()
	all, kept, dropped := w.Cluster("one"), byTarget.Cluster("kept"), byTarget.Cluster("dropped")
	deliverLogin(w, "", all)
	deliverLogin(byTarget, "targets: [{clusterName: kept}, {clusterName: dropped}]", kept, dropped)
	w.WhileDown(func() {
		w.Patch("HelmOp", "web", "spec: {keepResources: true, paused: true}")
		w.Delete("HelmOp", "web")
		byTarget.Patch("HelmOp", "web", "spec: {targets: [{clusterName: kept, keepResources: true}, {clusterName: dropped}]}")
		byTarget.Delete("HelmOp", "web")
	})
	w.Eventually(w.Absent("HelmOp", "web"), byTarget.Absent("HelmOp", "web"), nothingLeft(byTarget, dropped))
	w.Consistently(all.Exists("Secret", "login"), all.Exists("ConfigMap", "web"), kept.Exists("Secret", "login"), kept.Exists("ConfigMap", "web"))
}

func TestBundleOfAHelmOpThatWentAsItWasWrittenIsCollected(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	bundles := "/namespaces/" + w.NS + "/bundles"
	proceed := w.Server.API.Inject(sandbox.Fault{Method: http.MethodPost, Path: bundles, Hang: true})
	defer proceed()
	w.HelmOp("web", "")
	w.Eventually(func() error {
		return framework.Expect(len(w.Server.API.Writes(bundles)) > 0, "no Bundle is being written")
	})
	forceAway(w.Client, "HelmOp", "web")
	w.Barrier()

	proceed()
	w.Eventually(func() error {
		return framework.Expect(w.Server.API.Writes(bundles)[0].Status == http.StatusCreated, "the Bundle is not written yet")
	})
	w.Eventually(w.Absent("Bundle", "web"), nothingLeft(w, one))
}
