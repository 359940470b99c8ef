package e2e

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// installChartObjects installs or upgrades the server's chart in the workspace. No pod runs, and it grants no rights.
func installChartObjects(w *framework.Workspace, values string) string {
	w.T.Helper()
	helm := w.Helm3("upgrade", "--install", "--reset-values", "--values=-", "drover", "../charts/drover")
	helm.Stdin = "rbac: {create: false}\n" + values
	return helm.Output()
}

func TestChartKeepsHostKeysThatWereAdded(t *testing.T) {
	w := framework.NewWorkspace(t)
	keysOf := func(w *framework.Workspace, name string) string {
		return framework.Get[corev1.ConfigMap](w, name).Data["known_hosts"]
	}
	expectKeys := func(w *framework.Workspace, name string, present, absent []string) {
		t.Helper()
		for _, host := range slices.Concat(present, absent) {
			if keys := keysOf(w, name); strings.Contains("\n"+keys, "\n"+host+" ") != slices.Contains(present, host) {
				t.Errorf("%s should have %v and lack %v:\n%s", name, present, absent, keys)
			}
		}
	}

	installChartObjects(w, "additionalKnownHosts: [given.test ssh-ed25519 AAAA]")
	expectKeys(w, "known-hosts", []string{"github.com", "gitlab.com", "bitbucket.org", "given.test"}, nil)
	w.Patch("ConfigMap", "known-hosts", "data: {known_hosts: "+framework.ToJSON(keysOf(w, "known-hosts")+"added.test ssh-ed25519 AAAA")+"}")
	installChartObjects(w, "")
	expectKeys(w, "known-hosts", []string{"github.com", "added.test"}, []string{"given.test"})

	beside := w.Another()
	beside.ConfigMap("known-hosts", "known_hosts", "fleet.test ssh-ed25519 AAAA\nwithdrawn.test ssh-ed25519 AAAA")
	untouched := beside.Untouched("ConfigMap", "known-hosts")
	installChartObjects(beside, "")
	beside.Now(untouched)
	beside.ConfigMap("known-hosts", "known_hosts", "fleet.test ssh-ed25519 AAAA")
	installChartObjects(beside, "")
	beside.Delete("ConfigMap", "known-hosts")
	installChartObjects(beside, "")
	expectKeys(beside, "drover-known-hosts", []string{"github.com", "fleet.test"}, []string{"withdrawn.test"})
}

func TestChartAcceptsFleetsValues(t *testing.T) {
	w := framework.NewWorkspace(t)
	notes := installChartObjects(w, `
image: {imagePullPolicy: Always}
agentImage: {repository: rancher/fleet-agent}
agentCheckinInterval: 15m
bootstrap: {enabled: false, namespace: fleet-local, repo: ""}
gitops: {syncPeriod: 2h}
metrics: {enabled: true}
controller: {replicas: 2}
shards: []
leaderElection: {leaseDuration: 60s, retryPeriod: 20s}
render: {memory: 1Gi}
resources: {gitjob: {limits: {cpu: 1}}}`)
	const want = "have no effect: agentCheckinInterval, agentImage, bootstrap.namespace, bootstrap.repo, controller, " +
		"gitops.syncPeriod, metrics.enabled, shards, resources.gitjob."
	if !strings.Contains(notes, want) {
		t.Errorf("the notes are:\n%s", notes)
	}
	container := framework.Get[appsv1.Deployment](w, "drover").Spec.Template.Spec.Containers[0]
	for _, arg := range []string{
		"--leader-elect-lease-duration=60s", "--leader-elect-renew-deadline=25s", "--leader-elect-retry-period=20s",
		"--render-timeout=30s", "--render-memory=1Gi",
	} {
		framework.NoError(t, framework.Expect(slices.Contains(container.Args, arg), "%q lacks %s", container.Args, arg))
	}
	framework.NoError(t, framework.Expect(container.ImagePullPolicy == corev1.PullAlways, "the pull policy is %s", container.ImagePullPolicy))
	if notes := installChartObjects(w, ""); strings.Contains(notes, "no effect") {
		t.Errorf("without Fleet's values, the notes are:\n%s", notes)
	}
	for _, typo := range []string{"bootstrap: {enable: true}", "resources: {limit: {memory: 1Gi}}", "leaderElection: {leaseDuration: soon}"} {
		framework.NoError(t, framework.Expect(renderChart(t, "drover", typo).Code != 0, "%s is accepted", typo))
	}

	agent := w.Helm3("template", agentChart, "--set=agent.leaderElection.leaseDuration=60s,leaderElection.retryPeriod=20s,render.timeout=1m").Run()
	args := rendered[appsv1.Deployment](t, agent, "Deployment")[0].Spec.Template.Spec.Containers[0].Args
	for _, arg := range []string{"--leader-elect-lease-duration=60s", "--leader-elect-retry-period=20s", "--render-timeout=1m"} {
		framework.NoError(t, framework.Expect(slices.Contains(args, arg), "the agent's %q lacks %s", args, arg))
	}
	// Help is printed only once every flag has been understood.
	framework.DroverCommand(t, append(args, "--help")...).Output()
}

func TestServersCRDsAskHelmToKeepThem(t *testing.T) {
	w := framework.NewWorkspace(t)
	for _, name := range []string{"bundles.fleet.cattle.io", "helmcharts.helm.cattle.io"} {
		if policy := w.Meta("CustomResourceDefinition", name).Annotations["helm.sh/resource-policy"]; policy != "keep" {
			t.Errorf("%s has the policy %q", name, policy)
		}
	}
}
