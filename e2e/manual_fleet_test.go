package e2e

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// TestManualLeadsFromFleetAndBack runs the commands of docs/from-fleet.md. The cluster manages itself, so one kubeconfig
// serves for all of them. No pod runs here, so the test starts and stops the server when its chart comes and goes.
func TestManualLeadsFromFleetAndBack(t *testing.T) {
	t.Parallel()
	w := newInstallation(t, newCluster(t), "--max-removals=0").Workspace(t)
	w.StopServer()
	system := w.In(systemNamespace)
	installFleetsCharts(system)
	one := w.ClusterOn(w.API, "one")
	one.ClusterNS = fmt.Sprintf("cluster-%s-one-%.6x", w.NS, sha256.Sum256([]byte(w.NS+"::one")))
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {fleet.cattle.io/managed: "true"},
  annotations: {fleet.cattle.io/cluster: one, fleet.cattle.io/cluster-namespace: $NS}}}`, one.ClusterNS))
	w.Patch(fleetCluster, "one", "status: {namespace: "+one.ClusterNS+"}", "status")
	w.Secret("login", "username", "u", "password", "p")
	asFleetLeftIt(w, "web", "", one)
	running := allOf(one.Survives("Deployment", "web"), one.Deployed("web", 0), w.Survives("HelmOp", "web"))
	replicas := func(want string) check {
		return allOf(system.Field("Deployment", "fleet-controller", ".spec.replicas", want), system.Field("Deployment", "fleet-agent", ".spec.replicas", want))
	}
	follow := func(blocks ...string) { followManual(w.place, theBinary(t), blocks...) }
	steps, back := manualCommands(t, "from-fleet.md", "Steps"), manualCommands(t, "from-fleet.md", "Going back")
	move := func() {
		follow(steps[1 : len(steps)-1]...)
		w.StartServer()
		w.Eventually(w.finalizers("HelmOp", "web", `["drover.io/cleanup"]`), w.Condition("HelmOp", "web", fleet.ConditionAccepted, "True"))
		follow(steps[len(steps)-1])
		w.Now(running, replicas("0"), w.Ready("HelmOp", "web"))
	}
	// Fleet still runs, which is a finding.
	follow("(", steps[0], ") || [[ $? == 1 ]]\n")
	move()

	w.StopServer()
	follow(back...)
	w.Now(running, replicas("1"), system.NoRelease("drover"), w.finalizers("HelmOp", "web", ""),
		w.In(one.ClusterNS).Field("Secret", "web", ".type", string(fleet.SecretTypeDeployment)))

	move()
	follow(manualCommands(t, "from-fleet.md", "Retiring Fleet")...)
	w.Eventually(w.Absent("CustomResourceDefinition", "imagescans.fleet.cattle.io"), system.Absent("Deployment", "fleet-controller"))
	w.Now(system.NoRelease("fleet-crd"), w.Field("CustomResourceDefinition", "helmops.fleet.cattle.io", ".metadata.deletionTimestamp", ""), func() error {
		keys, err := system.data("ConfigMap", "drover-known-hosts")
		return cmp.Or(err, expect(strings.Contains(keys["known_hosts"], "git.example.com"), "Fleet's host keys are lost: %v", keys))
	})
	w.Patch("HelmOp", "web", "spec: {helm: {values: {round: 2}}}")
	w.Eventually(w.Ready("HelmOp", "web"), one.Values("web", "{workload: ready, round: 2}"), running)
}

// installFleetsCharts installs releases like Fleet's: CRDs as templates that Helm deletes, and workloads with a ConfigMap.
func installFleetsCharts(system place) {
	system.t.Helper()
	crds := sandbox.Chart{Name: "fleet-crd", Version: "0.16.0"}
	files, err := filepath.Glob("../pkg/crds/fleet.cattle.io_*.yaml")
	noError(system.t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		noError(system.t, err)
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
		path, err := theSandbox(system.t).WriteFile(chart.FileName(), chart.Archive())
		noError(system.t, err)
		system.Helm3("install", chart.Name, path, "--create-namespace", "--take-ownership").Output()
	}
}
