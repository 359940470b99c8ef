package controllers

import (
	"context"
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
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

// condition is on HelmOps, GitRepos and Clusters while Fleet runs.
const condition = "FleetRunning"

const (
	// checkEvery is how often waiting work asks whether Fleet has stopped. It asks a cache.
	checkEvery = 250 * time.Millisecond
	// rewriteEvery keeps Drover from racing a Fleet that drops the condition.
	rewriteEvery = 30 * time.Second
)

type standoff struct {
	*clients.Management
	local *connection.Shared
	// subscribe starts the watch, which waits for the first handler. changed has every object looked at again.
	subscribe, changed func()

	mu     sync.Mutex
	reason string
}

// setGate sets the gate of m, so it comes before the other controllers.
func setGate(ctx context.Context, m *clients.Management, local *connection.Shared) {
	s := &standoff{Management: m, local: local}
	caches := &cacheCheck{Management: m, local: local}
	m.Gate = func(ctx context.Context) {
		s.wait(ctx)
		caches.wait(ctx)
	}
	enqueuers := []func(){
		announce(ctx, s, m.HelmOps, func(op *fleet.HelmOp) *[]fleet.Condition { return &op.Status.Conditions }),
		announce(ctx, s, m.GitRepos, func(repo *fleet.GitRepo) *[]fleet.Condition { return &repo.Status.Conditions }),
		announce(ctx, s, m.Clusters, func(cluster *fleet.Cluster) *[]fleet.Condition { return &cluster.Status.Conditions }),
	}
	s.changed = func() {
		for _, enqueueAll := range enqueuers {
			enqueueAll()
		}
	}
	s.subscribe = sync.OnceFunc(func() { context.AfterFunc(ctx, local.Subscribe(func() { go s.check(ctx) })) })
}

// check says why Drover has to hold off, and is empty if it need not.
func (s *standoff) check(ctx context.Context) string {
	s.subscribe()
	leases := s.local.FleetLeases()
	// Without the right to read Leases there is no telling, and no reason to stop for good.
	if err := leases.Wait(ctx); err != nil && !apierrors.IsForbidden(err) {
		return "waiting to learn whether Fleet still runs: " + err.Error()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reason := leases.Active(s.SystemNamespace)
	if reason != s.reason {
		if s.reason = reason; reason == "" {
			s.Log.Info("Fleet has stopped: taking over")
		} else {
			s.Log.Warn(reason)
		}
		go s.changed()
	}
	return reason
}

func (s *standoff) wait(ctx context.Context) {
	for s.check(ctx) != "" {
		select {
		case <-ctx.Done():
			return
		case <-time.After(checkEvery):
		}
	}
}

// announce keeps the condition on the objects of one kind, and returns a function that looks at them all again.
func announce[T generic.RuntimeMetaObject, TList runtime.Object](ctx context.Context, s *standoff, kind *clients.Kind[T, TList], conditionsOf func(T) *[]fleet.Condition) func() {
	var written sync.Map
	var queue *work.Queue[cache.ObjectName]
	queue = work.New(ctx, s.Core.QueueOptions("standoff", 2), func(ctx context.Context, name cache.ObjectName) error {
		var none T
		reason, obj := s.check(ctx), kind.Cached(name.Namespace, name.Name)
		if reason == "" || obj == none {
			written.Delete(name)
		}
		if obj == none || (reason != "") == status.IsTrue(*conditionsOf(obj), condition) {
			return nil
		}
		if last, ok := written.Load(name); ok && time.Since(last.(time.Time)) < rewriteEvery {
			queue.AddAfter(name, rewriteEvery)
			return nil
		}
		next := obj.DeepCopyObject().(T)
		status.SetWhile(conditionsOf(next), fleet.Condition{Type: condition, Status: corev1.ConditionTrue, Reason: "HoldingOff", Message: reason})
		if _, err := kind.UpdateStatus(next); err != nil || reason == "" {
			return err
		}
		written.Store(name, time.Now())
		s.Recorder.Event(obj, corev1.EventTypeWarning, condition, reason)
		return nil
	})
	kind.OnChange(ctx, "drover-standoff", func(key string, obj T) (T, error) {
		name, err := cache.ParseObjectName(key)
		if err == nil {
			queue.Add(name)
		}
		return obj, err
	})
	return func() {
		for _, obj := range kind.In("") {
			kind.Enqueue(obj.GetNamespace(), obj.GetName())
		}
	}
}
