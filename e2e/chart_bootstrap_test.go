package e2e

import (
	"testing"

	"github.com/drover-io/drover/e2e/framework"
)

func TestTurningBootstrapOffKeepsTheLocalClusterServed(t *testing.T) {
	t.Parallel()
	cluster := framework.NewCluster(t)
	system := framework.Client{T: t, API: cluster, NS: systemNamespace}
	system.Namespace(systemNamespace)
	upgrade := func(bootstrap string) {
		system.Helm3("upgrade", "--install", "drover", "../charts/drover", "--set=controllers.helmchart=false,bootstrap.enabled="+bootstrap).Output()
	}
	const binding = systemNamespace + ":drover:cluster-admin"
	upgrade("true")
	first := framework.NewInstallation(t, cluster)
	w := first.WorkspaceNamed(t, "fleet-local")
	w.Eventually(w.Ready(framework.FleetCluster, "local"))
	w.StopServer()

	upgrade("false")
	token, err := cluster.AccountToken(t.Context(), systemNamespace, "drover")
	framework.NoError(t, err)
	server, err := framework.Sandbox(t).Daemon("server", framework.Binary(t), cluster.KubeconfigFor(cluster.URL, token), "server", "--controllers=fleet", "--skip-local-cluster")
	framework.NoError(t, err)
	t.Cleanup(server.Kill)
	framework.NoError(t, server.Up(t.Context()))
	w.HelmOp("web", "{defaultNamespace: apps, helm: {values: {workload: ready}}}")
	w.Eventually(w.In("apps").Deployed("web", 1), w.Ready("HelmOp", "web"))

	w.Delete(framework.FleetCluster, "local")
	w.Eventually(w.Absent(framework.FleetCluster, "local"))
	upgrade("false")
	w.Now(system.Absent("ClusterRoleBinding", binding))
}
