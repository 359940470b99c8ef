package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// valuesByCluster makes a release whose values say which Cluster it was deployed for.
const valuesByCluster = "helm: {values: {for: '${ .ClusterName }'}}\n"

func TestKubeconfigOfAnotherClusterTakesNothing(t *testing.T) {
	w := framework.NewWorkspace(t)
	dev, prod := w.Cluster("dev"), w.Cluster("prod")
	deliverLogin(w, valuesByCluster, dev, prod)
	prodStays := []framework.Check{prod.Deployed("web", 1), prod.Values("web", "{for: prod}"), prod.Untouched("Secret", "login"), prod.Untouched("ConfigMap", "web")}
	prodUID := string(prod.UID("Namespace", "kube-system"))
	w.Set("PROD", prodUID)
	// Its own connection plays no part.
	prod.Link.Cut()

	wrongWay := w.NewProxy(prod.API, "")
	w.Secret("dev-kubeconfig", "value", string(wrongWay.Kubeconfig()))
	w.Eventually(w.Condition(framework.FleetCluster, "dev", "Held", corev1.ConditionTrue, "kubectl annotate", "drover.io/confirm-cluster=$PROD"),
		w.NotReady("HelmOp", "web", "$NS/dev", "another cluster"), w.Event(framework.FleetCluster, "dev", "another cluster"))
	w.Now(append(prodStays, func() error {
		return framework.Expect(len(wrongWay.Writes("")) == 0, "it wrote %v", wrongWay.Writes(""))
	})...)

	w.Secret("dev-kubeconfig", "value", string(dev.Proxy.Kubeconfig()))
	w.Eventually(w.Ready(framework.FleetCluster, "dev"), w.Silent(framework.FleetCluster, "dev", "another cluster"))
	w.Now(dev.Deployed("web", 1))

	// Neither a confirmation nor a new Cluster takes what belongs to a Cluster that exists.
	w.Secret("dev-kubeconfig", "value", string(wrongWay.Kubeconfig()))
	w.Patch(framework.FleetCluster, "dev", "metadata: {annotations: {drover.io/confirm-cluster: $PROD}}")
	w.ClusterOn(prod.API, "new")
	w.Eventually(w.NotReady(framework.FleetCluster, "dev", "belongs to Cluster $NS/prod"), w.NotReady(framework.FleetCluster, "new", "belongs to Cluster $NS/prod"),
		w.Field(framework.FleetCluster, "dev", ".status.clusterUID", prodUID))
	w.Delete(framework.FleetCluster, "new")
	w.Eventually(w.Absent(framework.FleetCluster, "new"))
	w.Now(prodStays...)

	w.Delete(framework.FleetCluster, "prod")
	w.Eventually(w.Ready("HelmOp", "web"), prod.Values("web", "{for: dev}"))
}

func TestAddressThatLeadsToAnotherClusterIsHeld(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		dev, prod := w.Cluster("dev"), w.Cluster("prod")
		deliverLogin(w, valuesByCluster, dev, prod)
		w.Set("PROD", string(prod.UID("Namespace", "kube-system")))
		dev.Proxy.PointAt(prod.API)
		w.Eventually(w.Condition(framework.FleetCluster, "dev", "Held", corev1.ConditionTrue, "drover.io/confirm-cluster=$PROD"), w.NotReady("HelmOp", "web", "$NS/dev"))

		// That prod exists is enough. Its deployer need not answer.
		prod.Proxy.Cut()
		w.Patch(framework.FleetCluster, "dev", "metadata: {annotations: {drover.io/confirm-cluster: $PROD}}")
		w.Eventually(w.Silent(framework.FleetCluster, "dev", "confirm-cluster"), w.NotReady(framework.FleetCluster, "dev", "release $NS/web belongs to Cluster $NS/prod"))
		w.Now(prod.Deployed("web", 1), prod.Values("web", "{for: prod}"))
	})
}

