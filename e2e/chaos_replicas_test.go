package e2e

import (
	"context"
	"flag"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

var chaosReplicas = flag.Int("chaos.replicas", 1, "how many servers TestChaos runs")

// chaosLease is short, so that a freeze can outlast it.
const chaosLease = 8 * time.Second

// replicaFaults take the place of killing the only server.
var replicaFaults = []chaosFault{
	{"kill a replica", 4, true, func(c *chaos) func() {
		replica := c.anyReplica()
		replica.Kill()
		c.healAll()
		c.edit()
		framework.NoError(c.w.T, replica.Start())
		return nil
	}},
	{"stop a replica", 2, true, func(c *chaos) func() {
		c.healAll()
		replica := c.anyReplica()
		// It may lose its Lease at this very moment, so how it ends says nothing.
		_ = replica.Stop()
		c.edit()
		framework.NoError(c.w.T, replica.Start())
		return nil
	}},
	// A leader that is frozen for too long ends, so this counts as a kill too.
	{"freeze a replica", 4, true, func(c *chaos) func() {
		replica := c.anyReplica()
		replica.Signal(syscall.SIGSTOP)
		c.healAll()
		for range 3 {
			c.edit()
			c.linger(chaosLease)
		}
		replica.Signal(syscall.SIGCONT)
		return nil
	}},
}

func (c *chaos) anyReplica() *sandbox.Daemon { return c.servers[c.random.Intn(len(c.servers))] }

// supervise calls restartLeaders until the test ends. What it cannot start again is reported by chaos.running.
func (c *chaos) supervise() {
	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		wait.UntilWithContext(c.w.T.Context(), func(context.Context) { _ = c.restartLeaders() }, 200*time.Millisecond)
	})
	c.w.T.Cleanup(supervisor.Wait)
}

// restartLeaders does what a kubelet would for a leader that has ended because it lost its Lease.
func (c *chaos) restartLeaders() error {
	for _, server := range c.servers {
		if server.Running() {
			continue
		}
		if log := server.Log(); strings.Contains(log[max(0, len(log)-2000):], "lost the Lease") {
			if err := server.Start(); err != nil {
				return err
			}
		}
	}
	return nil
}
