package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/drover-io/drover/e2e/sandbox"
)

// fleetOptions shape the load of a pulled fleet.
type fleetOptions struct {
	// steps are the sizes through which one fleet grows, real agents included.
	steps                []int
	releases, realAgents int
	phases               []string
	// events is how many of each kind are measured at each step.
	events       int
	rest, outage time.Duration
	secrets      int
}

// fleetPhases are those that --phases chooses from. The last three run once, on the largest fleet.
var fleetPhases = []string{"join", "rest", "status", "label", "outage", "restart", "secrets"}

func (o *fleetOptions) addFlags() {
	o.steps, o.phases = []int{250, 500, 1000, 2000}, fleetPhases
	flag.Func("steps", "fleet: the numbers of clusters to grow through (default 250,500,1000,2000)",
		func(list string) error {
			return json.Unmarshal([]byte("["+list+"]"), &o.steps)
		})
	flag.Func("phases", "fleet: what to measure (default "+strings.Join(fleetPhases, ",")+")", func(list string) error {
		o.phases = strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
		return nil
	})
	flag.IntVar(&o.releases, "releases", 25, "fleet: releases on each cluster")
	flag.IntVar(&o.realAgents, "real-agents", 3, "fleet: how many agents are real, each with an API server")
	flag.IntVar(&o.events, "events", 10, "fleet: how many events of each kind are measured at each step")
	flag.DurationVar(&o.rest, "rest", time.Minute, "fleet: how long the fleet is observed at rest")
	flag.DurationVar(&o.outage, "outage", 5*time.Minute, "fleet: how long the management cluster is away")
	flag.IntVar(&o.secrets, "secrets", 5000, "fleet: how many Secrets that nothing lists are added")
}

func (o *fleetOptions) validate() error {
	switch {
	case slices.ContainsFunc(o.phases, func(name string) bool { return !slices.Contains(fleetPhases, name) }):
		return errors.New("--phases takes " + strings.Join(fleetPhases, ", "))
	case o.releases < 2 || o.realAgents < 1 || o.events < 2 || o.events%2 != 0:
		return errors.New("a fleet needs two releases, one real agent, and an even number of events")
	case len(o.steps) == 0 || o.steps[0] <= o.realAgents || !slices.IsSorted(o.steps):
		return errors.New("--steps must rise, and start above the number of real agents")
	}
	return nil
}

// joinsAtOnce is how many clusters are between their registration and Ready while the fleet grows.
const joinsAtOnce = 48

// fleetBench grows one pulled fleet. Its servers are the real agents' clusters.
type fleetBench struct {
	*bench
	fleetOptions
	values   joinValues
	proxies  []*sandbox.Proxy
	recorded *recording
	agents   []*simAgent
	// empty is the server's memory with the real agents alone.
	empty memory
}

