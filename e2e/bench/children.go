package main

import (
	"context"
	"time"

	"github.com/prometheus/procfs"
)

// usageWithChildren returns the CPU time of a process's children, both running and ended, and the resident
// bytes of the whole family. Pages that they share count once for each. Without /proc, as on macOS, both are zero.
func usageWithChildren(pid int) (childCPU time.Duration, resident int64) {
	const tick = 10 * time.Millisecond
	all, _ := procfs.AllProcs()
	for _, process := range all {
		// A process may end while the list is read.
		stat, err := process.Stat()
		switch {
		case err != nil || pid == 0:
		case stat.PID == pid:
			childCPU += time.Duration(stat.CUTime+stat.CSTime) * tick
			resident += int64(stat.ResidentMemory())
		case stat.PPID == pid:
			childCPU += time.Duration(stat.UTime+stat.STime) * tick
			resident += int64(stat.ResidentMemory())
		}
	}
	return childCPU, resident
}

// sampleMemory follows the memory of the server and its children until ctx ends. The kernel keeps no peak of their sum.
func (b *bench) sampleMemory(ctx context.Context) {
	for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
		_, resident := usageWithChildren(b.server.PID())
		b.sampledMiB.Store(max(b.sampledMiB.Load(), resident>>20))
	}
}
