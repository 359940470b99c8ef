// Package isolate runs functions that parse or execute untrusted input in child processes
// of the same binary, where they can be stopped at a limit of time or memory.
//
// Go can neither cancel a goroutine nor recover from a stack overflow or a failed allocation.
// Inputs and results travel over pipes only. Until a program has called Enable, the
// functions run in the caller's process, without limits.
package isolate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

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

// The limits that apply where none is given, and the least memory in which a child can work.
const (
	DefaultTimeout = 30 * time.Second
	DefaultMemory  = 512 << 20
	MinMemory      = 64 << 20
)

// Limits bound one call. A zero field means the default.
type Limits struct {
	Timeout time.Duration
	// Memory is in bytes.
	Memory int64
}

func (l Limits) withDefaults() Limits {
	return Limits{
		Timeout: cmp.Or(max(l.Timeout, 0), DefaultTimeout),
		Memory:  max(cmp.Or(l.Memory, DefaultMemory), MinMemory),
	}
}

// stopped is an error of a call that was cut off, so that it has no result and quotes no input.
type stopped struct{ error }

func (e stopped) Unwrap() error { return e.error }

// IsStopped reports whether a call passed a limit, or could not be run to its end for now. Such an error has a fault.Delay.
func IsStopped(err error) bool { return errors.As(err, new(stopped)) }

func (l Limits) timeExceeded(name string) error {
	return stopped{fault.Permanent("%s took longer than the time limit of %s: "+
		"look for a loop that does not end, give Drover more CPU, or raise --render-timeout", name, l.Timeout)}
}

func (l Limits) lookupTimedOut(name string) error {
	return stopped{fmt.Errorf("%s was waiting for the cluster to answer a lookup "+
		"at the time limit of %s (--render-timeout)", name, l.Timeout)}
}

func (l Limits) memoryExceeded(name string) error {
	return stopped{fault.Permanent("%s needed more than the memory limit of %s: "+
		"look for a template that calls itself or YAML aliases that multiply, or raise --render-memory", name, l.memory())}
}

func (l Limits) busy(name string) error {
	return fault.After(stopped{fault.Waiting("%s is slow or large, and waits its turn behind others that are, "+
		"each of which ends at the time limit of %s (--render-timeout) or the memory limit of %s (--render-memory)",
		name, l.Timeout, l.memory())}, busyRetry)
}

func (l Limits) memory() string { return resource.NewQuantity(l.Memory, resource.BinarySI).String() }
