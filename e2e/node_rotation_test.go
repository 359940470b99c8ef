//go:build node

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/e2e/framework"
)

// A database accepts some passwords, and remembers each one that a client has tried, by the path that it called.
type database struct {
	mu       sync.Mutex
	accepted []string
	tried    map[string][]string
}

func (d *database) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, password, _ := r.BasicAuth()
	client := strings.TrimPrefix(r.URL.Path, "/")
	d.tried[client] = append(d.tried[client], password)
	if !slices.Contains(d.accepted, password) {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func (d *database) accept(passwords ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.accepted = passwords
}

// saw checks the passwords that a client has tried, in order. A crashing pod's repeats count once.
func (d *database) saw(client string, want ...string) framework.Check {
	return func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		got := slices.Compact(slices.Clone(d.tried[client]))
		return framework.Expect(slices.Equal(got, want), "%s has logged in with %q, want %q", client, got, want)
	}
}

// awaitOnlyPod waits until a namespace has one pod, and returns a check that this pod has kept running.
func awaitOnlyPod(w *framework.Workspace, at framework.Client) framework.Check {
	w.T.Helper()
	var pods []corev1.Pod
	w.Eventually(func() error {
		pods = framework.List[corev1.Pod](at)
		return framework.Expect(len(pods) == 1, "%s has %d pods", at.NS, len(pods))
	})
	return framework.AllOf(at.Survives("Pod", pods[0].Name),
		at.Field("Pod", pods[0].Name, ".status.containerStatuses[0].restartCount", "0"))
}

// rotatesAPassword has two Clusters, which share the one node and differ in their release's namespace.
func (n *nodeCluster) rotatesAPassword(t *testing.T) {
	db := &database{accepted: []string{"first"}, tried: map[string][]string{}}
	server := httptest.NewServer(db)
	t.Cleanup(server.Close)
	w := n.workspace(t, "rotation")
	w.Set("DATABASE", n.expose(server.URL))
	drover := func(args string) { framework.FollowManual(w.Client, n.binary(), "drover -n rotation "+args) }
	phase := func(want string) framework.Check { return w.Field("Rotation", "db", ".status.phase", want) }

	w.Secret("kubeconfig", "value", string(n.cluster.Kubeconfig()))
	for _, name := range []string{"canary", "prod"} {
		w.Apply(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %s},
spec: {kubeConfigSecret: kubeconfig}}`, name))
	}
	w.Secret("db", "PASSWORD", "first")
	pod := podYAML("orders", "$IMAGE", `args: [login, "$DATABASE/{{ .Release.Namespace }}"],
envFrom: [{secretRef: {name: db}}], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}`, "")
	w.HelmOp("orders", copying("db")+"helm: {values: "+framework.ValuesWith(w, "", pod)+`}
targets: [{clusterName: canary, defaultNamespace: canary}, {clusterName: prod, defaultNamespace: prod}]`)
	w.Apply(`
apiVersion: drover.io/v1alpha1
kind: Rotation
metadata: {name: db}
spec:
  source: {kind: Secret, name: db}
  waves: [{name: canary, clusterName: canary, soak: 2s}, {name: prod, clusterName: prod, approval: true}]
  restart: true
  onFailure: Rollback`)
	canary, prod := w.In("canary"), w.In("prod")
	w.Eventually(w.Ready("HelmOp", "orders"), w.Ready("Rotation", "db"), db.saw("canary", "first"), db.saw("prod", "first"))

	// The right password reaches the canary's pod, and production's only after the approval.
	prodUndisturbed := awaitOnlyPod(w, prod)
	db.accept("first", "second")
	w.Secret("db", "PASSWORD", "second")
	w.Eventually(phase("AwaitingApproval"))
	w.Now(db.saw("canary", "first", "second"), db.saw("prod", "first"), prodUndisturbed)
	drover("approve rotation/db")
	drover("status rotation/db --wait --timeout 3m")
	w.Now(phase("Complete"), db.saw("prod", "first", "second"))
	db.accept("second")

	// A wrong one stops at the canary, even with no approval in its way.
	prodUndisturbed = framework.AllOf(awaitOnlyPod(w, prod), prod.Untouched("Secret", "db"))
	w.Patch("Rotation", "db", "spec: {progressDeadline: 20s, waves: [{name: canary, clusterName: canary}]}")
	w.Secret("db", "PASSWORD", "mistyped")
	w.Eventually(phase("RolledBack"), w.NotReady("Rotation", "db", "canary"), canary.Data("Secret", "db", "PASSWORD", "second"),
		w.Ready("HelmOp", "orders"))
	awaitOnlyPod(w, canary)
	w.Eventually(canary.Field("Deployment", "orders", ".status.readyReplicas", "1"), db.saw("canary", "first", "second", "mistyped", "second"))
	w.Now(prodUndisturbed, db.saw("prod", "first", "second"), canary.Deployed("orders", 1), prod.Deployed("orders", 1))
}
