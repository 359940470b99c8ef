package release

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"k8s.io/client-go/util/workqueue"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// parallelRequests bounds the requests of one operation.
	parallelRequests = 8
	maxListedErrors  = 10
)

// inParallel runs do for the items side by side, and returns the errors in the items' order.
func (c *objectClient) inParallel(items []item, do func(n int) error) []error {
	errs := make([]error, len(items))
	if len(items) == 1 {
		errs[0] = do(0)
	} else {
		// Each item has to be tried, or its missing error would pass for success.
		workqueue.ParallelizeUntil(context.Background(), parallelRequests, len(items), func(n int) {
			errs[n] = work.Guard(c.connection.Log, func() error { return do(n) })
		})
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

// forEach runs do for the items side by side, and returns the error of the first item that has one.
func (c *objectClient) forEach(items []item, do func(item) error) error {
	return firstError(c.inParallel(items, func(n int) error { return do(items[n]) })...)
}

// byKind runs do for one kind after another, as Helm orders them. It goes on after a refusal, since a later
// object may be what fixes the cause, as a webhook's Deployment is. It stops when the cluster does not answer.
func (c *objectClient) byKind(items []item, do func(item) error) error {
	var errs []error
	for _, group := range groupByKind(items) {
		errs = append(errs, c.inParallel(group, func(n int) error { return do(group[n]) })...)
		if errors.As(errors.Join(errs...), new(*url.Error)) {
			break
		}
	}
	if len(errs) < 2 {
		return firstError(errs...)
	}
	return objectErrors(errs)
}

// groupByKind splits items wherever the kind changes.
func groupByKind(items []item) (groups [][]item) {
	for n, i := range items {
		if n == 0 || i.kind() != items[n-1].kind() {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], i)
	}
	return groups
}

// objectErrors are the failures of several objects.
type objectErrors []error

func (e objectErrors) Error() string {
	var texts []string
	for _, err := range e {
		texts = append(texts, err.Error())
	}
	return status.JoinSome(texts, maxListedErrors, "; ")
}

// Unwrap returns a transient one if there is any, since another attempt then gets further.
func (e objectErrors) Unwrap() error {
	return e[max(slices.IndexFunc(e, func(err error) bool { return !fault.IsPermanent(err) }), 0)]
}
