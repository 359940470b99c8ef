package controllers

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// conditionFleetRunning is on HelmOps, GitRepos and Clusters while Fleet runs, or may.
	conditionFleetRunning = "FleetRunning"
	reasonLeasesUnknown   = "LeasesUnknown"
)

const (
	// checkEvery is how often waiting work asks whether Fleet has stopped. It asks a cache.
	checkEvery = 250 * time.Millisecond
	// askAgainEvery is how often an object that shows a failure to list the Leases asks whether that is over.
	askAgainEvery = time.Second
	// rewriteEvery keeps Drover from racing a Fleet that drops the condition.
	rewriteEvery = 30 * time.Second
)

// fleetWaiter holds Drover's controllers back while Fleet's still run on the management cluster, and says so.
type fleetWaiter struct {
	*clients.Management
	local *connection.Shared
	// subscribe starts the watch on Fleet's Leases, which waits for the first handler.
	subscribe func()
	// enqueuers each queue all objects of one kind that shows the condition.
	enqueuers []func()

	mu     sync.Mutex
	reason string
}

func newFleetWaiter(ctx context.Context, m *clients.Management, local *connection.Shared) *fleetWaiter {
	w := &fleetWaiter{Management: m, local: local}
	w.subscribe = sync.OnceFunc(func() { context.AfterFunc(ctx, local.Subscribe(func() { go w.check(ctx) })) })
	return w
}

// showConditions has the wait shown on the objects. Only the leader does that.
func (w *fleetWaiter) showConditions(ctx context.Context) {
	showCondition(ctx, w, w.HelmOps, func(op *fleet.HelmOp) *[]fleet.Condition { return &op.Status.Conditions })
	showCondition(ctx, w, w.GitRepos, func(repo *fleet.GitRepo) *[]fleet.Condition { return &repo.Status.Conditions })
	showCondition(ctx, w, w.Clusters, func(c *fleet.Cluster) *[]fleet.Condition { return &c.Status.Conditions })
}

// check says why Drover has to hold off, and is empty if it need not. While the Leases are not known,
// the caller has to ask again: nothing is queued when their list succeeds and shows none of Fleet's.
func (w *fleetWaiter) check(ctx context.Context) (reason string, known bool) {
	w.subscribe()
	leases := w.local.FleetLeases()
	if err := leases.Wait(ctx); err != nil {
		return "waiting to learn whether Fleet still runs: " + err.Error(), false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	reason = leases.Active(w.SystemNamespace)
	if reason != w.reason {
		if w.reason = reason; reason == "" {
			w.Log.Info("Fleet has stopped: taking over")
		} else {
			w.Log.Warn(reason)
		}
		for _, enqueueAll := range w.enqueuers {
			go enqueueAll()
		}
	}
	return reason, true
}

func (w *fleetWaiter) wait(ctx context.Context) {
	for {
		if reason, _ := w.check(ctx); reason == "" || !work.Sleep(ctx, checkEvery) {
			return
		}
	}
}

type pointerTo[T any] interface {
	*T
	generic.RuntimeMetaObject
}

// showCondition keeps the condition on the objects of one kind while Fleet runs.
// An object's state is the time when the condition was last written to it.
func showCondition[T any, Object pointerTo[T], List runtime.Object](
	ctx context.Context, w *fleetWaiter, kind *clients.Kind[Object, List], conditionsOf func(*T) *[]fleet.Condition,
) {
	var c *controller.Controller[T, []fleet.Condition, time.Time]
	reconcile := func(ctx context.Context, obj *T, written *time.Time) (*[]fleet.Condition, error) {
		key, conditions := cache.MetaObjectToName(Object(obj)), slices.Clone(*conditionsOf(obj))
		reason, known := w.check(ctx)
		next := fleet.Condition{Type: conditionFleetRunning, Status: corev1.ConditionTrue, Reason: "HoldingOff", Message: reason}
		switch {
		case ctx.Err() != nil:
			return nil, nil
		case !known:
			next.Reason = reasonLeasesUnknown
			c.AddAfter(key, askAgainEvery)
		case reason == "":
			*written = time.Time{}
		}
		switch shown := status.Find(conditions, conditionFleetRunning); {
		case known && shown != nil && shown.Reason == reasonLeasesUnknown:
			// The failure that it shows is over, whether or not Fleet runs.
		case (shown != nil) == (reason != "") || !c.Due(key, written.Add(rewriteEvery)):
			return nil, nil
		}
		status.SetWhile(&conditions, next)
		return &conditions, nil
	}
	recordEvent := func(_, obj *T) {
		if shown := status.Find(*conditionsOf(obj), conditionFleetRunning); shown != nil {
			*c.State(cache.MetaObjectToName(Object(obj))) = time.Now()
			w.Recorder.Event(Object(obj), corev1.EventTypeWarning, conditionFleetRunning, shown.Message)
		}
	}
	c = controller.New(ctx, controller.Config[T, []fleet.Condition, time.Time]{
		// Object is *T, which the compiler does not conclude from its constraint.
		Client: any(kind).(controller.Client[T]),
		// This queue must not wait at the gate.
		Queue:     w.Core.QueueOptions("wait-for-fleet", 2),
		Status:    controller.StatusConfig[T, []fleet.Condition]{Of: conditionsOf, Written: recordEvent},
		Reconcile: reconcile,
	})
	kind.OnChange(ctx, "drover-wait-for-fleet", func(key string, obj Object) (Object, error) { return c.OnChange(key, obj) })
	w.enqueuers = append(w.enqueuers, func() { kind.EnqueueAll("") })
}
