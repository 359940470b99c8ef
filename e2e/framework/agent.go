package framework

import (
	"fmt"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/drover-io/drover/e2e/sandbox"
)

// joinValues are what a ClusterRegistrationToken yields, and what a user may add.
type joinValues struct {
	URL             string `json:"apiServerURL"`
	CA              string `json:"apiServerCA"`
	Token           string `json:"token"`
	TokenName       string `json:"tokenName"`
	Workspace       string `json:"clusterNamespace"`
	AnswerNamespace string `json:"systemRegistrationNamespace"`
	ClientID        string `json:"clientID,omitempty"`
}

// Token applies a ClusterRegistrationToken, and waits for its values.
func (w *Workspace) Token(name, spec string) (values joinValues) {
	w.T.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "ClusterRegistrationToken", name, "{}", spec)
	w.Eventually(Matches(w, name, func(secret *corev1.Secret) error { return yaml.UnmarshalStrict(secret.Data["values"], &values) }))
	return values
}

// An Agent is a `drover agent` that ends with the test.
type Agent struct {
	*sandbox.Daemon
	// Home is the agent's namespace. Each has its own, since many share a cluster.
	Home      Client
	Workspace *Workspace
}

var agentCount atomic.Int64

// NewAgent prepares an agent that reaches its own cluster with a kubeconfig.
func (w *Workspace) NewAgent(cluster *sandbox.Cluster, kubeconfig []byte, args ...string) *Agent {
	w.T.Helper()
	daemon, err := Sandbox(w.T).Daemon("agent", w.Server.Path, kubeconfig, append([]string{"agent", "--debug", "--leader-elect=false"}, args...)...)
	NoError(w.T, err)
	a := &Agent{Daemon: daemon, Home: w.On(cluster).In(fmt.Sprintf("agent-%04d", agentCount.Add(1))), Workspace: w}
	a.Env = append(a.Env, "DROVER_AGENT_NAMESPACE="+a.Home.NS, "GOGC=400")
	w.T.Cleanup(func() {
		a.Kill()
		if log := a.Log(); w.T.Failed() {
			w.T.Logf("the log of %s:\n%s", a.Home.NS, log[max(0, len(log)-4000):])
		}
	})
	return a
}

// With gives the agent's next start these values, or none for nil.
func (a *Agent) With(values *joinValues) *Agent {
	a.Workspace.T.Helper()
	var args []string
	for _, arg := range a.Args {
		if !strings.HasPrefix(arg, "--values=") {
			args = append(args, arg)
		}
	}
	if values != nil {
		file, err := Sandbox(a.Workspace.T).WriteFile("values.json", []byte(ToJSON(values)))
		NoError(a.Workspace.T, err)
		args = append(args, "--values="+file)
	}
	a.Args = args
	return a
}

// Launch starts the agent, or restarts it, and waits for nothing.
func (a *Agent) Launch() {
	a.Workspace.T.Helper()
	NoError(a.Workspace.T, a.Stop())
	NoError(a.Workspace.T, a.Start())
}

// Serving checks /readyz.
func (a *Agent) Serving() error {
	_, err := a.Fetch(a.Workspace.T.Context(), "/readyz")
	return err
}

// Says checks the agent's log.
func (a *Agent) Says(text string) Check {
	return func() error {
		return Expect(strings.Contains(a.Log(), a.Workspace.Expand(text)), "the agent has not said %q", text)
	}
}

// joinPulled prepares the Cluster, so that it has the test's name for it, and has an agent claim that.
func joinPulled(w *Workspace, s *Cluster, labels map[string]string) {
	w.T.Helper()
	w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %q, labels: %s}, spec: {clientID: %q}}", s.Name, ToJSON(labels), s.Name))
	s.Link = w.NewProxy(w.API, "")
	values := w.Token("agents", "")
	values.URL, values.ClientID = s.Link.URL, s.Name
	s.Agent = w.NewAgent(s.API, s.Proxy.Kubeconfig())
	s.Agent.With(&values).Launch()
	w.Eventually(w.Condition(FleetCluster, s.Name, "Reachable", corev1.ConditionTrue))
	s.Proxy.Forget()
}
