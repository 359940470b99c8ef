package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover-io/drover/e2e/framework"
	"github.com/drover-io/drover/e2e/sandbox"
)

var (
	chaosSeed  = flag.Int64("chaos.seed", 1, "the seed of TestChaos")
	chaosCount = flag.Int("chaos.faults", len(chaosFaults), "how many faults TestChaos makes; the default is one of each kind")
)

const (
	chaosReleases  = 6
	faultsPerRound = 25
	// chaosPatience allows for several steps of the slowest back-off, that of an atomic upgrade.
	chaosPatience = 4 * time.Minute
	// spareGoroutines allows for idle connections, which have two each.
	spareGoroutines = 12
)

// chaos is a run of random edits and faults, on an installation of its own.
type chaos struct {
	w        *framework.Workspace
	servers  []*sandbox.Daemon
	random   *rand.Rand
	clusters []*sandbox.Cluster
	// abandoned are clusters that rebuilt ones have replaced. They run until all is in order again.
	abandoned      []*sandbox.Cluster
	targets        []*framework.Cluster
	pushed, pulled *framework.Cluster
	registry       *sandbox.Registry

	releases                            []*chaosRelease
	created, versions, rotations, edits int
	// survivors check the UID of each object that has been declared without a break since all was last in order.
	survivors map[string]framework.Check
	// foreign checks what Drover must leave alone on each cluster, and always is the same for what outlasts a cluster.
	foreign map[*sandbox.Cluster][]framework.Check
	always  []framework.Check

	// active ends the faults that still last, oldest first.
	active []func()
	spoilt atomic.Int64
}

func TestChaos(t *testing.T) {
	t.Parallel()
	c := startChaos(t)
	t.Logf("seed %d", *chaosSeed)
	c.converge()

	made, faults := map[string]int{}, c.drawFaults(*chaosCount)
	for round := range slices.Chunk(faults, faultsPerRound) {
		var names []string
		for _, fault := range round {
			made[fault.name]++
			names = append(names, fault.name)
			c.strike(fault)
		}
		t.Logf("faults: %s", strings.Join(names, ", "))
		c.healAll()
		healed := time.Now()
		c.converge()
		t.Logf("in order again after %s; %d edits and %d spoilt requests so far", time.Since(healed).Round(time.Second/10), c.edits, c.spoilt.Load())
	}
	t.Logf("%d faults: %v", len(faults), made)
	c.checkLeaks()

	for _, r := range c.releases {
		c.w.Delete(r.kind, r.name)
	}
	c.releases, c.survivors = nil, nil
	c.converge()
	c.w.Eventually(holdsOnly(c.w.In(""), "Secret", "drover.io/set in (deployments, staged-copies, chart-values)", nil))
}

func startChaos(t *testing.T) *chaos {
	const renderTimeout = "--render-timeout=5s"
	clusters := []*sandbox.Cluster{framework.NewCluster(t), framework.NewCluster(t), framework.NewCluster(t)}
	args := []string{renderTimeout}
	if *chaosReplicas > 1 {
		args = append(args, framework.ElectionArgs(chaosLease)...)
	}
	w := framework.NewInstallation(t, clusters[0], args...).Workspace(t)
	c := &chaos{w: w, random: rand.New(rand.NewSource(*chaosSeed)), clusters: clusters, versions: 1, foreign: map[*sandbox.Cluster][]framework.Check{}}
	c.registry = w.NewRegistry(sandbox.Access{TLS: true}, sandbox.App("app", "1.0.0"))
	c.pushed = w.ClusterOn(clusters[1], "pushed")
	w.Placement = framework.Pulled
	c.pulled = w.ClusterOn(clusters[2], "pulled")
	c.targets = []*framework.Cluster{c.pushed, c.pulled}
	c.pulled.Agent.Args = append(c.pulled.Agent.Args, renderTimeout)
	c.pulled.Agent.Launch()
	for c.servers = append(c.servers, w.Server.Daemon); len(c.servers) < *chaosReplicas; {
		c.servers = append(c.servers, w.Server.AddReplica(t))
	}
	c.supervise()
	t.Cleanup(c.healAll)
	for _, cluster := range clusters {
		c.plantForeign(cluster)
	}
	c.addBystander()
	c.rotate()
	for slot := range chaosReleases {
		c.releases = append(c.releases, c.newRelease(slot))
		c.declare(c.releases[slot])
	}
	return c
}

