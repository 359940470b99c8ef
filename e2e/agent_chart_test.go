package e2e

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const agentChart = "../charts/drover-agent"

// runAgentPod runs the binary as the installed Deployment's pod would, but for its kubeconfig and port.
func runAgentPod(w *framework.Workspace, at framework.Client) *framework.Agent {
	t := w.T
	t.Helper()
	pod := framework.Get[appsv1.Deployment](at, "drover-agent").Spec.Template.Spec
	_, err := at.API.Client.CoreV1().Pods(at.NS).Create(t.Context(),
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "admitted"}, Spec: pod}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	framework.NoError(t, err)
	token, err := at.API.AccountToken(t.Context(), at.NS, pod.ServiceAccountName)
	framework.NoError(t, err)
	container := pod.Containers[0]
	daemon, err := framework.Sandbox(t).Daemon("agent", framework.Binary(t), at.API.KubeconfigFor(at.API.URL, token), container.Args...)
	framework.NoError(t, err)
	for _, variable := range container.Env {
		daemon.Env = append(daemon.Env, variable.Name+"="+variable.Value)
	}
	t.Cleanup(func() {
		if daemon.Kill(); t.Failed() {
			t.Log(daemon.Log())
		}
	})
	framework.NoError(t, daemon.Start())
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		w.Eventually(func() error {
			_, err := daemon.Fetch(t.Context(), probe.HTTPGet.Path)
			return err
		})
	}
	return &framework.Agent{Daemon: daemon, Home: at, Workspace: w}
}

func TestAgentChartInstallsWithATokensValues(t *testing.T) {
	t.Parallel()
	// The management cluster doubles as the agent's, which saves starting another.
	cluster := framework.NewCluster(t)
	outside, err := cluster.NewProxy("/outside")
	framework.NoError(t, err)
	t.Cleanup(outside.Close)
	ca, err := framework.Sandbox(t).WriteFile("ca.pem", append([]byte("# for agents\n"), cluster.CA()...))
	framework.NoError(t, err)
	w := framework.NewInstallation(t, cluster, "--api-server-url="+outside.URL, "--api-server-ca="+ca).Workspace(t)
	if values := w.Token("join", ""); values.URL != outside.URL || !strings.HasPrefix(values.CA, "# for agents") {
		t.Errorf("the values name %s and the CA %.20q", values.URL, values.CA)
	}

	at := w.In("cattle-fleet-system")
	w.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: cattle-fleet-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	install := func() {
		helm := at.Helm3("upgrade", "--install", "drover-agent", agentChart, "--values=-", "--set=labels.env=dev,labels.rack=20240101,clientID=edge")
		helm.Stdin = string(framework.Get[corev1.Secret](w, "join").Data["values"])
		helm.Output()
	}
	install()
	leader := runAgentPod(w, at)
	w.Secret("login", "password", "first")
	w.HelmOp("web", "{targets: [{clusterSelector: {matchLabels: {env: dev, rack: '20240101'}}}], defaultNamespace: apps, "+copying("login")+"}")
	apps := w.In("apps")
	w.Eventually(apps.Deployed("web", 1), w.Ready("HelmOp", "web"), at.Exists("Secret", "fleet-agent-bootstrap"), at.Exists("Lease", "drover-agent"))
	credential := at.Untouched("Secret", "fleet-agent")

	// An upgrade brings the token back, and a new pod beside the old one.
	install()
	successor := runAgentPod(w, at)
	w.Eventually(successor.Says("Waiting for the Lease"))
	if successor.Says("Serving")() == nil {
		t.Error("two agents serve at once")
	}
	framework.NoError(t, leader.Stop())
	w.Secret("login", "password", "second")
	w.Eventually(apps.Data("Secret", "login", "password", "second"), at.Exists("Secret", "fleet-agent-bootstrap"))
	w.Now(credential, apps.Deployed("web", 1), clusterCount(w, 1))
	if joined := framework.List[fleet.Cluster](w)[0]; joined.Spec.ClientID != "edge" || joined.Status.Agent.Namespace != at.NS || joined.Status.Agent.Version == "" {
		t.Errorf("the Cluster has the client ID %q and the agent %+v", joined.Spec.ClientID, joined.Status.Agent)
	}
	if page, err := successor.Fetch(t.Context(), "/metrics"); err != nil || !strings.Contains(page, "drover_") {
		t.Errorf("/metrics has none of Drover's: %v", err)
	}

	// The values have stayed, and do not bring back a Cluster that is deleted. An upgrade does.
	w.Delete(framework.FleetCluster, framework.List[fleet.Cluster](w)[0].Name)
	w.Eventually(successor.Says("does not accept the agent's credential"), clusterCount(w, 0))
	w.Consistently(clusterCount(w, 0), credential)
	install()
	w.Eventually(clusterCount(w, 1), w.Field("HelmOp", "web", ".status.readyClusters", "1"))
	credential = at.Untouched("Secret", "fleet-agent")

	framework.NoError(t, successor.Stop())
	at.Helm3("uninstall", "drover-agent").Output()
	w.Now(credential, apps.Deployed("web", 1), apps.Exists("Secret", "login"))

	for values, want := range map[string]string{
		"tokn: x":                             "tokn",
		"token: x":                            "apiServerURL is required",
		"apiServerURL: https://example.test":  "without a token",
		"{token: x, apiServerURL: host:6443}": "apiServerURL",
		"replicas: two":                       "replicas",
	} {
		helm := at.Helm3("template", agentChart, "--values=-")
		helm.Stdin = values
		if result := helm.Run(); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("the values %q give %q, want %q", values, result.Stderr, want)
		}
	}
	if out := at.Helm3("template", agentChart).Output(); strings.Contains(out, "fleet-agent-bootstrap") || !strings.Contains(out, "kind: Deployment") {
		t.Errorf("without values the chart renders:\n%s", out)
	}
}
