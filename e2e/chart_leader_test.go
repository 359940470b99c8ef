package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/release"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// replacesItsLeader ends a leader in each of three ways, always in the middle of an upgrade on the local Cluster.
func (s shipment) replacesItsLeader(t *testing.T) {
	s.install(t, "drover", `{replicas: 2, logFormat: json, debug: true, pprof: true,
		leaderElection: {leaseDuration: 15s, renewDeadline: 10s, retryPeriod: 2s}}`)
	leader := s.replica(t)
	// The workspace must not start a replica again that has ended.
	leader.ExpectDown(true)
	w := leader.WorkspaceNamed(t, "fleet-local")
	replicas := []*framework.Installation{leader}
	upgrade := func(round string) {
		w.HelmOp("web", "{defaultNamespace: apps, targets: null, helm: {values: {round: "+round+"}}}")
	}
	apps := w.In("apps")

	upgrade("first")
	w.Eventually(w.Field("Cluster.fleet.cattle.io", "local", ".metadata.labels.name", "local"), w.Field("ClusterGroup", "default", ".status.clusterCount", "1"),
		w.Ready("HelmOp", "web"), apps.Deployed("web", 1))
	_, err := leader.Fetch(t.Context(), "/debug/pprof/heap")
	framework.NoError(t, err)
	if result := w.Drover("detach").Run(); result.Code == 0 || !strings.Contains(result.Stderr, "holds the Lease kube-system/drover-fleet") {
		t.Errorf("detach did not refuse: %+v", result)
	}

	handOver := func(round string, end func(old *framework.Installation, letThrough func())) {
		t.Helper()
		old, standby := leader, s.replica(t)
		replicas = append(replicas, standby)
		var overlap, held atomic.Pointer[sandbox.Request]
		// Only the first fault that matches applies, so this one must be gone when the standby has its turn to be ended.
		defer standby.API.Inject(sandbox.Fault{
			Match: func(r sandbox.Request) bool { return r.IsWrite() && !strings.Contains(r.Path, "/leases") },
			Do: func(r sandbox.Request) {
				// A leader that has given up its Leases may take a moment more to exit.
				if old.Running() && !strings.Contains(old.Log(), `"msg":"Stopped"`) {
					overlap.Store(&r)
				}
			},
		})()
		letThrough := old.API.Inject(sandbox.Fault{Method: http.MethodPatch, Path: "/apps/configmaps/web", Hang: true, Do: func(r sandbox.Request) { held.Store(&r) }})
		upgrade(round)
		w.Eventually(func() error { return framework.Expect(held.Load() != nil, "no upgrade is under way") }, apps.Release("web", 0, release.StatusPendingUpgrade))
		isLease := func(r sandbox.Request) bool { return strings.Contains(r.Path, "/leases") }
		if writes := slices.DeleteFunc(standby.API.Writes(""), isLease); len(writes) > 0 {
			t.Errorf("a replica that stands by wrote: %v", writes)
		}

		end(old, letThrough)
		w.Within(*framework.WaitLimit+30*time.Second, func() error { return framework.Expect(!old.Running(), "the old leader still runs") },
			apps.Values("web", "{round: "+round+"}"), apps.Deployed("web", 0), w.Ready("HelmOp", "web"))
		if r := overlap.Load(); r != nil {
			t.Errorf("the new leader sent %s while the old one was at work", r)
		}
		leader = standby
	}

	holder := func() string {
		return *framework.Get[coordinationv1.Lease](w, "kube-system/drover-fleet").Spec.HolderIdentity
	}
	handOver("stopped", func(old *framework.Installation, letThrough func()) {
		stopping := holder()
		old.Signal(syscall.SIGTERM)
		letThrough()
		w.Eventually(func() error { return framework.Expect(!old.Running(), "SIGTERM is ignored") })
		w.Now(func() error { return framework.Expect(old.State().Success(), "it ended with %s", old.State()) }, apps.Deployed("web", 2))
		// The next leader need not wait for the Leases to run out.
		w.Now(func() error { return framework.Expect(holder() != stopping, "%s still holds its Lease", stopping) })
	})
	handOver("killed", func(old *framework.Installation, _ func()) { old.Halt() })
	handOver("partitioned", func(old *framework.Installation, _ func()) {
		old.API.Inject(sandbox.Fault{Path: "/leases/", Status: http.StatusServiceUnavailable})
		w.Eventually(func() error { return framework.Expect(!old.Running(), "a leader without a Lease runs on") })
		w.Now(func() error {
			return framework.Expect(!old.State().Success() && strings.Contains(old.Log(), "lost the Lease"), "it ended with %s", old.State())
		})
	})

	for _, replica := range replicas {
		for line := range strings.Lines(replica.Log()) {
			var entry struct{ Level, Msg, Time string }
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level == "" || entry.Msg == "" || entry.Time == "" {
				t.Errorf("this is no JSON log line: %s", line)
			}
		}
	}
}

func TestServerThatCannotWorkSaysWhy(t *testing.T) {
	w := framework.NewWorkspace(t)
	// Its caches never fill, so it does nothing beside the shared server.
	proxy := w.NewProxy(w.API, "")
	proxy.Inject(sandbox.Fault{Path: "/api/v1/configmaps", Status: http.StatusForbidden})
	leases := w.NS + "-leases"
	server, err := framework.Sandbox(t).Daemon("server", framework.Binary(t), proxy.Kubeconfig(), "server", "--controllers=helmchart", "--skip-crds", "--leader-elect-namespace="+leases)
	framework.NoError(t, err)
	t.Cleanup(func() { server.Kill() })
	framework.NoError(t, server.Start())
	says := func(text string) framework.Check {
		return func() error {
			return framework.Expect(strings.Contains(server.Log(), text), "the server has not said %q:\n%s", text, server.Log())
		}
	}
	w.Eventually(says("(" + leases + "/drover-helmchart): namespaces"))

	w.Namespace(leases)
	w.Eventually(says("Failed to watch (*v1.ConfigMap)"))
	if _, err := server.Fetch(t.Context(), "/readyz"); err == nil {
		t.Error("a leader without its caches is ready")
	}
}
