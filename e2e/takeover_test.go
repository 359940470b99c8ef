package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const fleetValues = `{"workload":"ready"}`

// asFleetLeftIt writes a HelmOp, its Bundle, and for each cluster a deployment and a release, as Fleet does.
func asFleetLeftIt(w *framework.Workspace, name, extraSpec string, clusters ...*framework.Cluster) {
	w.T.Helper()
	w.Set("NAME", name)
	w.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: HelmOp
metadata: {name: $NAME, finalizers: [fleet.cattle.io/helmop-finalizer]}
spec:
  defaultNamespace: $NS
  helmSecretName: login
  downstreamResources: [{kind: Secret, name: copied-$NAME}]
  helm: {repo: $REPO, chart: app, version: 1.x, values: ` + fleetValues + `}
  targets: [{clusterSelector: {}}]
  ` + extraSpec + `
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: $NAME, labels: {fleet.cattle.io/fleet-helm-name: $NAME}, finalizers: [fleet.cattle.io/bundle-finalizer]}
spec:
  defaultNamespace: $NS
  helmOpOptions: {helmOpSecretName: login}
  downstreamResources: [{kind: Secret, name: copied-$NAME}]
  helm: {repo: $REPO, chart: app, version: 1.0.0, values: ` + fleetValues + `}
  targets: [{name: target000, clusterSelector: {}}]
  ` + extraSpec)
	w.Secret("copied-$NAME", "key", "value")
	for _, kind := range []string{"HelmOp", "Bundle"} {
		w.Patch(kind, name, `status: {conditions: [{type: Ready, status: "True"}], summary: {ready: 2, desiredReady: 2}}`, "status")
	}
	for _, s := range clusters {
		fleetDeployment(w, s, name, "fleet.cattle.io/fleet-helm-name: $NAME")
		s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: copied-$NAME, labels: {fleet.cattle.io/bundledeployment: $NAME}}, stringData: {key: value}}")
	}
}

func fleetDeployment(w *framework.Workspace, s *framework.Cluster, name, ownerLabel string) {
	w.T.Helper()
	w.Set("NAME", name)
	w.Set("CLUSTER", s.Name)
	w.Set("HASH", fmt.Sprintf("%x", sha256.Sum256([]byte(fleetValues+fleetValues))))
	at := w.In(s.ClusterNS)
	at.Apply(`
apiVersion: fleet.cattle.io/v1alpha1
kind: BundleDeployment
metadata:
  name: $NAME
  finalizers: [fleet.cattle.io/bundle-deployment-finalizer]
  labels: {fleet.cattle.io/bundle-name: $NAME, fleet.cattle.io/bundle-namespace: $NS, fleet.cattle.io/cluster: $CLUSTER,
    fleet.cattle.io/cluster-namespace: $NS, fleet.cattle.io/managed: "true", ` + ownerLabel + `}
spec:
  deploymentID: ":$HASH"
  stagedDeploymentID: ":$HASH"
  valuesHash: "$HASH"
  helmChartOptions: {helmOpSecretName: login}
  options: &options
    defaultNamespace: $NS
    downstreamResources: [{kind: Secret, name: copied-$NAME}]
    helm: {repo: $REPO, chart: app, version: 1.0.0}
  stagedOptions: *options`)
	at.Patch("BundleDeployment", name, `status: {appliedDeploymentID: ":$HASH", ready: true, nonModified: true, release: "$NS/$NAME:1"}`, "status")
	w.Set("OWNER", "[{apiVersion: fleet.cattle.io/v1alpha1, kind: BundleDeployment, name: "+name+", uid: "+string(at.UID("BundleDeployment", name))+"}]")
	at.Apply(`
{apiVersion: v1, kind: Secret, type: fleet.cattle.io/bundle-deployment/v1alpha1, metadata: {name: $NAME, ownerReferences: $OWNER},
  stringData: {values: '` + fleetValues + `', stagedValues: '` + fleetValues + `'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: copied-$NAME, ownerReferences: $OWNER}, stringData: {key: value}}
