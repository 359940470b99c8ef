package main

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover-io/drover/e2e/sandbox"
)

// The server is quiet once it has used less than quietCPU over quietSpan, which is longer than it holds any write back.
const (
	quietSpan = 3 * time.Second
	quietCPU  = 150 * time.Millisecond
)

type phase struct {
	name string
	run  func() error
	// check, which is not timed, verifies the outcome on the downstream clusters.
	check func() error
	// ownWrites are the benchmark's own, on the management cluster.
	ownWrites int
	profiled  bool
}

// reading holds the running totals at one moment.
type reading struct {
	cpu                    time.Duration
	pid, downloads         int
	management, downstream sandbox.Counters
}

func (b *bench) serverCPU() (time.Duration, error) {
	seconds, err := b.metric("process_cpu_seconds_total")
	children, _ := usageWithChildren(b.server.PID())
	return time.Duration(seconds*float64(time.Second)) + children, err
}

func (b *bench) read() (r reading, err error) {
	r = reading{pid: b.server.PID(), downloads: len(b.repository.Requests(".tgz")), downstream: sandbox.Counters{}}
	if r.cpu, err = b.serverCPU(); err != nil {
		return r, err
	}
	for _, server := range b.servers {
		counters, err := server.Counters(b.ctx)
		if err != nil {
			return r, err
		}
		for kind, count := range counters {
			r.downstream[kind] += count
		}
	}
	r.management, err = b.management.Counters(b.ctx)
	return r, err
}

func (b *bench) awaitQuiet() error {
	before, err := b.serverCPU()
	for deadline := time.Now().Add(patience); err == nil && time.Now().Before(deadline); {
		if err := b.pause(quietSpan); err != nil {
			return err
		}
		var now time.Duration
		if now, err = b.serverCPU(); err == nil && now-before < quietCPU {
			return nil
		}
		before = now
	}
	return errors.Join(errors.New("the server did not come to rest"), err)
}

func (b *bench) stopServer() error {
	if err := b.server.Stop(); err != nil {
		return err
	}
	peak := b.server.State().SysUsage().(*syscall.Rusage).Maxrss >> 10
	if runtime.GOOS == "darwin" {
		peak >>= 10
	}
	b.peakMiB = max(b.peakMiB, peak, b.sampledMiB.Load())
	return nil
}

func (b *bench) printHeader() {
	b.printf("%-8s %8s %8s | per deployment: %7s %19s %17s | in total: %17s %9s\n",
		"phase", "wall s", "CPU s", "CPU ms", "downstream requests", "management writes", "downstream writes", "downloads")
}

// measure times a phase until its outcome shows. Its CPU and requests are counted until the server is at rest again.
func (b *bench) measure(p phase) error {
	before, err := b.read()
	if err != nil {
		return err
	}
	profiled := b.profile(p)
	start := time.Now()
	if err := p.run(); err != nil {
		return err
	}
	wall := time.Since(start)
	if b.server.PID() != before.pid {
		before.cpu, wall = 0, wall-quietSpan
	}
	b.walls[p.name] = wall
	if err := errors.Join(profiled(), b.awaitQuiet()); err != nil {
		return err
	}
	after, err := b.read()
	if err != nil {
		return err
	}

	// The control planes' own requests are in the counters too. Those that they make for each namespace and workload are left out.
	ours := func(kind sandbox.RequestKind) bool {
		return !kind.IsBackground() && kind.Verb != "WATCH"
	}
	written := func(kind sandbox.RequestKind) bool { return ours(kind) && kind.IsWrite() }
	downstream, management := after.downstream.Since(before.downstream), after.management.Since(before.management)
	n, cpu := float64(b.deployments()), (after.cpu - before.cpu).Seconds()
	b.printf("%-8s %8.1f %8.2f | %23.1f %19.1f %17.1f | %27d %9d\n", p.name, wall.Seconds(), cpu, 1000*cpu/n,
		float64(downstream.Sum(ours))/n, float64(management.Sum(written)-p.ownWrites)/n, downstream.Sum(written), after.downloads-before.downloads)
	if b.requests {
		b.printRequests("downstream", downstream, ours)
		b.printRequests("management", management, ours)
	}
	if p.check == nil {
		return nil
	}
	return p.check()
}

func (b *bench) printRequests(where string, counters sandbox.Counters, keep func(sandbox.RequestKind) bool) {
	var parts []string
	for kind, count := range counters {
		if keep(kind) && count > 0 {
			parts = append(parts, fmt.Sprintf("%s %s %s: %d", strings.TrimSuffix(kind.Resource+"/"+kind.Subresource, "/"), kind.Verb, kind.Code, count))
		}
	}
	slices.Sort(parts)
	b.printf("    %s: %s\n", where, strings.Join(parts, ", "))
}

// profile takes a CPU profile of a phase's first seconds, and returns a function that adds a heap profile.
func (b *bench) profile(p phase) (finish func() error) {
	if b.profiles == "" || !p.profiled {
		return func() error { return nil }
	}
	cpu := make(chan error, 1)
	go func() { cpu <- b.saveProfile(p.name+"-cpu", "profile?seconds=15") }()
	return func() error { return errors.Join(<-cpu, b.saveProfile(p.name+"-heap", "heap?gc=1")) }
}
