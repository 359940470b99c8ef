package e2e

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
func (w *workspace) Token(name, spec string) (values joinValues) {
	w.t.Helper()
	w.applyMerged("fleet.cattle.io/v1alpha1", "ClusterRegistrationToken", name, "{}", spec)
	w.Eventually(matches(w, name, func(secret *corev1.Secret) error { return yaml.UnmarshalStrict(secret.Data["values"], &values) }))
	return values
}

// An agentProcess is a `drover agent` that ends with the test.
type agentProcess struct {
	*sandbox.Daemon
	// Home is the agent's namespace. Each has its own, since many share a cluster.
	Home place
	w    *workspace
}

var agentCount atomic.Int64

// NewAgent prepares an agent that reaches its own cluster with a kubeconfig.
func (w *workspace) NewAgent(cluster *sandbox.Cluster, kubeconfig []byte, args ...string) *agentProcess {
	w.t.Helper()
	daemon, err := theSandbox(w.t).Daemon("agent", w.Server.Path, kubeconfig, append([]string{"agent", "--debug", "--leader-elect=false"}, args...)...)
	noError(w.t, err)
	a := &agentProcess{Daemon: daemon, Home: w.On(cluster).In(fmt.Sprintf("agent-%04d", agentCount.Add(1))), w: w}
	a.Env = append(a.Env, "DROVER_AGENT_NAMESPACE="+a.Home.NS, "GOGC=400")
	w.t.Cleanup(func() {
		a.Kill()
		if log := a.Log(); w.t.Failed() {
			w.t.Logf("the log of %s:\n%s", a.Home.NS, log[max(0, len(log)-4000):])
		}
	})
	return a
}

// With gives the agent's next start these values, or none for nil.
func (a *agentProcess) With(values *joinValues) *agentProcess {
	a.w.t.Helper()
	var args []string
	for _, arg := range a.Args {
		if !strings.HasPrefix(arg, "--values=") {
			args = append(args, arg)
		}
	}
	if values != nil {
		file, err := theSandbox(a.w.t).WriteFile("values.json", []byte(toJSON(values)))
		noError(a.w.t, err)
		args = append(args, "--values="+file)
	}
	a.Args = args
	return a
}

// Launch starts the agent, or restarts it, and waits for nothing.
func (a *agentProcess) Launch() {
	a.w.t.Helper()
	noError(a.w.t, a.Stop())
	noError(a.w.t, a.Start())
}

// Serving checks /readyz.
func (a *agentProcess) Serving() error {
	_, err := a.Fetch(a.w.t.Context(), "/readyz")
	return err
}

// Says checks the agent's log.
func (a *agentProcess) Says(text string) check {
	return func() error {
		return expect(strings.Contains(a.Log(), a.w.Expand(text)), "the agent has not said %q", text)
	}
}

// joinPulled prepares the Cluster, so that it has the test's name for it, and has an agent claim that.
func joinPulled(w *workspace, s *site, labels map[string]string) {
	w.t.Helper()
	w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %q, labels: %s}, spec: {clientID: %q}}", s.Name, toJSON(labels), s.Name))
	s.Link = w.NewProxy(w.API, "")
	values := w.Token("agents", "")
	values.URL, values.ClientID = s.Link.URL, s.Name
	s.Agent = w.NewAgent(s.API, s.Proxy.Kubeconfig())
	s.Agent.With(&values).Launch()
	w.Eventually(w.Condition(fleetCluster, s.Name, "Reachable", corev1.ConditionTrue))
	s.Proxy.Forget()
}
