//go:build !race

package isolate

import (
	"fmt"
	"os"
	"syscall"
)

// confine has the kernel back the watchdog up, which cannot run while the collector waits for one long copy.
func confine(memory int64) {
	// If the machine runs out all the same, the child is the one to go.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	statm, err := os.ReadFile("/proc/self/statm")
	var pages uint64
	if _, scanErr := fmt.Sscan(string(statm), &pages); err != nil || scanErr != nil {
		return
	}
	// Go has reserved much address space by now. It reserves more in steps of 64 MiB, and does not use all of it.
	limit := pages*uint64(os.Getpagesize()) + uint64(memory+memory/2) + 256<<20
	_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit}) // a lower limit may be in force
}
