package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-io/drover/e2e/framework"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

func TestAgentReachesOnlyItsOwnCluster(t *testing.T) {
	w := pulledWorkspace(t)
	one, two := w.Cluster("one"), w.Cluster("two")
	// bundle deploys files to one cluster, and returns the request for their Content.
	bundle := func(s *framework.Cluster, value string) string {
		w.Apply(fmt.Sprintf(`
apiVersion: fleet.cattle.io/v1alpha1
kind: Bundle
metadata: {name: for-%s}
spec:
  defaultNamespace: $NS
  targets: [{clusterName: %[1]s}]
  resources: [{name: map.yaml, content: '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}, "data": {"key": "$NS-%s"}}'}]`, s.Name, value))
		w.Eventually(s.Data("ConfigMap", "map", "key", "$NS-"+value), w.Ready("Bundle", "for-"+s.Name))
		return "GET " + fleetAPI + "/contents/" + w.In(s.ClusterNS).Meta("BundleDeployment", "for-"+s.Name).Labels[fleet.LabelContent]
	}
	agent := credentialOf(one.Agent)
	theirs := bundle(two, "theirs")
	w.Now(agent.mayNot(theirs))
	first := bundle(one, "first")
	w.Set("OWN", "namespaces/"+one.ClusterNS)
	w.Set("OTHER", "namespaces/"+two.ClusterNS)
	w.Set("FLEET", fleetAPI)

	w.Now(agent.may(first, "GET $FLEET/$OWN/bundledeployments", "GET /api/v1/$OWN/secrets", "GET /api/v1/$OWN/configmaps",
		"PATCH $FLEET/$OWN/bundledeployments/for-one/status", "GET $FLEET/namespaces/$NS/clusters/one", "PATCH $FLEET/namespaces/$NS/clusters/one/status"))
	w.Now(agent.mayNot(theirs, "GET $FLEET/contents",
		"GET $FLEET/$OTHER/bundledeployments", "GET $FLEET/$OTHER/bundledeployments/for-two", "PATCH $FLEET/$OTHER/bundledeployments/for-two/status",
		"GET /api/v1/$OTHER/secrets", "GET /api/v1/$OTHER/configmaps", "GET /api/v1/$OTHER", "GET /api/v1/secrets", "GET $FLEET/bundledeployments",
		"GET $FLEET/namespaces/$NS/clusters", "GET $FLEET/namespaces/$NS/clusters/two", "PATCH $FLEET/namespaces/$NS/clusters/two/status",
		"GET $FLEET/namespaces/$NS/bundles", "GET /api/v1/namespaces/$NS/secrets/agents", "GET $FLEET/namespaces/$NS/clusterregistrations",
		"GET /api/v1/namespaces/drover-agent-accounts/secrets", "GET /api/v1/namespaces/"+answerNamespace+"/secrets",
		// It cannot ask for more, by its labels or otherwise.
		"PATCH $FLEET/namespaces/$NS/clusters/one", "PATCH $FLEET/$OWN/bundledeployments/for-one", "POST $FLEET/$OWN/bundledeployments",
		"POST /api/v1/$OWN/secrets", "POST $FLEET/namespaces/$NS/clusterregistrations"))

	// A time that the API server took, and that Go cannot decode, would stop every list of Clusters.
	err := agent.client.Patch(types.MergePatchType).AbsPath(fleetAPI, "namespaces", w.NS, "clusters/one/status").Param("dryRun", "All").
		Body([]byte(`{"status": {"agent": {"lastSeen": "2030-01-01t00:00:00z"}}}`)).Do(t.Context()).Error()
	if !apierrors.IsInvalid(err) {
		t.Errorf("a time in lower case gives %v, want a refusal", err)
	}

	second := bundle(one, "second")
	w.Eventually(agent.may(second), agent.mayNot(first))
	w.Delete("Bundle", "for-one")
	w.Eventually(one.Absent("ConfigMap", "map"), agent.mayNot(second, theirs))
}

