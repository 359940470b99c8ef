package framework

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/sandbox"
)

// ElectionArgs have a server elect a leader and share its clusters, with Leases of the given duration.
func ElectionArgs(lease time.Duration) []string {
	return []string{
		"--leader-elect=true", fmt.Sprint("--leader-elect-lease-duration=", lease),
		fmt.Sprint("--leader-elect-renew-deadline=", lease*3/4), "--leader-elect-retry-period=1s",
	}
}

// AddReplica starts another server with the same arguments, and the same way to the management cluster.
// From then on, a server that ends is not taken for a crash: a leader that has lost its Lease does.
func (in *Installation) AddReplica(t *testing.T) *sandbox.Daemon {
	t.Helper()
	in.ExpectDown(true)
	args := slices.DeleteFunc(slices.Clone(in.Args), func(arg string) bool {
		return strings.HasPrefix(arg, "--kubeconfig=") || strings.HasPrefix(arg, "--listen=")
	})
	replica, err := Sandbox(t).Daemon("replica", in.Path, in.API.Kubeconfig(), args...)
	NoError(t, err)
	t.Cleanup(func() {
		if replica.Kill(); t.Failed() {
			log := replica.Log()
			t.Logf("the end of the log of the replica at %s:\n%s", replica.URL, log[max(0, len(log)-6000):])
		}
	})
	NoError(t, replica.Up(t.Context()))
	return replica
}
