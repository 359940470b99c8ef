package isolate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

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
	return Limits{Timeout: cmp.Or(max(l.Timeout, 0), DefaultTimeout), Memory: max(cmp.Or(l.Memory, DefaultMemory), MinMemory)}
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
