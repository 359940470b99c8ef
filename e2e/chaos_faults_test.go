package e2e

import (
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

// A chaosFault is one kind of trouble. It starts in the middle of the work that an edit has caused.
type chaosFault struct {
	name string
	// weight is how often it is drawn, once each kind has had its turn.
	weight int
	kills  bool
	// begin returns what ends the trouble, or nil if that is over already.
	begin func(*chaos) (heal func())
}

var chaosFaults = []chaosFault{
	{"kill the server", 3, true, func(c *chaos) func() {
		c.w.KillServer()
		c.healAll()
		c.edit()
		c.w.StartServer()
		return nil
	}},
	{"kill the agent", 3, true, func(c *chaos) func() {
		for _, agent := range c.agents() {
			agent.Kill()
			c.healAll()
			c.edit()
			framework.NoError(c.w.T, agent.Up(c.w.T.Context()))
		}
		return nil
	}},
	{"freeze an API server", 3, false, func(c *chaos) func() { return c.outage((*sandbox.Cluster).Freeze) }},
	{"restart an API server", 1, false, func(c *chaos) func() { return c.outage((*sandbox.Cluster).Halt) }},
	{"cut watches", 3, false, func(c *chaos) func() {
		c.anyAPI().DropConnections()
		return nil
	}},
	{"cut a link", 2, false, func(c *chaos) func() {
		api := c.anyAPI()
		api.Cut()
		return api.Restore
	}},
	{"API calls fail", 4, false, func(c *chaos) func() { return c.spoilAPI(sandbox.Fault{Status: http.StatusInternalServerError}) }},
	{"API answers are lost", 4, false, func(c *chaos) func() { return c.spoilAPI(sandbox.Fault{Status: http.StatusBadGateway, After: true}) }},
	{"API calls hang", 3, false, func(c *chaos) func() { return c.spoilAPI(sandbox.Fault{Hang: true}) }},
	{"API calls get 429", 3, false, func(c *chaos) func() {
		return c.spoilAPI(sandbox.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1})
	}},
	{"registries fail", 1, false, func(c *chaos) func() { return c.spoilCharts(sandbox.Fault{Status: http.StatusServiceUnavailable}) }},
	{"registries hang", 1, false, func(c *chaos) func() { return c.spoilCharts(sandbox.Fault{Hang: true}) }},
	{"registries answer 429", 1, false, func(c *chaos) func() {
		return c.spoilCharts(sandbox.Fault{Status: http.StatusTooManyRequests, RetryAfter: 1})
	}},
	{"a webhook mutates copies", 2, false, (*chaos).mutateCopies},
	{"a webhook refuses writes", 2, false, (*chaos).refuseWrites},
	{"a chart never finishes rendering", 1, false, (*chaos).renderForEver},
	{"swap a kubeconfig", 1, false, (*chaos).swapKubeconfig},
	{"rebuild a cluster", 1, false, (*chaos).rebuildCluster},
	{"restore a snapshot of the management cluster", 1, false, (*chaos).restoreSnapshot},
}

// drawFaults returns each kind once, and then kinds by weight. The last third has
// no kills, since a new process would hide what the old one had leaked.
func (c *chaos) drawFaults(count int) []chaosFault {
	kinds := chaosFaults
	if len(c.servers) > 1 {
		kinds = slices.Concat(replicaFaults, chaosFaults[1:])
	}
	var weighted []chaosFault
	for _, fault := range kinds {
		for range fault.weight {
			weighted = append(weighted, fault)
		}
	}
	var faults []chaosFault
	for len(faults) < count {
		fault := weighted[c.random.Intn(len(weighted))]
		if len(faults) < len(kinds) {
			faults = append(faults, kinds[len(faults)])
		} else if !fault.kills || len(faults) < count*2/3 {
			faults = append(faults, fault)
		}
	}
	return faults
}

// linger lets a random time of up to limit pass. It sets where in the work a fault lands, and how long that lasts.
func (c *chaos) linger(limit time.Duration) { time.Sleep(time.Duration(c.random.Int63n(int64(limit)))) }

func (c *chaos) healAll() {
	for _, heal := range c.active {
		heal()
	}
	c.active = nil
}

func (c *chaos) outage(begin func(*sandbox.Cluster)) func() {
	cluster := c.anyCluster()
	if begin(cluster); cluster != c.w.API {
		c.edit()
	}
	c.linger(2 * time.Second)
	framework.NoError(c.w.T, cluster.Resume(c.w.T.Context()))
	return nil
}

// anyAPI picks one of the ways by which the server or the agent reaches an API server.
func (c *chaos) anyAPI() *sandbox.Proxy {
	apis := []*sandbox.Proxy{c.w.Server.API}
	for _, s := range c.targets {
		if apis = append(apis, s.Proxy); s.Link != s.Proxy {
			apis = append(apis, s.Link)
		}
	}
	return apis[c.random.Intn(len(apis))]
}

// spoilAPI hits every request, or only every second, third or fourth, so that operations also fail half-way.
func (c *chaos) spoilAPI(fault sandbox.Fault) func() {
	var seen atomic.Int64
	every := 1 + c.random.Int63n(4)
	fault.Match = func(r sandbox.Request) bool { return (!fault.After || r.IsWrite()) && seen.Add(1)%every == 0 }
	fault.Do = func(sandbox.Request) { c.spoilt.Add(1) }
	return c.anyAPI().Inject(fault)
}

func (c *chaos) spoilCharts(fault sandbox.Fault) func() {
	r := c.releases[c.random.Intn(len(c.releases))]
	c.publish(r)
	// The test's own uploads go through.
	fault.Method, fault.Do = http.MethodGet, func(sandbox.Request) { c.spoilt.Add(1) }
	healRepository, healRegistry := c.w.Repo.Inject(fault), c.registry.Inject(fault)
	c.declare(r)
	return func() {
		healRepository()
		healRegistry()
	}
}

// renderForEver gives a release a template that does not end, and waits until that is reported.
func (c *chaos) renderForEver() func() {
	c.healAll()
	r := c.releases[c.random.Intn(len(c.releases))]
	r.endless = true
	c.declare(r)
	c.w.Within(chaosPatience, c.w.Reports(r.kind, r.name, "time limit of"))
	return func() {
		if r.endless = false; slices.Contains(c.releases, r) {
			c.declare(r)
		}
	}
}
