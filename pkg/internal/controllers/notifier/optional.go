package notifier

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

	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// probeEvery is how often a server that cannot list a kind tries again.
const probeEvery = 10 * time.Second

// optional is a kind whose CRD, or the right to read it, may be missing. It has a factory
// of its own, because a factory waits for all its caches.
type optional[T generic.RuntimeMetaObject, List runtime.Object] struct {
	*clients.Kind[T, List]
	// start fills the cache once the kind can be listed. It does not block, and only its first call counts.
	start func()
	// served says that the cache is filled, and settled that it is, or that the kind was found missing.
	served, settled atomic.Bool
	// onSettled is called with the error for a kind that is found missing, and with nil when the cache is filled.
	onSettled func(missing error)
}

func newOptional[T generic.RuntimeMetaObject, List runtime.Object](
	ctx context.Context, m *clients.Management, group schema.GroupVersion, resource string,
) (*optional[T, List], error) {
	factory, err := m.NewOwnFactory()
	if err != nil {
		return nil, err
	}
	o := &optional[T, List]{Kind: clients.NewKind[T, List](factory, group, resource, true)}
	o.start = sync.OnceFunc(func() {
		go func() {
			if !o.waitUntilListed(ctx) {
				return
			}
			if err := factory.Start(ctx, workers); err == nil {
				o.served.Store(true)
				o.settled.Store(true)
				o.onSettled(nil)
			} else if ctx.Err() == nil {
				m.Log.Errorf("Watching %s: %v", resource, err)
			}
		}()
	})
	return o, nil
}

// waitUntilListed returns false if ctx ends first.
func (o *optional[T, List]) waitUntilListed(ctx context.Context) bool {
	for {
		_, err := o.List("", metav1.ListOptions{Limit: 1})
		if err == nil {
			return true
		}
		pause := time.Second
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			if pause = probeEvery; !o.settled.Swap(true) {
				o.onSettled(err)
			}
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}