---
{apiVersion: v1, kind: Secret, type: fleet.cattle.io/bundle-helmops-access/v1alpha1,
  metadata: {name: login, labels: {fleet.cattle.io/bundle-internal-secret: "true"}}, stringData: {username: u, password: p}}`)

	// Fleet marks a release in its chart's metadata, and each object by a post-renderer.
	chart := sandbox.App("app", "1.0.0").With("Chart.yaml", w.Expand(`
{apiVersion: v2, name: app, version: 1.0.0, annotations: {fleet.cattle.io/bundle-id: $NAME, fleet.cattle.io/agent-namespace: cattle-fleet-system,
  fleet.cattle.io/keep-resources: "false", fleet.cattle.io/service-account: ""}}`))
	// The marks stand in the templates here, which makes it another chart. One release goes without, and so has the declared chart.
	for _, file := range []string{"templates/configmap.yaml", "templates/deployment.yaml"} {
		if name == "paused" {
			break
		}
		marks := fmt.Sprintf("\nmetadata:\n  labels: {objectset.rio.cattle.io/hash: a%x}\n", sha256.Sum224([]byte(name)))
		chart = chart.With(file, strings.Replace(chart.Files[file], "\nmetadata:\n", marks, 1))
	}
	path, err := framework.Sandbox(w.T).WriteFile("fleet.tgz", chart.Archive())
	framework.NoError(w.T, err)
	s.Helm4("install", name, path, "-n", w.NS, "--create-namespace", "--set=workload=ready").Output()
}

func TestTakeoverAdoptsWhatFleetLeft(t *testing.T) {
	w := framework.SerialWorkspace(t)
	var one, two *framework.Cluster
	var survivors []framework.Check
	w.WhileDown(func() {
		one, two = w.Cluster("one"), w.Cluster("two")
		for _, s := range []*framework.Cluster{one, two} {
			s.ClusterNS = fmt.Sprintf("cluster-%s-%s-%.6x", w.NS, s.Name, sha256.Sum256([]byte(w.NS+"::"+s.Name)))
			w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {fleet.cattle.io/managed: "true"},
  annotations: {fleet.cattle.io/cluster: %s, fleet.cattle.io/cluster-namespace: $NS}}}`, s.ClusterNS, s.Name))
			w.Patch(framework.FleetCluster, s.Name, "metadata: {finalizers: [fleet.cattle.io/cluster-finalizer]}")
			w.Patch(framework.FleetCluster, s.Name, "status: {namespace: "+s.ClusterNS+"}", "status")
		}
		w.Secret("login", "username", "u", "password", "p")
		asFleetLeftIt(w, "web", "", one, two)
		asFleetLeftIt(w, "paused", "paused: true", one, two)
		for _, name := range []string{"web", "paused"} {
			one.Apply("{apiVersion: v1, kind: Secret, metadata: {name: unlisted-" + name + ", labels: {fleet.cattle.io/bundledeployment: " + name + "}}}")
		}
		asFleetLeftIt(w, "deleted", "", one)
		w.Delete("HelmOp", "deleted")
		asFleetLeftIt(w, "stuck", "", two)
		w.Delete("HelmOp", "stuck")
		w.Delete("Bundle", "stuck")
		w.In(two.ClusterNS).Delete("BundleDeployment", "stuck")
		w.Apply(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Bundle, metadata: {name: fleet-agent-two, finalizers: [fleet.cattle.io/bundle-finalizer]},
  spec: {targets: [{clusterSelector: {}}]}}`)
		fleetDeployment(w, two, "fleet-agent-two", "")
		w.Repo.Publish(sandbox.App("app", "1.1.0"))
		for _, s := range []*framework.Cluster{one, two} {
			survivors = append(survivors, s.SameUID("Deployment", "web", s.UID("Deployment", "web")), s.SameUID("Secret", "copied-web", s.UID("Secret", "copied-web")),
				s.Field("Deployment", "web", ".spec.template.spec.containers[0].image", "example.invalid/app:1.0.0"), s.Deployed("web", 0))
		}
	})
	in1, in2 := w.In(one.ClusterNS), w.In(two.ClusterNS)
	w.Eventually(w.Condition("HelmOp", "web", "Accepted", "True"), helmOpSays(w, "web", func(s fleet.HelmOpStatus) bool { return s.ReadyClusters == 2 }),
		in1.Absent("Secret", "web"), in2.Absent("Secret", "copied-web"), w.Ready(framework.FleetCluster, "two"),
		w.Absent("HelmOp", "deleted"), one.NoRelease("deleted"), one.Absent("Secret", "copied-deleted"), w.Absent("HelmOp", "stuck"),
		w.Condition("HelmOp", "paused", "RolloutHeld", "True"), w.Condition("Bundle", "fleet-agent-two", "Unsupported", "True"))
	w.Now(survivors...)
	w.Now(w.Field("HelmOp", "web", ".metadata.finalizers[*]", fleet.Finalizer), w.Field("Bundle", "web", ".metadata.finalizers[*]", fleet.Finalizer),
		in1.Field("BundleDeployment", "web", ".metadata.finalizers[*]", fleet.Finalizer), in1.Absent("BundleDeployment", "fleet-agent-two"),
		one.Absent("Secret", "unlisted-web"), one.Exists("Secret", "unlisted-paused"),
		one.Deployed("paused", 1), in1.Exists("Secret", "paused"), in1.Exists("Secret", "login"))

	w.Patch("HelmOp", "paused", "spec: {paused: false}")
	w.Delete("Bundle", "fleet-agent-two")
	w.Eventually(w.Ready("HelmOp", "paused"), one.Absent("Secret", "unlisted-paused"),
		in1.Absent("Secret", "login"), w.Absent("Bundle", "fleet-agent-two"), in2.Absent("BundleDeployment", "fleet-agent-two"))
	w.Consistently(two.Deployed("fleet-agent-two", 1), runVersion("paused", "1.0.0", one), one.Deployed("paused", 1))

	w.Patch("HelmOp", "web", "spec: {helm: {values: {workload: null}}}")
	w.Eventually(w.Ready("HelmOp", "web"), runVersion("web", "1.1.0", one, two), one.Absent("Deployment", "web"))
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.NoRelease("web"), two.NoRelease("web"), two.Absent("Secret", "copied-web"))
}

// fleetLease writes a Lease as one of Fleet's processes that was last seen at the given time.
func fleetLease(at framework.Client, name string, renewed time.Time) {
	at.T.Helper()
	at.Namespace(at.NS)
	at.Apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s},
  spec: {holderIdentity: fleet-0, leaseDurationSeconds: 600, renewTime: %s}}`, name, framework.ToJSON(metav1.NewMicroTime(renewed))))
}

