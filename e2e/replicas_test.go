package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// gaugeOf returns a server's value of a metric that has one series, or -1 if it does not answer.
func gaugeOf(ctx context.Context, server *sandbox.Daemon, name string) int {
	page, err := server.Fetch(ctx, "/metrics")
	match := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (\d+)$`).FindStringSubmatch(page)
	if err != nil || match == nil {
		return -1
	}
	value, _ := strconv.Atoi(match[1])
	return value
}

// shareTheSlices checks that the servers have all 16 slices between them, in equal shares.
func shareTheSlices(ctx context.Context, servers ...*sandbox.Daemon) framework.Check {
	return func() error {
		var counts []int
		sum := 0
		for _, server := range servers {
			counts = append(counts, gaugeOf(ctx, server, "drover_slices"))
			sum += counts[len(counts)-1]
		}
		return framework.Expect(sum == 16 && slices.Max(counts)-slices.Min(counts) <= 1, "the servers have %v slices", counts)
	}
}

func TestReplicasShareThePushedClusters(t *testing.T) {
	t.Parallel()
	const lease = 15 * time.Second
	patience := *framework.WaitLimit + 2*lease
	management := framework.NewCluster(t)
	args := append(framework.ElectionArgs(lease), "--controllers=fleet", "--skip-local-cluster")
	in := framework.NewInstallation(t, management, args...)
	w := in.WorkspaceNamed(t, "shop")
	w.Eventually(shareTheSlices(t.Context(), in.Daemon))
	leader, follower := in.Daemon, in.AddReplica(t)
	w.Eventually(shareTheSlices(t.Context(), leader, follower))

	// A leader keeps its first slices, and these are in 1 and 14. Both stand for the same cluster.
	kept, moved := w.ClusterOn(management, "north"), w.ClusterOn(management, "east")
	declare := func(round int) {
		w.HelmOp("web", fmt.Sprintf(`{helm: {values: {round: %d}},
  targets: [{clusterName: north, defaultNamespace: kept}, {clusterName: east, defaultNamespace: moved}]}`, round))
	}
	has := func(round int) framework.Check {
		values := fmt.Sprintf("{round: %d}", round)
		return framework.AllOf(kept.In("kept").Values("web", values), moved.In("moved").Values("web", values), w.Ready("HelmOp", "web"))
	}
	declare(1)
	w.Patch("HelmOp", "web", "metadata: {labels: {fleet.cattle.io/shard-ref: east}}")
	w.Eventually(has(1))
	check := w.Drover("check", "-f", "-")
	check.Stdin = w.Kubectl("get", "helmop", "web", "-o", "yaml").Output()
	check.Run().MustSay(t, "shards are not needed")
	for _, server := range []*sandbox.Daemon{leader, follower} {
		page, err := server.Fetch(t.Context(), "/metrics")
		framework.NoError(t, err)
		const once = `drover_helm_operations_total{operation="install",result="success"} 1` + "\n"
		framework.NoError(t, framework.Expect(strings.Contains(page, once), "%s has not installed one release", server.URL))
	}
	moved.Proxy.Cut()
	w.Eventually(w.Condition(framework.FleetCluster, moved.Name, "Reachable", "False"))
	moved.Proxy.Restore()
	w.Eventually(w.Ready(framework.FleetCluster, moved.Name), has(1))

	// The follower is frozen in the middle of an upgrade. It continues when the leader has deployed a later one.
	var frozen atomic.Bool
	moved.Proxy.Inject(sandbox.Fault{Method: http.MethodPost, Path: "/moved/secrets", Times: 1, Do: func(sandbox.Request) {
		follower.Signal(syscall.SIGSTOP)
		frozen.Store(true)
	}})
	declare(2)
	w.Eventually(func() error { return framework.Expect(frozen.Load(), "no upgrade is under way") })
	declare(3)
	w.Within(patience, shareTheSlices(t.Context(), leader), has(3))
	untouched := framework.AllOf(moved.In("moved").Untouched("ConfigMap", "web"),
		moved.In("moved").Deployed("web", moved.In("moved").Revision("web")))
	moved.Proxy.Forget()
	follower.Signal(syscall.SIGCONT)
	w.Within(patience, func() error {
		return framework.Expect(strings.Contains(follower.Log(), "has lost its Lease"), "the follower has not noticed")
	}, shareTheSlices(t.Context(), leader, follower), w.Field(framework.FleetCluster, moved.Name, ".status.push.swept", "true"))
	for _, write := range moved.Proxy.Writes("/namespaces/moved/") {
		t.Errorf("after the freeze, the release got %s", write)
	}
	w.Now(untouched)

	// A leader of a version without slices pushes to every cluster, so the follower leaves them all.
	// The test stands in for it, by taking the Lease of the leader that has stopped.
	follower.Signal(syscall.SIGSTOP)
	framework.NoError(t, leader.Stop())
	w.Patch("Lease", "kube-system/drover-fleet", "spec: {holderIdentity: earlier_abcd1234, leaseDurationSeconds: 600}")
	follower.Signal(syscall.SIGCONT)
	w.Eventually(func() error {
		left := strings.Contains(follower.Log(), "leaving all clusters to it") && gaugeOf(t.Context(), follower, "drover_slices") == 0
		return framework.Expect(left, "the follower still has slices")
	})

	w.Patch("Lease", "kube-system/drover-fleet", "spec: {holderIdentity: ''}")
	w.Within(patience, shareTheSlices(t.Context(), follower))
	w.Now(untouched)
	declare(4)
	w.Eventually(has(4), w.Field(framework.FleetCluster, moved.Name, ".status.push", ""))
}
