package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const agentLease = "drover-agent-heartbeat-v1"

// requestsReach checks that an endpoint has had so many requests for a path.
func requestsReach(endpoint interface {
	Requests(string) []sandbox.Request
}, path string, want int) framework.Check {
	return func() error {
		got := len(endpoint.Requests(path))
		return framework.Expect(got >= want, "%d requests for %s, want %d", got, path, want)
	}
}

func TestHeartbeatRenewsALeaseAndLeavesTheClusterAlone(t *testing.T) {
	w := framework.NewWorkspace(t)
	down := framework.SharedCluster(t, 0)
	agent, link := w.NewAgent(down, down.Kubeconfig()), w.NewProxy(w.API, "")
	values := w.Token("join", "")
	values.URL, values.ClientID = link.URL, "edge"
	agent.With(&values).Launch()
	w.Eventually(agent.Serving, clusterCount(w, 1))
	for _, request := range w.Server.API.Requests("/namespaces/" + w.NS + "/clusters") {
		isList := request.Method == http.MethodGet && strings.HasSuffix(request.Path, "/clusters")
		if isList && request.Query.Get("fieldSelector") != "spec.clientID=edge" ||
			request.Status == http.StatusBadRequest {
			t.Errorf("the registration caused %s with %v", request, request.Query)
		}
	}

	cluster := framework.List[fleet.Cluster](w)[0]
	own := w.In(cluster.Status.Namespace)
	w.Eventually(w.Ready(framework.FleetCluster, cluster.Name),
		own.Field("Lease", agentLease, ".spec.leaseDurationSeconds", "50"))
	leases := "/apis/coordination.k8s.io/v1/namespaces/" + own.NS + "/leases/"
	w.Now(credentialOf(agent).may("PATCH "+leases+agentLease), credentialOf(agent).mayNot("POST "+leases,
		"PATCH "+leases+"fleet-agent", "PATCH /apis/coordination.k8s.io/v1/namespaces/default/leases/"+agentLease))

	// What the agent finds at its start is reported by the time of its first regular heartbeat.
	renewal := func() {
		link.Forget()
		w.Eventually(requestsReach(link, leases, 1))
	}
	w.Eventually(func() error {
		untouched := w.Untouched(framework.FleetCluster, cluster.Name)
		renewal()
		w.Barrier()
		if writes := link.Writes("/clusters/"); len(writes) > 0 {
			return fmt.Errorf("a heartbeat wrote %v", writes)
		}
		return untouched()
	})

	// An agent that may not renew its Lease reports on the Cluster, as the first ones did.
	link.Inject(sandbox.Fault{Path: leases, Status: http.StatusForbidden})
	seen := framework.Get[fleet.Cluster](w, cluster.Name).Status.Agent.LastSeen
	w.Eventually(framework.Matches(w, cluster.Name, func(c *fleet.Cluster) error {
		return framework.Expect(seen.Before(c.Status.Agent.LastSeen), "lastSeen is still %v", seen)
	}))
	w.Now(agent.Serving, w.Ready(framework.FleetCluster, cluster.Name))
}

func TestAgentIsCalledSilentOnlyOnTheAPIServersWord(t *testing.T) {
	w := framework.NewWorkspace(t)
	w.Apply("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge}, spec: {clientID: edge}}")
	w.Eventually(w.Field(framework.FleetCluster, "edge", ".status.heartbeatSeconds", "15"))
	own := w.In(framework.Get[fleet.Cluster](w, "edge").Status.Namespace)
	renew := func(seconds int) {
		own.Apply(fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s}, "+
			"spec: {leaseDurationSeconds: %d, renewTime: %s}}",
			agentLease, seconds, framework.ToJSON(metav1.NowMicro())))
	}
	reachable := w.Condition(framework.FleetCluster, "edge", "Reachable", corev1.ConditionTrue)
	renew(400)
	w.Patch(framework.FleetCluster, "edge", `status: {agent: {lastSeen: "2020-01-01T00:00:00Z"}}`, "status")
	w.Eventually(reachable)

	path := "/namespaces/" + own.NS + "/leases/" + agentLease
	answer := w.Server.API.Inject(sandbox.Fault{Path: path, Status: http.StatusInternalServerError})
	defer answer()
	renew(1)
	// A server that has just started gives every agent its time first.
	w.Within(*framework.WaitLimit+time.Minute, requestsReach(w.Server.API, path, 3))
	w.Now(reachable)
	answer()
	renewed := framework.Get[coordinationv1.Lease](own, agentLease).Spec.RenewTime.UTC().Format(time.RFC3339)
	w.Within(*framework.WaitLimit+time.Minute, w.NotReady(framework.FleetCluster, "edge", "silent since "+renewed))

	renew(400)
	w.Eventually(reachable)
}