func TestTokenHolderTakesOverNoCluster(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Cluster("pushed")
	w.Patch(framework.FleetCluster, "pushed", "spec: {clientID: pushed}")
	w.Placement = framework.Pulled
	one := w.Cluster("pulled")
	holder, victim := bearerOf(w, w.Token("agents", "").Token), framework.List[fleet.ClusterRegistration](w)[0]
	w.Apply(`
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: twin-a}, spec: {clientID: twin}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: twin-b}, spec: {clientID: twin}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: cluster-ba7816bf8f01}}`)
	w.Eventually(w.Condition(framework.FleetCluster, "cluster-ba7816bf8f01", "Reachable", corev1.ConditionFalse))

	for name, c := range map[string]struct{ token, id, random, reason string }{
		"pushed":   {"agents", "pushed", w.NS, "kubeConfigSecret"},
		"pulled":   {"agents", "pulled", w.NS, "has joined before"},
		"replayed": {"agents", "pulled", victim.Spec.ClientRandom, "collected already"},
		"twin":     {"agents", "twin", w.NS, "several Clusters"},
		// The Cluster above has the name that this ID would get.
		"by-name":  {"agents", "abc", w.NS, "a Cluster with another"},
		"empty":    {"agents", "", w.NS, "required"},
		"no-token": {"gone", "new", w.NS, "expired or is deleted"},
	} {
		answer := holder.register(name, c.token, fleet.ClusterRegistrationSpec{ClientID: c.id, ClientRandom: c.random, ClusterLabels: map[string]string{"taken": "true"}})
		w.Eventually(w.NotReady("ClusterRegistration", name, "Refused", c.reason))
		w.Now(w.In(answerNamespace).Absent("Secret", answer), holder.mayNot(readAnswer(answer)))
	}
	w.Eventually(w.Event(framework.FleetCluster, "pulled", "RegistrationRefused"))

	w.Set("FLEET", fleetAPI+"/namespaces/"+w.NS)
	w.Now(clusterCount(w, 5), holder.mayNot(
		"GET $FLEET/clusterregistrations", "GET $FLEET/clusterregistrations/"+victim.Name, "PATCH $FLEET/clusterregistrations/pulled/status",
		"DELETE $FLEET/clusterregistrations/"+victim.Name, "GET $FLEET/clusters", "GET $FLEET/clusters/pulled", "GET $FLEET/clusterregistrationtokens",
		"GET /api/v1/namespaces/$NS/secrets/pushed-kubeconfig", "GET /api/v1/namespaces/"+one.ClusterNS+"/secrets",
		"GET /api/v1/namespaces/"+answerNamespace+"/secrets", "GET /api/v1/namespaces/"+answerNamespace+"/configmaps",
		"GET /apis/rbac.authorization.k8s.io/v1/namespaces/"+answerNamespace+"/roles",
		"POST "+fleetAPI+"/namespaces/fleet-local/clusterregistrations"))
	w.Now(credentialOf(one.Agent).may("GET $FLEET/clusters/pulled"), one.Agent.Serving)
}

func TestPreparedClusterIsJoinedOnceAndRetriesAreIdempotent(t *testing.T) {
	w := framework.NewWorkspace(t)
	holder, stranger := bearerOf(w, w.Token("join", "").Token), bearerOf(w, w.Token("other", "").Token)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: prepared, labels: {env: prod}}, spec: {clientID: edge}}")
	answers := map[string]fleet.ClusterRegistrationSpec{}
	for i := range 4 {
		spec := fleet.ClusterRegistrationSpec{ClientID: "edge", ClientRandom: fmt.Sprint(w.NS, i), ClusterLabels: map[string]string{"env": "dev"}}
		answers[holder.register(fmt.Sprint("racer-", i), "join", spec)] = spec
	}
	w.Eventually(func() error {
		var granted, refused int
		for _, request := range framework.List[fleet.ClusterRegistration](w) {
			if request.Status.Granted {
				granted++
			} else if strings.Contains(framework.ToJSON(request.Status), "has joined before") {
				refused++
			}
		}
		return framework.Expect(granted == 1 && refused == 3, "%d are granted and %d refused", granted, refused)
	})
	var offered []string
	for answer := range answers {
		if w.In(answerNamespace).Exists("Secret", answer)() == nil {
			offered = append(offered, answer)
		}
	}
	if len(offered) != 1 {
		t.Fatalf("%d credentials are on offer", len(offered))
	}
	answer, at := offered[0], w.In(answerNamespace)
	w.Eventually(holder.may(readAnswer(answer)))
	w.Now(stranger.mayNot(readAnswer(answer)), w.Field(framework.FleetCluster, "prepared", ".metadata.labels.env", "prod"))

	same := at.Untouched("Secret", answer)
	holder.register("retry", "join", answers[answer])
	w.Eventually(w.Ready("ClusterRegistration", "retry"), w.Field("ClusterRegistration", "retry", ".status.clusterName", "prepared"))
	data := framework.Get[corev1.Secret](at, answer).Data
	if string(data["clusterName"]) != "prepared" || string(data["clusterNamespace"]) != w.NS || strings.Contains(w.Server.Log(), answer) {
		t.Errorf("the credential is for Cluster %s/%s, or the server's log has its name", data["clusterNamespace"], data["clusterName"])
	}
	w.Now(same, clusterCount(w, 1), bearerOf(w, string(data["token"])).may("GET /api/v1/namespaces/"+string(data["deploymentNamespace"])+"/secrets"))
}

