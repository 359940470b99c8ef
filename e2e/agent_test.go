package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestAgentJoinsByTokenAndStartsAgainWithoutIt(t *testing.T) {
	w := framework.NewWorkspace(t)
	values := w.Token("join", "ttl: 1h")
	if values.URL != w.Server.API.URL || values.CA != string(w.API.CA()) || values.Workspace != w.NS || values.TokenName != "join" {
		t.Errorf("the values name %s, workspace %s and token %s, or another CA", values.URL, values.Workspace, values.TokenName)
	}
	expires := w.Meta("ClusterRegistrationToken", "join").CreationTimestamp.Add(time.Hour).UTC().Format(time.RFC3339)
	w.Eventually(w.Field("ClusterRegistrationToken", "join", ".status.secretName", "join"), w.Field("ClusterRegistrationToken", "join", ".status.expires", expires))

	down := w.On(framework.SharedCluster(t, 0))
	proxy := w.NewProxy(down.API, "")
	agent := w.NewAgent(down.API, proxy.Kubeconfig(), "--label", "env=dev", "--label", "fleet.cattle.io/managed=true")
	// The first attempt dies with the credential in its hands.
	proxy.Inject(sandbox.Fault{Method: http.MethodGet, Path: "/secrets/fleet-agent", Do: func(sandbox.Request) {
		if agent.Says("Joined as")() == nil && strings.Count(agent.Log(), "Starting Drover") == 1 {
			agent.Kill()
		}
	}})
	agent.With(&values).Launch()
	w.Eventually(func() error { return framework.Expect(!agent.Running(), "the agent has not been killed") })
	w.Now(agent.Home.Absent("Secret", "fleet-agent"))
	agent.Launch()

	name := fmt.Sprintf("cluster-%x", sha256.Sum256([]byte(down.UID("Namespace", "kube-system"))))[:len("cluster-")+12]
	w.HelmOp("web", "targets: [{clusterSelector: {matchLabels: {env: dev}}}]")
	w.Eventually(agent.Serving, down.Deployed("web", 1), w.Ready("HelmOp", "web"), w.Ready(framework.FleetCluster, name))
	w.Now(clusterCount(w, 1), w.Field(framework.FleetCluster, name, ".metadata.labels", `{"env":"dev"}`), agent.Home.Absent("Secret", "drover-agent-request"))
	requests := framework.List[fleet.ClusterRegistration](w)
	if len(requests) != 1 || !requests[0].Status.Granted || requests[0].Status.ClusterName != name {
		t.Errorf("the registrations are %+v, want one that is granted", requests)
	}

	w.Delete("ClusterRegistrationToken", "join")
	w.Eventually(w.Absent("Secret", "join"))
	proxy.Forget()
	agent.With(nil).Launch()
	w.Eventually(agent.Serving)
	w.HelmOp("later", "")
	w.Eventually(w.Ready("HelmOp", "later"))
	w.Now(down.Deployed("web", 1))
	if writes := proxy.Writes(agent.Home.NS); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}
	for _, token := range []string{values.Token, credentialOf(agent).token, requests[0].Spec.ClientRandom} {
		if strings.Contains(agent.Log()+w.Server.Log(), token) {
			t.Error("a log shows a token, or the registration's random text")
		}
	}
}

func TestAgentThatIsCutOffRemovesNothingAndCatchesUp(t *testing.T) {
	w := pulledWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	deliverLogin(w, "", one, two)
	if claims := credentialOf(one.Agent).claims(); strings.Contains(claims, `"exp"`) {
		t.Errorf("the credential expires: %s", claims)
	}

	one.Link.Hang()
	two.Link.Cut()
	two.Agent.Launch()
	// What an agent last heard still holds.
	one.Delete("Secret", "login")
	w.Eventually(one.Data("Secret", "login", "password", "first"), two.Agent.Says("cannot reach the management cluster"))
	w.Secret("login", "password", "second")
	w.Within(*framework.WaitLimit+time.Minute, w.NotReady(framework.FleetCluster, "one", "silent"), w.NotReady(framework.FleetCluster, "two", "silent"), w.NotReady("HelmOp", "web", "$NS/one"))
	w.Now(deletedNothing(one.Proxy), deletedNothing(two.Proxy), one.Deployed("web", 1), two.Deployed("web", 1), two.Data("Secret", "login", "password", "first"))

	one.Link.Restore()
	two.Link.Restore()
	w.Eventually(one.Data("Secret", "login", "password", "second"), two.Data("Secret", "login", "password", "second"),
		w.Ready(framework.FleetCluster, "one"), w.Ready(framework.FleetCluster, "two"), w.Ready("HelmOp", "web"))
}

