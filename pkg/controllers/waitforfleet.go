package controllers

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rancher/wrangler/v3/pkg/generic"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

// conditionFleetRunning is on HelmOps, GitRepos and Clusters while Fleet runs.
const conditionFleetRunning = "FleetRunning"

const (
	// checkEvery is how often waiting work asks whether Fleet has stopped. It asks a cache.
	checkEvery = 250 * time.Millisecond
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
	showCondition(ctx, w, m.HelmOps, func(op *fleet.HelmOp) *[]fleet.Condition { return &op.Status.Conditions })
	showCondition(ctx, w, m.GitRepos, func(repo *fleet.GitRepo) *[]fleet.Condition { return &repo.Status.Conditions })
	showCondition(ctx, w, m.Clusters, func(c *fleet.Cluster) *[]fleet.Condition { return &c.Status.Conditions })
	return w
}

// check says why Drover has to hold off, and is empty if it need not.
func (w *fleetWaiter) check(ctx context.Context) string {
	w.subscribe()
	leases := w.local.FleetLeases()
	// Without the right to read Leases there is no telling, and no reason to stop for good.
	if err := leases.Wait(ctx); err != nil && !apierrors.IsForbidden(err) {
		return "waiting to learn whether Fleet still runs: " + err.Error()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	reason := leases.Active(w.SystemNamespace)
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
	return reason
}

func (w *fleetWaiter) wait(ctx context.Context) {
	for w.check(ctx) != "" {
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery):
		}
	}
}

// watchedKind is what showCondition needs of a clients.Kind.
type watchedKind[T any] interface {
	controller.Client[T]
	Informer() cache.SharedIndexInformer
	AddGenericHandler(ctx context.Context, name string, handler generic.Handler)
	Enqueue(namespace, name string)
}

// showCondition keeps the condition on the objects of one kind while Fleet runs.
// An object's state is the time when the condition was last written to it.
func showCondition[T any](ctx context.Context, w *fleetWaiter, kind watchedKind[T], conditionsOf func(*T) *[]fleet.Condition) {
	asObject := func(obj *T) applyset.Object { return any(obj).(applyset.Object) }
	var c *controller.Controller[T, []fleet.Condition, time.Time]
	reconcile := func(ctx context.Context, obj *T, written *time.Time) (*[]fleet.Condition, error) {
		reason, conditions := w.check(ctx), slices.Clone(*conditionsOf(obj))
		if reason == "" {
			*written = time.Time{}
		}
		shown := status.IsTrue(conditions, conditionFleetRunning)
		if shown == (reason != "") || !c.Due(cache.MetaObjectToName(asObject(obj)), written.Add(rewriteEvery)) {
			return nil, nil
		}
		status.SetWhile(&conditions, fleet.Condition{
			Type: conditionFleetRunning, Status: corev1.ConditionTrue, Reason: "HoldingOff", Message: reason,
		})
		return &conditions, nil
	}
	recordEvent := func(_, obj *T) {
		if shown := status.Find(*conditionsOf(obj), conditionFleetRunning); shown != nil {
			*c.State(cache.MetaObjectToName(asObject(obj))) = time.Now()
			w.Recorder.Event(asObject(obj), corev1.EventTypeWarning, conditionFleetRunning, shown.Message)
		}
	}
	c = controller.New(ctx, controller.Config[T, []fleet.Condition, time.Time]{
		Client: kind,
		// This queue must not wait at the gate.
		Queue:     w.Core.QueueOptions("wait-for-fleet", 2),
		Status:    controller.StatusConfig[T, []fleet.Condition]{Of: conditionsOf, Written: recordEvent},
		Reconcile: reconcile,
	})
	kind.AddGenericHandler(ctx, "drover-wait-for-fleet", func(key string, obj runtime.Object) (runtime.Object, error) {
		_, err := c.OnChange(key, nil)
		return obj, err
	})
	w.enqueuers = append(w.enqueuers, func() {
		for _, key := range kind.Informer().GetStore().ListKeys() {
			namespace, name, _ := strings.Cut(key, "/")
			kind.Enqueue(namespace, name)
		}
	})
}