func TestAgentIsReplacedOnlyWhenThatIsAllowed(t *testing.T) {
	w := pulledWorkspace(t)
	one := w.Cluster("one")
	deliverLogin(w, "", one)
	old, first := credentialOf(one.Agent), framework.List[fleet.ClusterRegistration](w)[0].Name
	one.Agent.Kill()
	one.Agent.Home.Delete("Secret", "fleet-agent")
	one.Agent.Launch()
	w.Eventually(one.Agent.Says("drover.io/allow-rejoin=request-"))
	_, name, _ := strings.Cut(one.Agent.Log(), "drover.io/allow-rejoin=")
	name = name[:len(first)]

	// One who lies in wait gains nothing by the permission.
	bearerOf(w, w.Token("agents", "").Token).register("a-rival", "agents", fleet.ClusterRegistrationSpec{ClientID: "one", ClientRandom: w.NS})
	w.Eventually(w.NotReady("ClusterRegistration", "a-rival", "has joined before"))
	w.Patch(framework.FleetCluster, "one", "metadata: {annotations: {drover.io/allow-rejoin: "+name+"}}")
	w.Secret("login", "password", "second")
	w.Eventually(one.Data("Secret", "login", "password", "second"), w.Ready("HelmOp", "web"), old.isUnknown, w.Absent("ClusterRegistration", first))
	w.Now(w.NotReady("ClusterRegistration", "a-rival", "has joined before"), clusterCount(w, 1), one.Deployed("web", 1))
	if _, open := w.Meta(framework.FleetCluster, "one").Annotations["drover.io/allow-rejoin"]; open {
		t.Error("the permission is not used up")
	}
}

func TestTokenThatExpiresLosesAccess(t *testing.T) {
	w := framework.NewWorkspace(t)
	const register = "POST " + fleetAPI + "/namespaces/$NS/clusterregistrations"
	values := w.Token("short", "ttl: 1h")
	holder := bearerOf(w, values.Token)
	answer := holder.register("in-time", "", fleet.ClusterRegistrationSpec{ClientID: "edge", ClientRandom: w.NS})
	w.Eventually(holder.may(readAnswer(answer)))

	ttl := int(w.Meta("ClusterRegistration", "in-time").CreationTimestamp.Sub(w.Meta("ClusterRegistrationToken", "short").CreationTimestamp.Time).Seconds()) + 4
	w.Patch("ClusterRegistrationToken", "short", fmt.Sprintf("spec: {ttl: %ds}", ttl))
	w.Eventually(w.Absent("ClusterRegistrationToken", "short"), w.Absent("Secret", "short"), holder.mayNot(register, readAnswer(answer)))
	// A new token of that name does not revive it.
	w.Token("short", "")
	w.Eventually(holder.isUnknown)

	agent := w.NewAgent(framework.SharedCluster(t, 0), framework.SharedCluster(t, 0).Kubeconfig())
	agent.With(&values).Launch()
	w.Eventually(agent.Says("expired or was deleted"))
	w.Now(clusterCount(w, 1))
}

func TestTokenLeavesAnothersSecretAndNeedsNoTokenController(t *testing.T) {
	w := framework.NewWorkspace(t)
	// Kubernetes' token controller adds this key, so that is the one writer which the policy stops.
	refuseSecrets(w, w.Client, "has(object.data) && 'ca.crt' in object.data", "'no token controller'", &corev1.Secret{StringData: map[string]string{"ca.crt": "probe"}})
	w.Secret("join", "mine", "true")
	untouched := w.Untouched("Secret", "join")
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterRegistrationToken, metadata: {name: join}, spec: {}}")
	w.Eventually(w.NotReady("ClusterRegistrationToken", "join", "was not created by Drover"))
	w.Now(untouched)

	w.Delete("Secret", "join")
	bearerOf(w, w.Token("join", "").Token).register("first", "join", fleet.ClusterRegistrationSpec{ClientID: "edge", ClientRandom: w.NS})
	w.Eventually(w.Ready("ClusterRegistrationToken", "join"), w.Ready("ClusterRegistration", "first"))
}

func TestAccessEndsForWhatWentWhileTheServerWasDown(t *testing.T) {
	w := framework.SerialWorkspace(t)
	w.Placement = framework.Pulled
	gone, stays := w.Cluster("gone"), w.Cluster("stays")
	deliverLogin(w, "", gone, stays)
	holder, credential := bearerOf(w, w.Token("agents", "").Token), credentialOf(gone.Agent)
	untouched := []framework.Check{gone.Untouched("Secret", "login"), gone.Deployed("web", 1), stays.Deployed("web", 1), clusterCount(w, 1)}
	w.WhileDown(func() {
		forceAway(w.Client, framework.FleetCluster, "gone")
		w.Delete("ClusterRegistrationToken", "agents")
		w.Server.API.Forget()
	})
	w.Eventually(w.Absent("Secret", "agents"), holder.mayNot("POST "+fleetAPI+"/namespaces/$NS/clusterregistrations"),
		credential.mayNot("GET /api/v1/namespaces/"+gone.ClusterNS+"/secrets"))
	w.Secret("login", "password", "second")
	w.Eventually(stays.Data("Secret", "login", "password", "second"))
	w.Consistently(untouched...)
	if writes := w.Server.API.Writes(stays.ClusterNS + "/role"); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}
}
