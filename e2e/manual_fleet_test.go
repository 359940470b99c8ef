package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// TestManualLeadsFromFleetAndBack runs the commands for Fleet in docs/guides/migrating.md. The cluster manages
// itself, so one kubeconfig serves for all of them. No pod runs here, so the test starts and stops the server when
// its chart comes and goes.
func TestManualLeadsFromFleetAndBack(t *testing.T) {
	t.Parallel()
	w := framework.NewInstallation(t, framework.NewCluster(t), "--max-removals=0").Workspace(t)
	w.StopServer()
	system := w.In(systemNamespace)
	installFleetsCharts(system)
	one := w.ClusterOn(w.API, "one")
	one.ClusterNS = fmt.Sprintf("cluster-%s-one-%.6x", w.NS, sha256.Sum256([]byte(w.NS+"::one")))
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {fleet.cattle.io/managed: "true"},
  annotations: {fleet.cattle.io/cluster: one, fleet.cattle.io/cluster-namespace: $NS}}}`, one.ClusterNS))
	w.Patch(framework.FleetCluster, "one", "status: {namespace: "+one.ClusterNS+"}", "status")
	w.Secret("login", "username", "u", "password", "p")
	asFleetLeftIt(w, "web", "", one)
	running := framework.AllOf(one.Survives("Deployment", "web"), one.Deployed("web", 0), w.Survives("HelmOp", "web"))
	replicas := func(want string) framework.Check {
		return framework.AllOf(system.Field("Deployment", "fleet-controller", ".spec.replicas", want), system.Field("Deployment", "fleet-agent", ".spec.replicas", want))
	}
	follow := func(blocks ...string) { framework.FollowManual(w.Client, framework.Binary(t), blocks...) }
	const guide = "guides/migrating.md"
	steps, back := framework.ManualCommands(t, guide, "Move from Fleet"), framework.ManualCommands(t, guide, "Go back to Fleet")
	move := func() {
		follow(steps[1 : len(steps)-1]...)
		w.StartServer()
		w.Eventually(w.Finalizers("HelmOp", "web", `["drover.io/cleanup"]`), w.Condition("HelmOp", "web", fleet.ConditionAccepted, "True"))
		follow(steps[len(steps)-1])
		// On the second move too, "status --wait" passes only once the deployment is claimed.
		w.Now(running, replicas("0"), w.Ready("HelmOp", "web"))
	}
	// Fleet still runs, which is a finding.
	follow("(", steps[0], ") || [[ $? == 1 ]]\n")
	move()

	w.StopServer()
	follow(back...)
	w.Now(running, replicas("1"), system.NoRelease("drover"), w.Finalizers("HelmOp", "web", ""),
		w.In(one.ClusterNS).Field("Secret", "web", ".type", string(fleet.SecretTypeDeployment)))

	move()
	follow(framework.ManualCommands(t, guide, "Retire Fleet")...)
	w.Eventually(w.Absent("CustomResourceDefinition", "imagescans.fleet.cattle.io"), system.Absent("Deployment", "fleet-controller"))
	w.Now(system.NoRelease("fleet-crd"), w.Field("CustomResourceDefinition", "helmops.fleet.cattle.io", ".metadata.deletionTimestamp", ""), func() error {
		keys, err := system.ReadData("ConfigMap", "drover-known-hosts")
		return cmp.Or(err, framework.Expect(strings.Contains(keys["known_hosts"], "git.example.com"), "Fleet's host keys are lost: %v", keys))
	})
	w.Patch("HelmOp", "web", "spec: {helm: {values: {round: 2}}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{workload: ready, round: 2}"), running)
}

// installFleetsCharts installs releases like Fleet's: CRDs as templates that Helm deletes, and workloads with a ConfigMap.
func installFleetsCharts(system framework.Client) {
	system.T.Helper()
	crds := sandbox.Chart{Name: "fleet-crd", Version: "0.16.0"}
	files, err := filepath.Glob("../pkg/crds/fleet.cattle.io_*.yaml")
	framework.NoError(system.T, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		framework.NoError(system.T, err)
		name := filepath.Base(file)
		crds = crds.With("files/"+name, strings.ReplaceAll(string(text), "helm.sh/resource-policy", "example.com/unused")).
			With("templates/"+name, `{{ .Files.Get "files/`+name+`" }}`)
	}
	crds = crds.With("templates/imagescans.yaml", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: imagescans.fleet.cattle.io},
spec: {group: fleet.cattle.io, scope: Namespaced, names: {kind: ImageScan, plural: imagescans},
versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	workloads := sandbox.Chart{Name: "fleet", Version: "0.16.0", Files: map[string]string{
		"templates/controller.yaml": workloadYAML("Deployment", "fleet-controller", "controller", ""),
		"templates/agent.yaml":      workloadYAML("Deployment", "fleet-agent", "agent", ""),
		"templates/hosts.yaml":      "{apiVersion: v1, kind: ConfigMap, metadata: {name: known-hosts}, data: {known_hosts: git.example.com ssh-ed25519 AAAA}}",
	}}
	for _, chart := range []sandbox.Chart{crds, workloads} {
		path, err := framework.Sandbox(system.T).WriteFile(chart.FileName(), chart.Archive())
		framework.NoError(system.T, err)
		system.Helm3("install", chart.Name, path, "--create-namespace", "--take-ownership").Output()
	}
}