func TestLargeSecretsAreFetchedOnlyWhenListedAndNeverTakenForMissing(t *testing.T) {
	w := framework.NewWorkspace(t)
	one := w.Cluster("one")
	large := func(text string) string { return strings.Repeat(text, 2000) }
	w.Secret("unlisted", "key", large("unlisted"))
	w.Secret("login", "password", large("first"))
	w.ConfigMap("settings", "key", large("first"))
	w.HelmOp("web", "downstreamResources: [{kind: Secret, name: login}, {kind: ConfigMap, name: settings}]")
	w.Eventually(w.Ready("HelmOp", "web"),
		one.Data("Secret", "login", "password", large("first")),
		one.Data("ConfigMap", "settings", "key", large("first")))

	path := "/namespaces/" + w.NS + "/secrets/"
	kept := []framework.Check{one.Untouched("Secret", "login"), w.Ready("HelmOp", "web")}
	reads := len(w.Server.API.Requests(path + "login"))
	answer := w.Server.API.Inject(sandbox.Fault{Method: http.MethodGet, Path: path + "login",
		Status: http.StatusInternalServerError})
	defer answer()
	w.Secret("login", "password", large("other"))
	w.Eventually(requestsReach(w.Server.API, path+"login", reads+3))
	w.Now(kept...)
	answer()
	w.ConfigMap("settings", "key", "small")
	w.Eventually(one.Data("Secret", "login", "password", large("other")),
		one.Data("ConfigMap", "settings", "key", "small"))
	if fetched := w.Server.API.Requests(path + "unlisted"); len(fetched) > 0 {
		t.Errorf("the Secret that nothing lists was fetched: %v", fetched)
	}

	// Fleet never ran here, so the removal does not look for its copies.
	w.Delete("HelmOp", "web")
	w.Eventually(w.Absent("HelmOp", "web"), one.Absent("Secret", "login"))
	if slices.ContainsFunc(one.Proxy.Requests(""), func(r sandbox.Request) bool {
		return strings.Contains(r.Query.Get("labelSelector"), fleet.LabelFleetCopy)
	}) {
		t.Error("the removal listed Fleet's copies")
	}
}

func TestChartLeavesRoomUnderTheMemoryLimitAndQueuesAgentsApart(t *testing.T) {
	w := framework.NewWorkspace(t)
	for _, c := range []struct{ chart, limit, want string }{
		{"drover", "2Gi", "1610612736"}, {"drover", "1.5G", "1125000000"}, {"drover-agent", "1000000000", "750000000"},
	} {
		result := w.Helm3("template", "../charts/"+c.chart, "--set=resources.limits.memory="+c.limit).Run()
		env := rendered[appsv1.Deployment](t, result, "Deployment")[0].Spec.Template.Spec.Containers[0].Env
		if !slices.Contains(env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: c.want}) {
			t.Errorf("%s with a limit of %s has %v, want GOMEMLIMIT=%s", c.chart, c.limit, env, c.want)
		}
		schemas := rendered[flowcontrolv1.FlowSchema](t, result, "FlowSchema")
		if c.chart == "drover" && len(schemas) != 2 {
			t.Errorf("the chart has %d FlowSchemas, want one for heartbeats and one for the rest", len(schemas))
		}
	}
}
