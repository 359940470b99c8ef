package isolate

import (
	"io"
	"log"
	"reflect"
	"runtime"
	"strings"
)

// Helm warns through the standard library's logger, which it cannot be told to leave alone, and quotes values when it does.

// muteHelm keeps what the functions log in this process out of the host's log.
// It is called each time, since a host may set its output late.
func muteHelm() {
	out := log.Writer()
	if _, muted := out.(withoutCalls); !muted && out != io.Discard {
		log.SetOutput(withoutCalls{out})
	}
}

// withoutCalls drops the lines that are logged during a call, and passes on the host's own, also those of its own Helm.
type withoutCalls struct{ next io.Writer }

var callPrefix = reflect.TypeFor[withoutCalls]().PkgPath() + ".(*Func["

func (w withoutCalls) Write(line []byte) (int, error) {
	callers := make([]uintptr, 64)
	for runtime.Callers(2, callers) == len(callers) {
		callers = make([]uintptr, 4*len(callers))
	}
	for frames, more := runtime.CallersFrames(callers[:runtime.Callers(2, callers)]), true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); strings.HasPrefix(frame.Function, callPrefix) {
			return len(line), nil
		}
	}
	return w.next.Write(line)
}
