package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

func TestLeaderOutlastsAShortOutage(t *testing.T) {
	t.Parallel()
	t.Run("server", func(t *testing.T) {
		w := framework.NewWorkspace(t)
		// Its caches never fill, so it does nothing beside the shared server.
		proxy := w.NewProxy(w.API, "")
		proxy.Inject(sandbox.Fault{Path: "/api/v1/configmaps", Status: http.StatusForbidden})
		server, err := framework.Sandbox(t).Daemon("server", framework.Binary(t), proxy.Kubeconfig(),
			"server", "--controllers=helmchart", "--skip-crds", "--leader-elect-namespace="+w.NS)
		framework.NoError(t, err)
		t.Cleanup(func() { server.Kill() })
		outlastsOutage(w, server, proxy, "drover-helmchart")
	})
	t.Run("agent", func(t *testing.T) {
		w := framework.NewWorkspace(t)
		proxy := w.NewProxy(w.API, "")
		agent := w.NewAgent(w.API, proxy.Kubeconfig(), "--leader-elect=true")
		outlastsOutage(w, agent.Daemon, proxy, agent.Home.NS+"/drover-agent")
	})
}

func outlastsOutage(w *framework.Workspace, leader *sandbox.Daemon, proxy *sandbox.Proxy, lease string) {
	framework.NoError(w.T, leader.Start())
	w.Eventually(w.Field("Lease", lease, ".spec.leaseDurationSeconds", "30"))

	// The outage starts with a renewal, which is when the least of the Lease is left.
	var since atomic.Pointer[time.Time]
	const outage = 12 * time.Second
	proxy.Inject(sandbox.Fault{Status: http.StatusServiceUnavailable, Match: func(r sandbox.Request) bool {
		if !strings.Contains(r.Path, "/leases/") {
			return false
		}
		since.CompareAndSwap(nil, new(time.Now()))
		return time.Since(*since.Load()) < outage
	}})
	w.Within(*framework.WaitLimit+2*outage, framework.Matches(w, lease, func(lease *coordinationv1.Lease) error {
		start := since.Load()
		return framework.Expect(start != nil && lease.Spec.RenewTime.After(start.Add(outage/2)), "the Lease was not renewed:\n%s", leader.Log())
	}))
	framework.NoError(w.T, framework.Expect(leader.Running(), "the leader has ended:\n%s", leader.Log()))
}