func runFleet(ctx context.Context, out io.Writer, o options) error {
	// Each of the simulated agents' watches would log the outage.
	klog.SetLogger(klog.Logger{})
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b, binary, err := newBench(ctx, out, o)
	if err != nil {
		return err
	}
	defer b.close()
	f := &fleetBench{bench: b, fleetOptions: o.fleet}
	// These are the API server's defaults, which the sandbox turns off.
	f.management, err = f.box.StartCluster(ctx, "management",
		"--enable-priority-and-fairness=true", "--max-requests-inflight=400", "--max-mutating-requests-inflight=200")
	if err != nil {
		return err
	}
	if err := errors.Join(f.startDownstream(f.realAgents), f.startServer(binary)); err != nil {
		return err
	}
	git, err := f.serveGit(f.releases / 2)
	if err != nil {
		return err
	}
	defer git.Close()
	defer func() {
		for _, proxy := range f.proxies {
			proxy.Close()
		}
	}()
	if err := f.declare(git.URL+"/git", f.releases-f.releases/2); err != nil {
		return err
	}
	f.printf("A pulled fleet with %d releases on each cluster, %d of them from Git. "+
		"Real agents: %d. %d cores, %s/%s.\n",
		f.releases, f.releases/2, f.realAgents, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	return f.withServerLog(f.run(binary))
}

func (f *fleetBench) run(binary string) (err error) {
	if err := f.startRealAgents(binary); err != nil {
		return err
	}
	if err := f.record(); err != nil {
		return err
	}
	if f.empty, err = f.memory(); err != nil {
		return err
	}
	f.printf("With the real agents alone, the server has %s.\n", f.empty)
	for _, size := range f.steps {
		if err := f.step(size); err != nil {
			return fmt.Errorf("at %d clusters: %w", size, err)
		}
	}
	f.printf("\n")
	if err := f.runChosen(map[string]func() error{
		"outage": f.measureOutage, "restart": f.measureRestart, "secrets": f.measureSecrets,
	}); err != nil {
		return err
	}
	return f.checkRealAgents()
}

func (f *fleetBench) runChosen(phases map[string]func() error) error {
	for _, name := range fleetPhases {
		if phases[name] != nil && slices.Contains(f.phases, name) {
			if err := phases[name](); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (f *fleetBench) size() int { return len(f.servers) + len(f.agents) }

// step grows the fleet to a size, and measures it. The joins that it measures are the last ones.
func (f *fleetBench) step(size int) error {
	f.printf("\n%d clusters, %d deployments\n", size, size*f.releases)
	joins := 0
	if slices.Contains(f.phases, "join") {
		joins = min(f.events, size-f.size())
	}
	added := size - joins - f.size()
	grown, err := f.costOf("", func() error { return f.grow(added, 0) })
	if err != nil {
		return err
	}
	f.printf("  %-34s %10s %14s %10s %8s\n", "CPU ms and writes for each", "server", "API server", "etcd", "writes")
	if added > 0 {
		f.printCost(fmt.Sprintf("join, %d in %.0f s", added, grown.wall.Seconds()), grown, added)
	}
	if err := f.measureEvents(joins); err != nil {
		return err
	}
	now, err := f.memory()
	if err != nil {
		return err
	}
	simulated := float64(max(1, len(f.agents)*f.releases)) * 1024
	f.printf("  The server has %s. For each further deployment: %.1f KiB of heap, %.1f KiB resident.\n",
		now, (now.heap-f.empty.heap)/simulated, (now.resident-f.empty.resident)/simulated)
	return f.saveProfile(fmt.Sprintf("%d-heap", size), "heap?gc=1")
}

// grow adds simulated agents, spacing apart, and returns when the server has summed each one's cluster up as Ready.
func (f *fleetBench) grow(count int, spacing time.Duration) error {
	var group errgroup.Group
	group.SetLimit(joinsAtOnce)
	first, added := f.size(), make([]*simAgent, count)
	for i := range count {
		group.Go(func() (err error) {
			id := fmt.Sprintf("c%04d", first+i)
			if added[i], err = join(f.ctx, f.values, f.recorded, id, labelsOf(first+i)); err != nil {
				return err
			}
			return f.until("a new cluster to be Ready", func() bool { return added[i].isReady(f.releases) })
		})
		if err := f.pause(spacing); err != nil {
			return err
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	f.agents = append(f.agents, added...)
	return nil
}

// until waits for something that the simulated agents know, which costs no request.
func (f *fleetBench) until(what string, done func() bool) error {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) {
			return errors.New("gave up waiting for " + what)
		}
		if err := f.pause(100 * time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleetBench) everyAgent(passes func(*simAgent) bool) func() bool {
	return func() bool { return !slices.ContainsFunc(f.agents, func(a *simAgent) bool { return !passes(a) }) }
}

// checkRealAgents fails unless they are Ready, and have installed each release once.
func (f *fleetBench) checkRealAgents() error {
	if err := f.awaitRealAgents(); err != nil {
		return err
	}
	for _, cluster := range f.servers {
		var records []struct{}
		if err := cluster.List(f.ctx, "Secret", "", "owner=helm", &records); err != nil {
			return err
		}
		if len(records) != f.releases {
			return fmt.Errorf("the real cluster %s has %d Helm revisions for %d releases", cluster.Name, len(records),
				f.releases)
		}
	}
	f.printf("The real agents are Ready, with one Helm revision for each release.\n")
	return nil
}
