package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestShapedCopiesGiveEachClusterItsOwn(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one", "site=north"), w.Cluster("two", "site=south")
	w.Secret("db-north", "user", "n", "password", "north-1", "root", "north-root")
	w.Apply(`
{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, stringData: {tls.crt: public, tls.key: private}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: files}, data: {a: left-out}, binaryData: {b: Ymlu, c: Ymlu}}`)
	remote := w.Git()
	commit := remote.Push(framework.GitFiles{"app/map.yaml": framework.GitConfigMap("app", "1"), "app/fleet.yaml": `
defaultNamespace: $NS
downstreamResources:
  - {kind: Secret, name: "db-${ .ClusterLabels.site }", as: db, keys: [user, password]}
  - {kind: Secret, name: tls, as: certificate, keys: [tls.crt]}
  - {kind: ConfigMap, name: files, keys: [b]}
`})
	w.GitRepo("repo", "")
	north := one.Data("Secret", "db", "user", "n", "password", "north-1")
	w.Eventually(north, one.Deployed("repo-app", 1), w.NotReady("GitRepo", "repo", "$NS/two", `"db-south" not found`),
		one.Data("Secret", "certificate", "tls.crt", "public"), one.Field("Secret", "certificate", ".type", "Opaque"),
		one.Field("ConfigMap", "files", ".binaryData", `{"b":"Ymlu"}`))
	w.Now(two.NoRelease("repo-app"), one.Absent("Secret", "db-north"), stagedCopies(w, two, "north-1", 0),
		stagedCopies(w, one, "north-root", 0), stagedCopies(w, one, "private", 0), stagedCopies(w, one, "left-out", 0))

	w.Secret("db-south", "user", "s")
	w.Eventually(w.NotReady("GitRepo", "repo", "$NS/two", `has no key "password"`))
	w.Secret("db-south", "user", "s", "password", "south-1")
	south := two.Data("Secret", "db", "user", "s", "password", "south-1")
	w.Eventually(w.Synced("repo", commit), south)

	// Neither a template that fails nor a source that may not be copied changes what runs.
	untouched := one.Untouched("Secret", "db")
	w.Label(one, "site-")
	w.Eventually(w.NotReady("GitRepo", "repo", "$NS/one", "downstreamResources", "site"))
	w.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: db-admin, labels: {cluster.x-k8s.io/cluster-name: admin}},
  stringData: {value: kubeconfig, user: a, password: admin-1}}`)
	w.Label(one, "site=admin")
	w.Eventually(w.NotReady("GitRepo", "repo", "$NS/one", "refusing to copy"))
	w.Consistently(untouched, stagedCopies(w, one, "admin-1", 0))
	// The copy is still looked after meanwhile.
	one.Delete("Secret", "db")
	w.Eventually(north)

	same := one.Survives("Secret", "db")
	w.Label(one, "site=south")
	w.Eventually(w.Synced("repo", commit), one.Data("Secret", "db", "user", "s", "password", "south-1"),
		stagedCopies(w, one, "north-1", 0))
	w.Now(same, south, one.Deployed("repo-app", 1))
}

func TestShapedCopiesFollowEditsAndClashByName(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		entry := func(fields string) string { return "downstreamResources: [{kind: Secret, " + fields + "}]\n" }
		const readsIt = "helm: {valuesFrom: [{secretKeyRef: {name: db, namespace: elsewhere, key: values}}]}"
		one := w.Cluster("one")
		w.Secret("db", "values", "from: db", "root", "root-1")
		w.Secret("next", "values", "from: next")
		w.HelmOp("web", entry("name: db")+readsIt)
		w.Eventually(w.Ready("HelmOp", "web"), stagedCopies(w, one, "root-1", 1))
		same := one.Survives("Secret", "db")

		// Keys that are taken off the list leave the cluster namespace, even while the cluster cannot say so.
		one.Link.Cut()
		w.HelmOp("web", entry("name: db, keys: [values]")+readsIt)
		w.Eventually(stagedCopies(w, one, "root-1", 0), stagedCopies(w, one, "from: db", 1))
		one.Link.Restore()
		w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "db", "values", "from: db"))

		w.HelmOp("sharer", entry("name: db, as: db, keys: [values, values]"))
		w.HelmOp("a-rival", entry("name: next, as: db"))
		w.Eventually(w.Ready("HelmOp", "sharer"),
			w.NotReady("HelmOp", "a-rival", "$NS/db (keys values)", "clashes with $NS/next"))
		untouched := one.Untouched("Secret", "db")
		w.HelmOp("web", entry("name: next, as: db")+readsIt)
		w.Eventually(w.NotReady("HelmOp", "web", "clashes with $NS/next"))
		if one.Agent != nil {
			one.Agent.Launch()
		}
		w.Consistently(untouched, one.Deployed("web", 1), one.NoRelease("a-rival"), w.Ready("HelmOp", "sharer"))

		w.HelmOp("sharer", entry("name: db, as: own, keys: [values]"))
		w.Eventually(w.Ready("HelmOp", "web"), w.Ready("HelmOp", "a-rival"), w.Ready("HelmOp", "sharer"),
			one.Values("web", "from: next"), one.Data("Secret", "own", "values", "from: db"))
		w.Now(same)

		w.Delete("HelmOp", "sharer")
		w.Eventually(one.Absent("Secret", "own"), stagedCopies(w, one, "from: db", 0))
	})
}

func TestShapedCopiesWaitForAnAgentThatReadsThem(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	w.Secret("db-edge", "password", "first")
	w.HelmOp("shaped", `downstreamResources: [{kind: Secret, name: "db-${ .ClusterName }", as: db}]`)
	w.HelmOp("named", `downstreamResources: [{kind: Secret, name: "db-${ .ClusterName }"}]`)
	w.Eventually(w.NotReady("HelmOp", "shaped", "agent to report"))
	inbox := w.In(framework.Get[fleet.Cluster](w, "edge").Status.Namespace)
	released := func(name string) framework.Check {
		return framework.Matches(inbox, name, func(bd *fleet.BundleDeployment) error {
			return framework.Expect(bd.Spec.DeploymentID != "", "%s has no revision", name)
		})
	}

	w.Patch(framework.FleetCluster, "edge", "status: {agent: {version: earlier, format: 1}}", "status")
	w.Eventually(w.NotReady("HelmOp", "shaped", "edge", "upgrade the agent"), released("named"))
	w.Now(inbox.Absent("BundleDeployment", "shaped"))
	w.Patch(framework.FleetCluster, "edge", "status: {agent: {format: 2}}", "status")
	w.Eventually(released("shaped"))
}

func TestShapedCopyLeavesTheSourceInItsPlaceAlone(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.ClusterOn(w.API, "local")
	w.Secret("db", "user", "first", "root", "root-1")
	w.Secret("next", "user", "next")
	source := w.Untouched("Secret", "db")
	w.HelmOp("web", "downstreamResources: [{kind: Secret, name: db, keys: [user]}, "+
		"{kind: Secret, name: db, as: user, keys: [user]}]")
	w.Eventually(w.Ready("HelmOp", "web"), w.Data("Secret", "user", "user", "first"))
	w.HelmOp("web", "downstreamResources: [{kind: Secret, name: next, as: db}]")
	w.Eventually(w.NotReady("HelmOp", "web", "$NS/db", "not created by Drover"))
	w.Now(source)
}