func TestAgentOfADeletedClusterLosesAccessAndRemovesNothing(t *testing.T) {
	w := pulledWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	credential := credentialOf(one.Agent)
	stay := []framework.Check{one.Untouched("Secret", "login"), one.Untouched("ConfigMap", "web"), one.Deployed("web", 1)}

	w.Delete(framework.FleetCluster, "one")
	w.Eventually(credential.mayNot("GET "+fleetAPI+"/namespaces/"+one.ClusterNS+"/bundledeployments"), credential.isUnknown,
		w.Absent("Namespace", one.ClusterNS), one.Agent.Says("does not accept the agent's credential"))
	// Its token is still good, and must not bring the Cluster back.
	w.Consistently(append(stay, deletedNothing(one.Proxy), clusterCount(w, 0))...)
	if left := framework.List[fleet.ClusterRegistration](w); len(left) > 0 || one.Agent.Serving() == nil {
		t.Errorf("the agent says that it is ready, or its registration is left: %v", left)
	}

	// Starting it with the values again does, and the release is adopted.
	one.Agent.Launch()
	w.Secret("login", "password", "second")
	w.Eventually(clusterCount(w, 1), one.Data("Secret", "login", "password", "second"), w.Ready("HelmOp", "web"), credential.isUnknown)
	w.Now(one.Deployed("web", 1))
}

func TestAgentOutlivesItsClusterNamespaceAndFollowsItsCluster(t *testing.T) {
	w := pulledWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	rotate := func(password string) {
		w.Secret("login", "password", password)
		w.Eventually(one.Data("Secret", "login", "password", password), w.Ready("HelmOp", "web"), w.Ready(framework.FleetCluster, "one"))
		w.Now(one.Deployed("web", 1), deletedNothing(one.Proxy))
	}

	old := w.UID("Namespace", one.ClusterNS)
	w.Delete("Namespace", one.ClusterNS)
	w.Eventually(framework.Matches(w, one.ClusterNS, func(n *corev1.Namespace) error { return framework.Expect(n.UID != old, "the namespace is the old one") }))
	rotate("in a new namespace")

	// The server takes the cluster over, and hands it back.
	w.Secret("direct", "value", string(one.API.Kubeconfig()))
	w.Patch(framework.FleetCluster, "one", "spec: {kubeConfigSecret: direct}")
	w.Eventually(credentialOf(one.Agent).mayNot("GET /api/v1/namespaces/"+one.ClusterNS+"/secrets"), one.Agent.Says("kubeConfigSecret"))
	rotate("pushed")
	w.Patch(framework.FleetCluster, "one", "spec: {kubeConfigSecret: null}")
	w.Eventually(one.Agent.Serving)
	rotate("pulled again")

	// A manifest replaces the Cluster, without what the server had noted on it.
	account, claim := credentialOf(one.Agent), w.Meta(framework.FleetCluster, "one").Annotations["drover.io/registration"]
	w.Patch(framework.FleetCluster, "one", "{metadata: {annotations: null}, spec: {redeployAgentGeneration: 1}}")
	w.Eventually(w.Field(framework.FleetCluster, "one", `.metadata.annotations.drover\.io/registration`, claim),
		w.Condition(framework.FleetCluster, "one", "Unsupported", corev1.ConditionTrue, "redeployAgentGeneration"))
	rotate("replaced")
	w.Now(account.may("GET /api/v1/namespaces/" + one.ClusterNS + "/secrets"))

	// The management cluster moves to another address, which is not live at first.
	values, moved := w.Token("moved", ""), w.NewProxy(w.API, "/moved")
	values.URL = moved.URL
	moved.Cut()
	one.Agent.With(&values).Launch()
	w.Eventually(one.Agent.Says("staying with"), one.Agent.Serving)
	moved.Restore()
	w.Eventually(one.Agent.Says("Serving Cluster $NS/one of " + moved.URL))
	one.Link.Cut()
	one.Agent.With(nil).Launch()
	rotate("moved")
	w.Now(clusterCount(w, 1))
}

func TestAgentTriesAgainWithAnotherToken(t *testing.T) {
	w := framework.NewWorkspace(t)
	first, link := w.Token("first", ""), w.NewProxy(w.API, "")
	first.URL = link.URL
	link.Inject(sandbox.Fault{Path: "/namespaces/" + answerNamespace + "/", Status: http.StatusForbidden})
	agent := w.NewAgent(framework.SharedCluster(t, 0), framework.SharedCluster(t, 0).Kubeconfig())
	agent.With(&first).Launch()
	w.Eventually(clusterCount(w, 1))

	second := w.Token("second", "")
	agent.With(&second).Launch()
	w.Eventually(agent.Serving)
	w.Now(clusterCount(w, 1))
}

