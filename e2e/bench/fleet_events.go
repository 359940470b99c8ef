package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover-io/drover/e2e/sandbox"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

const (
	// eventSpacing lies between measured events. The server gathers status writes for longer, as it would in use.
	eventSpacing = time.Second
	// idleSpan is longer than the server holds back the writes that an event causes.
	idleSpan = 4 * time.Second
)

// cost is what the management side spent in some time.
type cost struct {
	wall, server, apiServer, etcd time.Duration
	requests                      sandbox.Counters
}

func isLease(kind sandbox.RequestKind) bool { return kind.Resource == "leases" }

// isWork leaves out heartbeats and elections.
func isWork(kind sandbox.RequestKind) bool { return kind.IsWrite() && !kind.IsBackground() }

// without takes off what the fleet would have spent at rest in the same time.
func (c cost) without(rest cost) cost {
	if rest.wall > 0 {
		share := func(spent time.Duration) time.Duration {
			return time.Duration(float64(spent) * c.wall.Seconds() / rest.wall.Seconds())
		}
		c.server, c.apiServer, c.etcd = c.server-share(rest.server), c.apiServer-share(rest.apiServer), c.etcd-share(rest.etcd)
	}
	return c
}

func (f *fleetBench) printCost(name string, c cost, events int) {
	each := func(spent time.Duration) float64 { return 1000 * spent.Seconds() / float64(events) }
	f.printf("  %-34s %10.2f %14.2f %10.2f %8.1f\n", name, each(c.server), each(c.apiServer), each(c.etcd),
		float64(c.requests.Sum(isWork))/float64(events))
	if f.requests {
		f.printRequests("management", c.requests, func(kind sandbox.RequestKind) bool { return kind.Verb != "WATCH" })
	}
}

// costOf measures run and what follows from it. With a name, it takes a CPU profile.
func (f *fleetBench) costOf(name string, run func() error) (cost, error) {
	return f.during(name, func() error {
		if err := run(); err != nil {
			return err
		}
		return f.awaitIdle()
	})
}

// during measures run alone. The server collects its garbage first, since one collection costs more than many events.
func (f *fleetBench) during(name string, run func() error) (c cost, err error) {
	if _, err := f.memory(); err != nil {
		return c, err
	}
	before, err := f.management.Counters(f.ctx)
	if err != nil {
		return c, err
	}
	profiled := make(chan error, 1)
	if name == "" {
		profiled <- nil
	} else {
		go func() {
			seconds := (time.Duration(f.events)*eventSpacing + idleSpan) / time.Second
			profiled <- f.saveProfile(fmt.Sprintf("%d-%s-cpu", f.size(), name),
				fmt.Sprint("profile?seconds=", int(seconds)))
		}()
	}
	start, server, apiServer, etcd := time.Now(), cpuOf(f.server.Process), cpuOf(f.management.APIServer), cpuOf(f.box.Etcd)
	if err := run(); err != nil {
		return c, err
	}
	c = cost{
		wall: time.Since(start), server: cpuOf(f.server.Process) - server,
		apiServer: cpuOf(f.management.APIServer) - apiServer, etcd: cpuOf(f.box.Etcd) - etcd,
	}
	after, err := f.management.Counters(f.ctx)
	c.requests = after.Since(before)
	return c, errors.Join(err, <-profiled)
}

// awaitIdle returns once the server has used little CPU for idleSpan, and has had time to sum up its largest group.
func (f *fleetBench) awaitIdle() error {
	if err := f.pause(time.Duration(f.size()) * time.Millisecond); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		before := cpuOf(f.server.Process)
		if err := f.pause(idleSpan); err != nil || cpuOf(f.server.Process)-before < idleSpan/8 {
			return err
		}
	}
	return errors.New("the server did not come to rest")
}

// measureEvents measures the last joins, the fleet at rest, and each other kind of event.
// It prints the joins after the rest, whose cost it takes off.
func (f *fleetBench) measureEvents(joins int) (err error) {
	var joined, rest cost
	if joins > 0 {
		if joined, err = f.costOf("join", func() error { return f.grow(joins, eventSpacing) }); err != nil {
			return err
		}
	}
	if slices.Contains(f.phases, "rest") && len(f.agents) > 0 {
		if rest, err = f.measureRest(); err != nil {
			return err
		}
	}
	if joins > 0 {
		f.printCost("join, one a second", joined.without(rest), joins)
	}
	repeat := func(name, title string, event func(i int) error) func() error {
		return func() error {
			spent, err := f.costOf(name, func() error {
				for i := range f.events {
					if err := errors.Join(event(i), f.pause(eventSpacing)); err != nil {
						return err
					}
				}
				return nil
			})
			if err == nil {
				f.printCost(title, spent.without(rest), f.events)
			}
			return err
		}
	}
	return f.runChosen(map[string]func() error{
		"status": repeat("status", "status change", f.changeStatus),
		"label":  repeat("label", "label edit", f.editLabel),
	})
}

// measureRest puts all that the fleet costs at rest down to its heartbeats.
func (f *fleetBench) measureRest() (cost, error) {
	// When the fleet has outgrown an interval, each Cluster learns the next within two heartbeats.
	newest := f.agents[len(f.agents)-1]
	same := f.everyAgent(func(a *simAgent) bool { return a.interval() == newest.interval() })
	if err := f.until("all agents to have one interval", same); err != nil {
		return cost{}, err
	}
	rest, err := f.during("rest", func() error { return f.pause(f.rest) })
	if err != nil {
		return rest, err
	}
	beats := rest.requests.Sum(func(kind sandbox.RequestKind) bool { return isLease(kind) && kind.Verb == "APPLY" })
	f.printCost(fmt.Sprintf("heartbeat, every %s", newest.interval()), rest, max(1, beats))
	toClusters := rest.requests.Sum(func(kind sandbox.RequestKind) bool {
		return kind.IsWrite() && kind.Resource == "clusters"
	})
	f.printf("  At rest for %s: %.1f writes a second, of which %d in all to Clusters. "+
		"Cores: server %.3f, API server %.3f, etcd %.3f.\n",
		f.rest, float64(rest.requests.Sum(sandbox.RequestKind.IsWrite))/rest.wall.Seconds(), toClusters,
		rest.server.Seconds()/rest.wall.Seconds(), rest.apiServer.Seconds()/rest.wall.Seconds(),
		rest.etcd.Seconds()/rest.wall.Seconds())
	return rest, nil
}

// changeStatus has the first half of the events each report another deployment as modified, and the second half
// undo that.
func (f *fleetBench) changeStatus(event int) error {
	i := event % (f.events / 2)
	agent := f.agents[i%len(f.agents)]
	keys := agent.deployments.ListKeys()
	slices.Sort(keys)
	bd, _, _ := agent.deployments.GetByKey(keys[i*len(keys)/(f.events/2)])
	return agent.report(f.ctx, bd.(*fleet.BundleDeployment), event < f.events/2)
}

// editLabel moves a Cluster to another region's group. It keeps its releases.
func (f *fleetBench) editLabel(event int) error {
	agent := f.agents[event%len(f.agents)]
	region := "r0"
	if agent.cluster.Load().Labels["region"] == region {
		region = "r1"
	}
	return f.management.Patch(f.ctx, clusterKind, workspace, agent.name, "metadata: {labels: {region: "+region+"}}")
}
