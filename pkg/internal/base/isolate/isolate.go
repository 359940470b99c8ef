// Package isolate runs functions that parse or execute untrusted input in child processes
// of the same binary, where they can be stopped at a limit of time or memory.
//
// Go can neither cancel a goroutine nor recover from a stack overflow or a failed allocation.
// Inputs and results travel over pipes only. Until a program has called Enable, the
// functions run in the caller's process, without limits.
package isolate

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// childArgument is the only argument that a child is started with.
const childArgument = "render-worker"

// active is nil unless this process may start children. Only the program's main can know that.
var active atomic.Pointer[pool]

// Enable makes every later call run in a child. It must come first in main, since in a child it never returns.
func Enable(limits Limits) {
	if len(os.Args) == 2 && os.Args[1] == childArgument {
		os.Exit(serve())
	}
	active.Store(newPool(limits.withDefaults()))
}

// SetLimits changes the limits of later calls. It does nothing before Enable.
func SetLimits(limits Limits) {
	if p := active.Load(); p != nil {
		p.setLimits(limits.withDefaults())
	}
}

type callerKey struct{}

type caller struct{ tenant, cluster string }

// For says on whose behalf calls are made, so that children are shared fairly. Such a call fails
// with a delay, and does not wait, while the children that it could have are held up by others.
func For(ctx context.Context, tenant, cluster string) context.Context {
	return context.WithValue(ctx, callerKey{}, caller{tenant: tenant, cluster: cluster})
}

// Get reads a path of the caller's API server. A child has no credentials, so its parent does that for it.
type Get func(ctx context.Context, path string) (Response, error)

// Response is an API server's answer.
type Response struct {
	Status int
	Body   []byte
}

// Func is a function that can run in a child. Its types must survive encoding, which keeps exported fields only.
//
// S is the large part of its input, which many calls have in common. A child is sent it once and keeps
// it, so the function may cache in its unexported fields, and must leave the others as they are.
type Func[S, In, Out any] struct {
	name string
	run  func(shared *S, in In, get Get) (Out, error)
}

// handlers holds each Func by its name. It is complete before main starts.
var handlers = map[string]handler{}

// handler is a Func as a child sees it.
type handler struct {
	// sharedType lets functions of one type of shared input have it in common.
	sharedType reflect.Type
	decode     func(shared []byte) (any, error)
	run        func(shared any, in []byte, get Get) ([]byte, error)
}

// Define registers a function, and must initialise a package-level variable. The name starts
// the message of a limit that is passed, so it is a phrase such as "rendering the chart".
func Define[S, In, Out any](name string, run func(shared *S, in In, get Get) (Out, error)) *Func[S, In, Out] {
	f := &Func[S, In, Out]{name: name, run: run}
	handlers[name] = handler{
		sharedType: reflect.TypeFor[S](),
		decode: func(data []byte) (any, error) {
			shared := new(S)
			return shared, decoding.Unmarshal(data, shared)
		},
		run: func(shared any, data []byte, get Get) ([]byte, error) {
			var in In
			if err := decoding.Unmarshal(data, &in); err != nil {
				return nil, err
			}
			out, err := f.runHere(shared.(*S), in, get)
			if err != nil {
				return nil, err
			}
			return encoding.Marshal(out)
		},
	}
	return f
}

// Call runs the function. What the function itself returns as an error comes back as a permanent
// one with the same text. get may be nil if the function does not use it.
func (f *Func[S, In, Out]) Call(ctx context.Context, shared *S, in In, get Get) (out Out, err error) {
	p := active.Load()
	if p == nil {
		muteHelm()
		if get == nil {
			return f.runHere(shared, in, nil)
		}
		return f.runHere(shared, in, func(_ context.Context, path string) (Response, error) { return get(ctx, path) })
	}
	j := &job{name: f.name, get: get}
	j.caller, j.failFast = ctx.Value(callerKey{}).(caller)
	var sharedErr, inErr error
	j.shared, sharedErr = encoding.Marshal(shared)
	j.in, inErr = encoding.Marshal(in)
	if err := errors.Join(sharedErr, inErr); err != nil {
		return out, fmt.Errorf("%s: %w", f.name, err)
	}
	j.sharedSum, j.inSum = sha256.Sum256(j.shared), sha256.Sum256(j.in)
	data, err := p.run(ctx, j)
	if err != nil {
		return out, err
	}
	if err := decoding.Unmarshal(data, &out); err != nil {
		return out, fault.Permanent("%s: %w", f.name, err)
	}
	return out, nil
}

// maxError bounds an error's text. Each level of a nested template repeats its input.
const maxError = 16 << 10

func (f *Func[S, In, Out]) runHere(shared *S, in In, get Get) (out Out, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			// The panic's value may quote the input.
			err = fault.Permanent("%s ended in a panic (%T)", f.name, cause)
		}
	}()
	if out, err = f.run(shared, in, get); err != nil {
		err = fault.Permanent("%s", Shorten(err.Error()))
	}
	return out, err
}

// Shorten cuts a message that a function's input may have blown up.
func Shorten(text string) string {
	if len(text) <= maxError {
		return text
	}
	return strings.ToValidUTF8(text[:maxError], "") + "..."
}
