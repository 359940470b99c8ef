package isolate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"reflect"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"syscall"
	"time"
)

// The exit codes by which a child says which limit it passed.
const (
	exitMemory = 86
	exitTime   = 87
)

const (
	// watchEvery is how often a child checks its own usage during a call.
	watchEvery = 10 * time.Millisecond
	// A call that has had yieldAfter of CPU goes on at a low priority.
	yieldAfter = 2 * time.Second
	// maxKept is how many shared inputs a child keeps. Together they may have a 32nd of its memory limit, as encoded.
	maxKept = 64
)

// worker is the child's side of the pipes.
type worker struct {
	frames chan frame
	// mu orders the frames of a call and those of its watchdog.
	mu  sync.Mutex
	out *bufio.Writer
	// kept holds the shared inputs, the last used first.
	kept []keptInput
}

type keptInput struct {
	of    reflect.Type
	sum   digest
	size  int64
	value any
}

// serve answers the parent's calls, one at a time, and returns the exit code.
func serve() int {
	in, out := os.NewFile(3, "requests"), os.NewFile(4, "results")
	if info, err := in.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		_, _ = fmt.Fprintln(os.Stderr, "Error:", childArgument, "is started by Drover itself")
		return 1
	}
	// A service manager signals every process, and the parent lets its work end first.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	log.SetOutput(io.Discard)
	debug.SetTraceback("none")
	// One thread is for the call, and one is for the watchdog.
	runtime.GOMAXPROCS(2)

	w := &worker{frames: make(chan frame), out: bufio.NewWriter(out)}
	go func() {
		for reader := bufio.NewReader(in); ; {
			f, err := readFrame(reader)
			if err != nil {
				// The pipe closes however the parent ends.
				os.Exit(0)
			}
			w.frames <- f
		}
	}()
	for first := true; ; first = false {
		var r request
		if err := decoding.Unmarshal((<-w.frames).data, &r); err != nil {
			return 1
		}
		if first {
			// The collector does its best before the watchdog gives up.
			debug.SetMemoryLimit(r.Limits.Memory / 10 * 8)
			// A stack that doubles is held twice for a moment.
			debug.SetMaxStack(int(min(r.Limits.Memory/2, 1<<30)))
			confine(r.Limits.Memory)
		}
		stop := w.watch(r.Limits)
		result, err := w.call(r)
		stop()
		if err != nil {
			w.send(kindError, []byte(err.Error()))
		} else {
			w.send(kindResult, result)
		}
	}
}

func (w *worker) send(k kind, data []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if writeFrame(w.out, k, data) != nil {
		os.Exit(0)
	}
}

func (w *worker) call(r request) ([]byte, error) {
	h := handlers[r.Name]
	shared, err := w.sharedInput(r, h)
	if err != nil {
		return nil, err
	}
	return h.run(shared, r.In, w.get)
}

func (w *worker) sharedInput(r request, h handler) (any, error) {
	found := keptInput{of: h.sharedType, sum: r.SharedSum}
	if n := slices.IndexFunc(w.kept, func(k keptInput) bool { return k.of == found.of && k.sum == r.SharedSum }); n >= 0 {
		found = w.kept[n]
		w.kept = slices.Delete(w.kept, n, n+1)
	} else {
		w.send(kindNeedShared, nil)
		data := (<-w.frames).data
		var err error
		if found.value, err = h.decode(data); err != nil {
			return nil, err
		}
		found.size = int64(len(data))
	}
	room := r.Limits.Memory/32 - found.size
	for n, k := range w.kept {
		if room -= k.size; room < 0 || n+1 == maxKept {
			w.kept = slices.Delete(w.kept, n, len(w.kept))
			break
		}
	}
	w.kept = slices.Insert(w.kept, 0, found)
	return found.value, nil
}

func (w *worker) get(_ context.Context, path string) (response Response, err error) {
	w.send(kindGet, []byte(path))
	answer := <-w.frames
	if answer.kind == kindGetFailed {
		return response, errors.New(string(answer.data))
	}
	return response, decoding.Unmarshal(answer.data, &response)
}

// watch reports a call's usage to the parent, and ends the process at a limit. No report follows the return of stop.
func (w *worker) watch(limits Limits) (stop func()) {
	done, ended := make(chan struct{}), make(chan struct{})
	start, startCPU := time.Now(), cpuTime()
	go func() {
		defer close(ended)
		ticker := time.NewTicker(watchEvery)
		defer ticker.Stop()
		for yielded := false; ; {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			used := usage{CPU: cpuTime() - startCPU, Memory: memoryInUse()}
			switch {
			case used.Memory > limits.Memory:
				os.Exit(exitMemory)
			case time.Since(start) > limits.Timeout+time.Second:
				// The parent would have acted by now, unless it is suspended.
				os.Exit(exitTime)
			case used.CPU > yieldAfter && !yielded:
				// The child leads a process group of its own, which on Linux is the way to name all of its threads.
				_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, 5)
				yielded = true
			}
			data, _ := encoding.Marshal(used) // two integers always encode
			w.send(kindUsage, data)
		}
	}()
	return func() {
		close(done)
		<-ended
	}
}

func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for bad arguments
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// memoryInUse counts an allocation from the moment that it is made, before its pages are touched.
func memoryInUse() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