func TestRebuiltClusterIsDeployedAgain(t *testing.T) {
	first := framework.NewWorkspace(t)
	// The two Clusters also show that those who share a cluster move together.
	rebuilt := framework.NewCluster(t)
	var before, after []framework.Check
	var clusters []*framework.Cluster
	for _, p := range framework.Placements {
		w := first.Another()
		w.Placement = p
		one := w.Cluster("one")
		deliverLogin(w, "", one)
		w.HelmOp("next", "dependsOn: [{name: web}]")
		w.Eventually(w.Ready("HelmOp", "next"))
		there := w.On(rebuilt)
		clusters = append(clusters, one)
		before = append(before, w.NotReady("HelmOp", "web"), w.NotReady("HelmOp", "next"), there.NoRelease("next"))
		after = append(after, w.Ready("HelmOp", "web"), w.Ready("HelmOp", "next"), there.Deployed("web", 1), there.Deployed("next", 1),
			there.Data("Secret", "login", "password", "first"), w.Event("HelmOp", "web", "rebuilt"), w.Event(framework.FleetCluster, "one", "rebuilt"))
		if one.Agent != nil {
			after = append(after, there.In(one.Agent.Home.NS).Exists("Secret", "fleet-agent"))
		}
	}
	var proceed []func()
	for _, s := range clusters {
		proceed = append(proceed, s.Proxy.Inject(sandbox.Fault{Method: "POST", Path: "/namespaces/" + s.NS + "/secrets", Hang: true}))
		s.Proxy.PointAt(rebuilt)
	}
	first.Within(time.Minute, before...)
	for _, allow := range proceed {
		allow()
	}
	first.Eventually(after...)
}

func TestClusterThatRefusesTheLeaseIsStillDeployedTo(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Placement.Join = func(w *framework.Workspace, s *framework.Cluster, labels map[string]string) {
		// That is how an admission policy refuses.
		s.Proxy.Inject(sandbox.Fault{Method: "POST", Path: "/leases", Status: http.StatusUnprocessableEntity})
		framework.JoinPushed(w, s, labels)
	}
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	w.Now(func() error { return framework.Expect(len(one.Proxy.Writes("/leases")) > 0, "no Lease was refused") })
}

func TestClusterThatResetsConnectionsIsSpared(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, w *framework.Workspace) {
		one := w.Cluster("one")
		deliverLogin(w, "helm: {values: {workload: ready}}", one)
		// An agent has two connections: to its own cluster, and to the management cluster.
		for _, proxy := range slices.Compact([]*sandbox.Proxy{one.Proxy, one.Link}) {
			proxy.Cut()
			dialled := func(times int64) time.Duration {
				start, before := time.Now(), proxy.Dials()
				w.Eventually(func() error { return framework.Expect(proxy.Dials() >= before+times, "it has stopped dialling") })
				return time.Since(start)
			}
			// The pauses take a few dials to grow. Load can only lengthen them.
			w.Within(2**framework.WaitLimit, func() error {
				return framework.Expect(dialled(3) > 6*time.Second, "it still dials more than once in two seconds")
			})
			proxy.Restore()
		}
		w.Secret("login", "password", "second")
		w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "login", "password", "second"))
	})
}

func TestClusterThatChangesWorkspaceKeepsItsReleases(t *testing.T) {
	framework.InEachPlacement(t, func(_ *testing.T, old *framework.Workspace) {
		one := old.Cluster("one")
		old.HelmOp("dropped", "")
		deliverLogin(old, "", one)
		old.Eventually(one.Deployed("dropped", 1))
		stay := []framework.Check{one.SameUID("Secret", "login", one.UID("Secret", "login")), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1)}
		old.Delete(framework.FleetCluster, "one")
		old.Eventually(old.Absent(framework.FleetCluster, "one"))

		w := old.Another()
		w.Set("OLD", old.NS)
		w.Set("REPO", old.Repo.URL)
		if one.Agent == nil {
			w.ClusterOn(one.API, "one")
		} else {
			w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: one}, spec: {clientID: one}}")
			values := w.Token("agents", "")
			values.URL, values.ClientID = one.Link.URL, "one"
			one.Agent.With(&values).Launch()
		}
		w.Secret("login", "password", "second")
		w.HelmOp("web", copying("login")+"defaultNamespace: $OLD")
		w.Eventually(w.Ready("HelmOp", "web"), one.Data("Secret", "login", "password", "second"),
			w.Condition(framework.FleetCluster, "one", "Leftovers", corev1.ConditionTrue, fmt.Sprintf("helm uninstall -n %s dropped", old.NS)))
		w.Now(stay...)

		w.Delete("HelmOp", "web")
		w.Eventually(one.NoRelease("web"), one.Absent("Secret", "login"))
		w.Now(one.Deployed("dropped", 1))
	})
}