func TestRestoredRegistrationMakesNoCluster(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	bearerOf(w, w.Token("join", "").Token).register("old", "", fleet.ClusterRegistrationSpec{ClientID: "edge", ClientRandom: w.NS})
	w.Eventually(w.Ready("ClusterRegistration", "old"))
	backup := framework.Get[fleet.ClusterRegistration](w, "old")
	w.Delete(framework.FleetCluster, "edge")
	w.Eventually(clusterCount(w, 0), w.Absent("ClusterRegistration", "old"))

	w.Apply(fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterRegistration, metadata: {name: old, annotations: %s}, spec: %s}",
		framework.ToJSON(backup.Annotations), framework.ToJSON(backup.Spec)))
	w.Eventually(w.Absent("ClusterRegistration", "old"))
	w.Now(clusterCount(w, 0))
}

// fleetAgentAccess is what Fleet makes for an agent that has joined, but for its right to read every Content.
const fleetAgentAccess = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: request-abc, namespace: $OWN, labels: {fleet.cattle.io/managed: "true"}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: request-abc, namespace: $OWN}
rules:
  - {apiGroups: [fleet.cattle.io], resources: [bundledeployments], verbs: [get, list, watch]}
  - {apiGroups: [fleet.cattle.io], resources: [bundledeployments/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: request-abc, namespace: $OWN}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: request-abc}
subjects: [{kind: ServiceAccount, name: request-abc, namespace: $OWN}]`

func TestAgentStartsFromWhatFleetsAgentLeft(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: old}, spec: {clientID: old}}")
	w.Eventually(framework.Matches(w, "old", func(c *fleet.Cluster) error { return framework.Expect(c.Identity() != "", "it has no identity yet") }))
	own := framework.Get[fleet.Cluster](w, "old").Status.Namespace
	w.Set("OWN", own)
	w.Apply(fleetAgentAccess)
	token, err := w.API.AccountToken(t.Context(), own, "request-abc")
	framework.NoError(t, err)
	down, uid := w.On(framework.SharedCluster(t, 0)), w.UID(framework.FleetCluster, "old")
	agent := w.NewAgent(down.API, down.API.Kubeconfig())
	down.Namespace(agent.Home.NS)
	kubeconfig := string(w.API.KubeconfigFor(w.API.URL, token))
	w.Secret("login", "password", "first")
	w.HelmOp("web", copying("login"))

	// Nobody else gets the Cluster in the meantime.
	values := w.Token("join", "")
	bearerOf(w, values.Token).register("early", "join", fleet.ClusterRegistrationSpec{ClientID: "old", ClientRandom: w.NS})
	w.Eventually(w.NotReady("ClusterRegistration", "early", "has joined before"))

	for password, names := range map[string][]string{"whole": {"clusterNamespace", "$NS", "clusterName", "old", "deploymentNamespace", own}, "kubeconfig alone": nil} {
		agent.Home.Secret("fleet-agent", append(names, "kubeconfig", kubeconfig)...)
		untouched := agent.Home.Untouched("Secret", "fleet-agent")
		agent.Launch()
		w.Secret("login", "password", password)
		w.Eventually(down.Data("Secret", "login", "password", password), w.Ready("HelmOp", "web"), w.Ready(framework.FleetCluster, "old"))
		w.Now(untouched, clusterCount(w, 1), w.SameUID(framework.FleetCluster, "old", uid), down.Deployed("web", 1))
	}

	// Replacing the agent ends Fleet's account too.
	w.Patch(framework.FleetCluster, "old", "metadata: {annotations: {drover.io/allow-rejoin: early}}")
	w.Eventually(w.Ready("ClusterRegistration", "early"), bearerOf(w, token).isUnknown)
}

func TestAgentRefusesBadInput(t *testing.T) {
	t.Parallel()
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "values.yaml")
		framework.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return "--values=" + path
	}
	for want, args := range map[string][]string{
		"no such file":          {"agent", "--values=" + filepath.Join(t.TempDir(), "missing.yaml")},
		"no apiServerURL":       {"agent", file("token: hunter2")},
		"line":                  {"agent", file("a: b\ntoken: [hunter2")},
		"larger than 1 MiB":     {"agent", file(strings.Repeat("#", 1<<20+1))},
		"write key=value":       {"agent", "--label=env"},
		"is not valid":          {"agent", "--label=env=two words"},
		"https://host:port":     {"server", "--api-server-url=example.invalid:6443"},
		"neither PEM text nor":  {"server", "--api-server-ca=" + filepath.Join(t.TempDir(), "missing.pem")},
		"holds no PEM certific": {"server", "--api-server-ca=-----BEGIN nothing"},
	} {
		if result := framework.DroverCommand(t, args...).Run(); result.Code != 1 || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%.80q exited with %d and %q, want %q", args, result.Code, result.Stderr, want)
		}
	}
}