func TestFleetAgentHoldsItsCluster(t *testing.T) {
	w := framework.NewWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	// In Fleet's usual namespace the Lease would hold every test's Cluster on this API server.
	w.Patch(framework.FleetCluster, "one", "spec: {agentNamespace: $NS}")
	fleetLease(one.Client, "fleet-agent", time.Now())
	w.Eventually(w.Condition(framework.FleetCluster, "one", "Held", "True", "$NS/fleet-agent"))
	w.HelmOp("web", "")
	w.Eventually(two.Deployed("web", 1), w.NotReady("HelmOp", "web", "$NS/one", "Lease"))
	w.Consistently(one.NoRelease("web"))
	fleetLease(one.Client, "fleet-agent", time.Now().Add(-time.Hour))
	w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1))
}

// These cases share an installation of their own, since each affects a whole one.
func TestInstallationBesideFleet(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--max-removals=0").Workspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	system := w.In("cattle-fleet-system")

	// Fleet's controllers still run.
	var answer func()
	refuseLeases := func() {
		answer = w.Server.API.Inject(sandbox.Fault{Path: "/coordination.k8s.io/v1/leases", Status: http.StatusInternalServerError})
	}
	w.WhileDown(func() {
		refuseLeases()
		fleetLease(system, "fleet-controller-leader-election-shard", time.Now())
		w.HelmOp("web", "")
		w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Content, metadata: {name: s-fleet, finalizers: [fleet.cattle.io/content-finalizer]}}")
		w.Delete("Content", "s-fleet")
	})
	w.Eventually(w.Condition(framework.FleetCluster, "one", "FleetRunning", "True", "waiting to learn"))
	answer()
	w.Eventually(w.Condition(framework.FleetCluster, "one", "FleetRunning", "True", "fleet-controller-leader-election-shard"))
	w.Now(w.Absent("Bundle", "web"), w.Exists("Content", "s-fleet"))
	fleetLease(system, "fleet-controller-leader-election-shard", time.Now().Add(-time.Hour))
	w.Eventually(w.Ready("HelmOp", "web"), one.Deployed("web", 1), w.LacksCondition(framework.FleetCluster, "one", "FleetRunning"), w.Absent("Content", "s-fleet"))

	// A failure to list the Leases is shown only while it lasts, although nothing else changes afterwards.
	w.WhileDown(refuseLeases)
	w.Eventually(w.Condition("HelmOp", "web", "FleetRunning", "True", "waiting to learn"),
		w.Condition(framework.FleetCluster, "one", "FleetRunning", "True", "waiting to learn"))
	answer()
	w.Eventually(w.LacksCondition("HelmOp", "web", "FleetRunning"), w.LacksCondition(framework.FleetCluster, "one", "FleetRunning"))

	// The flag sets the removal limit, and an annotation overrides it.
	w.HelmOp("web", "targets: [{clusterName: one}]")
	confirmation(w, "$NS/two")
	w.Annotate("HelmOp", "web", fleet.AnnotationMaxRemovals, "off")
	w.Eventually(two.NoRelease("web"), w.Ready("HelmOp", "web"))

	// Rancher's CA serves where a HelmOp names none.
	private := w.NewRepository(sandbox.Access{TLS: true}, sandbox.App("app", "1.0.0"))
	w.Set("PRIVATE", private.URL)
	w.HelmOp("private", "helm: {repo: $PRIVATE, version: 1.x}")
	w.Eventually(w.NotReady("HelmOp", "private", "certificate"))
	w.Namespace("cattle-system")
	w.Secret("cattle-system/tls-ca", "cacerts.pem", string(private.CA().PEM))
	w.Eventually(w.Ready("HelmOp", "private"), two.Deployed("private", 1), w.Ready("HelmOp", "web"))
	w.Now(one.Deployed("web", 1))
}
