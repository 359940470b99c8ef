package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/drover-io/drover/e2e/sandbox"
)

// metric returns the value of the server's first series of that name.
func (b *bench) metric(name string) (float64, error) {
	metrics, err := b.server.Fetch(b.ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(metrics) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			return strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		}
	}
	return 0, fmt.Errorf("the server's metrics lack %s", name)
}

// memory is the server's own, in bytes, after a garbage collection.
type memory struct{ heap, resident, peak float64 }

func (m memory) String() string {
	return fmt.Sprintf("%.1f MiB of live heap, and is %.0f MiB resident (at most %.0f)", m.heap/(1<<20),
		m.resident/(1<<20), m.peak/(1<<20))
}

func (b *bench) memory() (m memory, err error) {
	// Pooled buffers outlast one collection.
	if _, err := b.server.Fetch(b.ctx, "/debug/pprof/heap?gc=1"); err != nil {
		return m, err
	}
	// A profile that is read as text ends with the runtime's statistics. /metrics would work out a gauge over all
	// deployments.
	profile, err := b.server.Fetch(b.ctx, "/debug/pprof/heap?gc=1&debug=1")
	if err != nil {
		return m, err
	}
	_, statistics, _ := strings.Cut(profile, "\n# HeapAlloc = ")
	if _, err := fmt.Sscan(statistics, &m.heap); err != nil {
		return m, fmt.Errorf("reading the size of the server's heap: %w", err)
	}
	// Without /proc, as on macOS, the rest stays zero.
	if process, err := procfs.NewProc(b.server.PID()); err == nil {
		status, _ := process.NewStatus()
		m.resident, m.peak = float64(status.VmRSS), float64(status.VmHWM)
	}
	return m, nil
}

// cpuOf returns the CPU time of a process's running threads. The process's own counter has steps of 10 ms.
func cpuOf(process *sandbox.Process) (spent time.Duration) {
	threads, _ := procfs.AllThreads(process.PID())
	for _, thread := range threads {
		// A thread may end while the list is read.
		stat, _ := thread.Schedstat()
		spent += time.Duration(stat.RunningNanoseconds)
	}
	return spent
}

// saveProfile stores a page of the server's /debug/pprof, if profiles are asked for.
func (b *bench) saveProfile(name, page string) error {
	if b.profiles == "" {
		return nil
	}
	data, err := b.server.Fetch(b.ctx, "/debug/pprof/"+page)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.profiles, name+".pprof"), []byte(data), 0o600)
}
