package clients

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const outagePause = 2 * time.Second

// NewInformer follows the objects of one namespace, or of all for an empty one, that two selectors pick.
// It notices at once when the API server is back after an outage.
func NewInformer(
	client rest.Interface, resource, namespace, labels, fields string, example runtime.Object,
) cache.SharedIndexInformer {
	inner := cache.NewFilteredListWatchFromClient(client, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = labels, fields
	})
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc:  persistently(inner.ListWithContextFunc),
		WatchFuncWithContext: persistently(inner.WatchFuncWithContext),
	}, example, 0, cache.Indexers{})
	// This fails only on an informer that runs.
	_ = informer.SetTransform(DropManagedFields)
	return informer
}

// persistently repeats an informer's list or watch while the API server is away.
// Left to itself an informer backs off, and would notice the return up to a minute late.
func persistently[T any](
	call func(context.Context, metav1.ListOptions) (T, error),
) func(context.Context, metav1.ListOptions) (T, error) {
	return func(ctx context.Context, options metav1.ListOptions) (T, error) {
		for {
			result, err := call(ctx, options)
			if err == nil || !isOutage(err) || !work.Sleep(ctx, wait.Jitter(outagePause, 0.5)) {
				return result, err
			}
		}
	}
}

// isOutage reports whether the API server gave no answer, or a proxy answered in its place.
func isOutage(err error) bool {
	reply, answered := errors.AsType[*apierrors.StatusError](err)
	return !answered || reply.ErrStatus.Code == http.StatusBadGateway || reply.ErrStatus.Code == http.StatusServiceUnavailable
}
