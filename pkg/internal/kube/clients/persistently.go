package clients

import (
	"context"
	"errors"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const outagePause = 2 * time.Second

// Persistently repeats an informer's list or watch while the API server is away.
// Left to itself an informer backs off, and would notice the return up to a minute late.
func Persistently[T any](
	call func(context.Context, metav1.ListOptions) (T, error),
) func(context.Context, metav1.ListOptions) (T, error) {
	return func(ctx context.Context, options metav1.ListOptions) (T, error) {
		for {
			result, err := call(ctx, options)
			if err == nil || !isOutage(err) {
				return result, err
			}
			select {
			case <-ctx.Done():
				return result, err
			case <-time.After(wait.Jitter(outagePause, 0.5)):
			}
		}
	}
}

// isOutage reports whether the API server gave no answer, or a proxy answered in its place.
func isOutage(err error) bool {
	reply, answered := errors.AsType[*apierrors.StatusError](err)
	return !answered || reply.ErrStatus.Code == http.StatusBadGateway || reply.ErrStatus.Code == http.StatusServiceUnavailable
}
