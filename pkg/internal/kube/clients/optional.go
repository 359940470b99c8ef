package clients

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rancher/wrangler/v3/pkg/generic"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// probeEvery is how often a server that cannot list a kind tries again.
	probeEvery = 10 * time.Second
	// optionalWorkers run the handlers of an Optional, which only queue keys.
	optionalWorkers = 4
)

// Optional is a namespaced kind whose CRD, or the right to read it, may be missing. It has a factory
// of its own, because a factory waits for all its caches.
type Optional[T generic.RuntimeMetaObject, TList runtime.Object] struct {
	*Kind[T, TList]
	// Start fills the cache once the kind can be listed. It does not block, and only its first call counts.
	Start func()

	served, probed atomic.Bool
	onProbed       []func(missing error)
}

// NewOptional returns a kind that does nothing until its Start is called, and then works until ctx ends.
func NewOptional[T generic.RuntimeMetaObject, TList runtime.Object](
	ctx context.Context, core *Core, group schema.GroupVersion, resource string,
) (*Optional[T, TList], error) {
	factory, err := NewFactory(core.Config, "")
	if err != nil {
		return nil, err
	}
	o := &Optional[T, TList]{Kind: NewKind[T, TList](coreFactory{factory, core}, group, resource, true)}
	o.Start = sync.OnceFunc(func() {
		go func() {
			if !o.waitUntilListed(ctx) {
				return
			}
			if err := factory.Start(ctx, optionalWorkers); err == nil {
				o.served.Store(true)
				o.setProbed(nil)
			} else if ctx.Err() == nil {
				core.Log.Errorf("Watching %s: %v", resource, err)
			}
		}()
	})
	return o, nil
}

// Served reports whether the cache is filled.
func (o *Optional[T, TList]) Served() bool { return o.served.Load() }

// Probed reports whether the cache is filled, or the kind was found missing.
func (o *Optional[T, TList]) Probed() bool { return o.probed.Load() }

// OnProbed adds a function that is called with the error when the kind is first found missing,
// and with nil when the cache is filled. Call it before Start.
func (o *Optional[T, TList]) OnProbed(probed func(missing error)) {
	o.onProbed = append(o.onProbed, probed)
}

func (o *Optional[T, TList]) setProbed(missing error) {
	o.probed.Store(true)
	for _, probed := range o.onProbed {
		probed(missing)
	}
}

// IsUnserved reports whether a list failed for lack of the kind's CRD, or of the right to read it.
func IsUnserved(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// waitUntilListed returns false if ctx ends first.
func (o *Optional[T, TList]) waitUntilListed(ctx context.Context) bool {
	for {
		_, err := o.List("", metav1.ListOptions{Limit: 1})
		if err == nil {
			return true
		}
		pause := time.Second
		if IsUnserved(err) {
			if pause = probeEvery; !o.Probed() {
				o.setProbed(err)
			}
		}
		if !work.Sleep(ctx, pause) {
			return false
		}
	}
}
