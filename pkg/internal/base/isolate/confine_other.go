//go:build !linux || race

package isolate

// confine leaves the limit to the watchdog. Only Linux enforces one on address space, and the race detector needs all of that.
func confine(int64) {}
