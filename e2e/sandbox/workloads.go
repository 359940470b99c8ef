package sandbox

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// A State is what the sandbox makes of a workload.
type State string

const (
	// Ready workloads have all their replicas; Jobs and run-once Pods have succeeded. It is the default.
	Ready State = "ready"
	// Unready workloads are in progress for as long as the state lasts.
	Unready State = "unready"
	// Failed Deployments have missed their deadline; Jobs and Pods have failed, which is final. Other kinds are unready.
	Failed State = "failed"
	// Manual workloads are left alone, for a test to write their status.
	Manual State = "manual"
)

// StateAnnotation, on a workload's own metadata, chooses its State.
const StateAnnotation = "sandbox.drover.io/state"

// SetWorkloads overrides the State of the Deployments, StatefulSets, DaemonSets,
// Jobs, Pods, claims and load balancers of one name, present or future, without
// editing them. An empty name stands for the whole namespace; an empty state ends the override.
func (c *Cluster) SetWorkloads(namespace, name string, state State) {
	c.SetWorkloadsFunc(namespace, name, func() State { return state })
}

// SetWorkloadsFunc is SetWorkloads with a State that is worked out whenever a workload changes.
// It can stand in for a pod that reads something as it starts.
func (c *Cluster) SetWorkloadsFunc(namespace, name string, state func() State) {
	w := c.workloads
	w.overrides.Store(cache.NewObjectName(namespace, name), state)
	for _, kind := range w.kinds {
		keys, _ := kind.informer.GetIndexer().IndexKeys(cache.NamespaceIndex, namespace)
		for _, key := range keys {
			w.queue.Add(workload{kind, key})
		}
	}
}

// workloads stands in for the nodes and for the controllers that would report on them.
type workloads struct {
	kinds     []*workloadKind
	queue     workqueue.TypedRateLimitingInterface[workload]
	overrides sync.Map
}

type workloadKind struct {
	informer cache.SharedIndexInformer
	mark     func(context.Context, metav1.Object, State) error
}

type workload struct {
	kind *workloadKind
	key  string
}

func kindOf[T metav1.Object](informer cache.SharedIndexInformer, mark func(context.Context, T, State) error) *workloadKind {
	return &workloadKind{informer, func(ctx context.Context, object metav1.Object, state State) error {
		return mark(ctx, object.(T), state)
	}}
}

func startWorkloads(ctx context.Context, client kubernetes.Interface) (*workloads, error) {
	factory := informers.NewSharedInformerFactory(client, 0)
	apps, core, m := factory.Apps().V1(), factory.Core().V1(), marker{client}
	w := &workloads{
		kinds: []*workloadKind{
			kindOf(apps.Deployments().Informer(), m.deployment),
			kindOf(apps.StatefulSets().Informer(), m.statefulSet),
			kindOf(apps.DaemonSets().Informer(), m.daemonSet),
			kindOf(factory.Batch().V1().Jobs().Informer(), m.job),
			kindOf(core.Pods().Informer(), m.pod),
			kindOf(core.PersistentVolumeClaims().Informer(), m.claim),
			kindOf(core.Services().Informer(), m.service),
		},
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[workload](20*time.Millisecond, 2*time.Second)),
	}
	for _, kind := range w.kinds {
		add := func(object any) { w.queue.Add(workload{kind, cache.MetaObjectToName(object.(metav1.Object)).String()}) }
		_, err := kind.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: add, UpdateFunc: func(_, object any) { add(object) },
		})
		if err != nil {
			return nil, fmt.Errorf("watching workloads: %w", err)
		}
		// Tests halt API servers on purpose.
		if err := kind.informer.SetWatchErrorHandler(func(*cache.Reflector, error) {}); err != nil {
			return nil, fmt.Errorf("watching workloads: %w", err)
		}
	}
	factory.Start(ctx.Done())
	context.AfterFunc(ctx, w.queue.ShutDown)
	for range 4 {
		go w.work(ctx)
	}
	return w, nil
}

func (w *workloads) work(ctx context.Context) {
	for {
		item, closed := w.queue.Get()
		if closed {
			return
		}
		if err := w.mark(ctx, item); err != nil && !apierrors.IsNotFound(err) {
			w.queue.AddRateLimited(item)
		} else {
			w.queue.Forget(item)
		}
		w.queue.Done(item)
	}
}

func (w *workloads) mark(ctx context.Context, item workload) error {
	cached, found, err := item.kind.informer.GetStore().GetByKey(item.key)
	if err != nil || !found {
		return err
	}
	object := cached.(metav1.Object)
	state := w.stateOf(object)
	if object.GetDeletionTimestamp() != nil || state == Manual {
		return nil
	}
	return item.kind.mark(ctx, object, state)
}

func (w *workloads) stateOf(object metav1.Object) State {
	for _, name := range []string{object.GetName(), ""} {
		if override, ok := w.overrides.Load(cache.NewObjectName(object.GetNamespace(), name)); ok {
			if state := override.(func() State)(); state != "" {
				return state
			}
		}
	}
	if state := object.GetAnnotations()[StateAnnotation]; state != "" {
		return State(state)
	}
	return Ready
}