// strike makes one fault between edits. It lasts into the next, so that two are often at work together.
func (c *chaos) strike(fault chaosFault) {
	c.edit()
	c.linger(300 * time.Millisecond)
	heal := fault.begin(c)
	c.edit()
	c.linger(600 * time.Millisecond)
	if c.healAll(); heal != nil {
		c.active = append(c.active, heal)
	}
	c.w.Now(c.running)
}

func (c *chaos) agents() (agents []*sandbox.Daemon) {
	for _, s := range c.targets {
		if s.Agent != nil {
			agents = append(agents, s.Agent.Daemon)
		}
	}
	return agents
}

func (c *chaos) daemons() []*sandbox.Daemon { return append(c.agents(), c.servers...) }

func (c *chaos) running() error {
	if err := c.restartLeaders(); err != nil {
		return err
	}
	for _, daemon := range c.daemons() {
		if log := daemon.Log(); !daemon.Running() || strings.Contains(log, "Recovered from a panic") {
			return fmt.Errorf("drover %s has ended or panicked: %s", daemon.Args[0], log[max(len(log)-4000, strings.Index(log, "panic")-200, 0):])
		}
	}
	return nil
}

// converge mends the specs that cannot work, and waits until all is in order.
func (c *chaos) converge() {
	c.w.T.Helper()
	for _, r := range c.releases {
		if r.broken {
			r.broken = false
			c.declare(r)
		}
	}
	checks := append([]framework.Check{c.syncRefused()}, c.converged()...)
	if len(c.servers) > 1 {
		checks = append(checks, shareTheSlices(c.w.T.Context(), c.servers...))
	}
	c.w.Within(chaosPatience, checks...)
	c.w.Now(slices.Concat(c.always, slices.Collect(maps.Values(c.survivors)), []framework.Check{c.running})...)
	for _, checks := range c.foreign {
		c.w.Now(checks...)
	}
	c.closeAbandoned()
	c.survivors = map[string]framework.Check{}
	for key, object := range c.wanted() {
		// A copy that passes from one release to another may go in between.
		if object.kind != "release" && object.kind != "Secret" {
			c.survivors[key] = object.at.Survives(object.kind, object.name)
		}
	}
}

// checkLeaks compares the processes that went through the faults with new ones that have the same work.
func (c *chaos) checkLeaks() {
	c.w.T.Helper()
	// What is merely on its way out does not count.
	used := c.usage()
	for range 10 {
		time.Sleep(300 * time.Millisecond)
		for name, count := range c.usage() {
			used[name] = min(used[name], count)
		}
	}
	for _, daemon := range c.daemons() {
		framework.NoError(c.w.T, daemon.Stop())
		framework.NoError(c.w.T, daemon.Up(c.w.T.Context()))
	}
	var fresh map[string]int
	c.w.Eventually(func() error {
		fresh = c.usage()
		for name, count := range used {
			if strings.HasPrefix(name, "goroutines") {
				count -= spareGoroutines * len(c.servers)
			}
			if count > fresh[name] {
				return fmt.Errorf("%s: %d after the faults, and %d after a restart", name, used[name], fresh[name])
			}
		}
		return nil
	})
	for _, name := range slices.Sorted(maps.Keys(used)) {
		if !strings.Contains(name, "{") {
			c.w.T.Logf("%s: %d after the faults, and %d after a restart", name, used[name], fresh[name])
		}
	}
	c.converge()
}

// usage counts each process's goroutines, and each API server's open watches, in all and by resource.
func (c *chaos) usage() map[string]int {
	c.w.T.Helper()
	usage := map[string]int{}
	for _, daemon := range c.daemons() {
		page, err := daemon.Fetch(c.w.T.Context(), "/metrics")
		framework.NoError(c.w.T, err)
		usage["goroutines of the "+daemon.Args[0]] += c.series(page, "go_goroutines ")["go_goroutines"]
	}
	for n, cluster := range c.clusters {
		page, err := cluster.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(c.w.T.Context())
		framework.NoError(c.w.T, err)
		name := "watches on the " + []string{"management", "pushed", "pulled"}[n] + " cluster"
		for series, count := range c.series(string(page), "apiserver_longrunning_requests{") {
			usage[name+", "+series] = count
			usage[name] += count
		}
	}
	return usage
}

func (c *chaos) series(page, prefix string) map[string]int {
	c.w.T.Helper()
	found := map[string]int{}
	for line := range strings.Lines(page) {
		if name, value, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(line, prefix) {
			count, err := strconv.Atoi(value)
			framework.NoError(c.w.T, err)
			found[name] = count
		}
	}
	if len(found) == 0 {
		c.w.T.Fatalf("the metrics lack %s", prefix)
	}
	return found
}
