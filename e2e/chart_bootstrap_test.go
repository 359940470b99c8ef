package e2e

import "testing"

func TestTurningBootstrapOffKeepsTheLocalClusterServed(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	system := place{t: t, API: cluster, NS: systemNamespace}
	system.Namespace(systemNamespace)
	upgrade := func(bootstrap string) {
		system.Helm3("upgrade", "--install", "drover", "../charts/drover", "--set=controllers.helmchart=false,bootstrap.enabled="+bootstrap).Output()
	}
	const binding = systemNamespace + ":drover:cluster-admin"
	upgrade("true")
	first := newInstallation(t, cluster)
	w := first.WorkspaceNamed(t, "fleet-local")
	w.Eventually(w.Ready(fleetCluster, "local"))
	w.StopServer()

	upgrade("false")
	token, err := cluster.AccountToken(t.Context(), systemNamespace, "drover")
	noError(t, err)
	server, err := theSandbox(t).Daemon("server", theBinary(t), cluster.KubeconfigFor(cluster.URL, token), "server", "--controllers=fleet", "--skip-local-cluster")
	noError(t, err)
	t.Cleanup(server.Kill)
	noError(t, server.Up(t.Context()))
	w.HelmOp("web", "{defaultNamespace: apps, helm: {values: {workload: ready}}}")
	w.Eventually(w.In("apps").Deployed("web", 1), w.Ready("HelmOp", "web"))

	w.Delete(fleetCluster, "local")
	w.Eventually(w.Absent(fleetCluster, "local"))
	upgrade("false")
	w.Now(system.Absent("ClusterRoleBinding", binding))
}
