package action

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Notify asks the server to send a test message, so that it takes the way that real ones do.
func Notify(n *drover.Notifier) *Action {
	a := newAction("notify", "TestRequested", n)
	a.annotate(drover.AnnotationTest, rand.Text())
	a.change.anyGeneration = true
	a.Summary, a.Result = fmt.Sprintf("Send a test message through %s.", a.Object), "a test message is requested"
	return a
}

// AwaitTest returns the result of the test message that a Notify has asked for, once it has run.
func AwaitTest(ctx context.Context, client *live.Client, a *Action) (result *drover.NotifierTest, err error) {
	request := a.change.annotations[drover.AnnotationTest]
	err = wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		n, err := live.Get[drover.Notifier](live.NewView(ctx, client), a.Object.Namespace, a.Object.Name)
		switch {
		case err != nil:
			return false, err
		case n == nil:
			return false, fmt.Errorf("%s has been deleted", a.Object)
		case n.Status.Test != nil && n.Status.Test.Request == request:
			result = n.Status.Test
		case n.Annotations[drover.AnnotationTest] != request:
			return false, fmt.Errorf("someone else has asked %s for a test message in the meantime", a.Object)
		}
		return result != nil, nil
	})
	return result, err
}
