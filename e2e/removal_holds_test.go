package e2e

import (
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/gitserver"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestMissingClusterGroupHoldsItsClusters(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "env=prod"), w.Cluster("two", "env=dev")
	w.ClusterGroup("prod", "{matchLabels: {env: prod}}")
	w.HelmOp("only", "targets: [{clusterGroup: prod}]")
	w.HelmOp("except", "targets: [{clusterGroup: prod, doNotDeploy: true}, {clusterSelector: {}}]")
	const tuned = "targets: [{clusterGroup: prod, helm: {values: {size: large}}}, {clusterSelector: {}}]\n"
	w.HelmOp("tuned", tuned)
	w.Eventually(w.Ready("HelmOp", "only"), w.Ready("HelmOp", "except"), w.Ready("HelmOp", "tuned"), one.Deployed("only", 1), one.Deployed("tuned", 1))
	unchanged := []framework.Check{one.Deployed("only", 1), one.NoRelease("except"), one.Deployed("tuned", 1), one.SameUID("ConfigMap", "only", one.UID("ConfigMap", "only"))}

	w.Delete("ClusterGroup", "prod")
	w.Eventually(w.Condition("HelmOp", "only", "RemovalHeld", "True", "ClusterGroup prod", "$NS/one"), w.NotReady("HelmOp", "only", "ClusterGroup prod"),
		w.Event("HelmOp", "only", "Warning", "ClusterGroup prod"), w.NotReady("HelmOp", "tuned", "ClusterGroup prod"), w.NotReady("HelmOp", "except", "ClusterGroup prod"))
	w.Consistently(unchanged...)

	// A cluster that was not in the group is not held.
	w.HelmOp("tuned", tuned+"helm: {values: {round: 2}}")
	w.Eventually(two.Values("tuned", "{round: 2}"))
	w.Now(unchanged...)

	w.ClusterGroup("prod", "{matchLabels: {env: prod}}")
	w.Eventually(w.Ready("HelmOp", "only"), w.Ready("HelmOp", "except"), w.Ready("HelmOp", "tuned"), one.Values("tuned", "{round: 2, size: large}"))
	w.Now(unchanged[0], unchanged[1], unchanged[3])

	w.Delete("ClusterGroup", "prod")
	w.Eventually(w.NotReady("HelmOp", "only", "ClusterGroup prod"))
	w.HelmOp("only", "targets: [{clusterName: two}]")
	w.Eventually(w.Ready("HelmOp", "only"), one.NoRelease("only"))
}

func TestNamespaceStaysWhenItsClusterIsNoLongerTargeted(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one", "env=dev")
		w.HelmOp("web", "{deleteNamespace: true, targets: [{clusterSelector: {matchLabels: {env: dev}}}]}")
		w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
		op := framework.Get[fleet.HelmOp](w, "web")
		op.Spec.Targets[0].ClusterSelector.MatchLabels["env"] = "prod"
		plan := framework.NewTerminal(w).Run(1, framework.ToJSON(op), "diff", "-f", "-", "--brief").Stdout
		framework.NoError(w.T, framework.Expect(strings.Contains(plan, "prune ConfigMap") && !strings.Contains(plan, "Namespace"), "diff plans:\n%s", plan))
		w.Label(one, "env=prod")
		w.Eventually(one.NoRelease("web"), w.In(one.ClusterNS).Absent("BundleDeployment", "web"))
		w.Now(one.Field("Namespace", "$NS", ".status.phase", "Active"))

		w.Label(one, "env=dev")
		w.Eventually(one.Deployed("web", 1), w.Ready("HelmOp", "web"))
		w.Delete("HelmOp", "web")
		w.Eventually(w.Absent("HelmOp", "web"), one.Absent("Namespace", "$NS"))
	})
}

func TestDependentsAreRemovedFirst(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one, git := w.Cluster("one"), w.Git()
		files := framework.GitFiles{
			"operator/fleet.yaml": inNS, "operator/map.yaml": framework.GitConfigMap("operator", "1"),
			"db/fleet.yaml": inNS + "dependsOn: [{name: shop-operator}]", "db/map.yaml": framework.GitConfigMap("db", "1"),
		}
		git.Push(framework.GitFiles{"stays/fleet.yaml": inNS + "dependsOn: [{name: shop-operator}]", "stays/map.yaml": framework.GitConfigMap("stays", "1")})
		commit := git.Push(files)
		w.GitRepo("shop", "")
		w.Eventually(w.Synced("shop", commit))
		one.Patch("ConfigMap", "db", "metadata: {finalizers: [example.com/operator]}")

		commit = git.Push(framework.GitFiles{"operator": gitserver.Removed, "db": gitserver.Removed})
		w.Eventually(w.NotReady("GitRepo", "shop", "ConfigMap $NS/db", "example.com/operator"), w.NotReady("Bundle", "shop-operator", "shop-db"))
		w.Consistently(one.Deployed("shop-operator", 1), one.Exists("ConfigMap", "operator"),
			framework.Matches(w.In(one.ClusterNS), "shop-operator", func(bd *fleet.BundleDeployment) error {
				return framework.Expect(!bd.Spec.Remove, "the operator's removal has begun")
			}))

		// A dependent that stays holds nothing up.
		one.Patch("ConfigMap", "db", "metadata: {finalizers: null}")
		w.Eventually(w.Synced("shop", commit), one.NoRelease("shop-db"), one.NoRelease("shop-operator"), one.Absent("ConfigMap", "operator"))
		w.Now(one.Deployed("shop-stays", 1))
	})
}

func TestDependentThatAMissingGroupHoldsDelaysNoRemoval(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one", "env=prod")
	w.ClusterGroup("prod", "{matchLabels: {env: prod}}")
	w.HelmOp("operator", "")
	w.HelmOp("db", "{dependsOn: [{name: operator}], targets: [{clusterGroup: prod}]}")
	w.Eventually(w.Ready("HelmOp", "db"), one.Deployed("db", 1))
	w.Delete("ClusterGroup", "prod")
	w.Eventually(w.Condition("HelmOp", "db", "RemovalHeld", "True"))
	w.Delete("HelmOp", "operator")
	w.Eventually(w.Absent("HelmOp", "operator"), one.NoRelease("operator"), one.Deployed("db", 1))
}

func TestDependentsInACycleAreRemoved(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	w.HelmOp("first", "dependsOn: [{}]")
	w.HelmOp("second", "dependsOn: [{name: first}]")
	w.Eventually(w.Ready("HelmOp", "first"), w.Ready("HelmOp", "second"))
	w.HelmOp("first", "dependsOn: [{name: second}]")
	w.Eventually(w.Ready("HelmOp", "first"))
	w.Delete("HelmOp", "first")
	w.Delete("HelmOp", "second")
	w.Eventually(w.Absent("HelmOp", "first"), w.Absent("HelmOp", "second"), nothingLeft(w, one))
}
