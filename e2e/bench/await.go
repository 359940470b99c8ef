package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/drover-io/drover/e2e/sandbox"
)

type query struct{ kind, namespace, labels, fields string }

// await returns once exactly count of the objects pass. It watches, since polling would be a load of its own.
func (b *bench) await(cluster *sandbox.Cluster, q query, count int, passes func(*unstructured.Unstructured) bool) error {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	client, err := cluster.Resource(q.kind, q.namespace)
	if err != nil {
		return err
	}
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: q.labels, FieldSelector: q.fields})
	if err != nil {
		return err
	}
	passed := map[types.UID]bool{}
	note := func(obj *unstructured.Unstructured, exists bool) bool {
		if delete(passed, obj.GetUID()); exists && passes(obj) {
			passed[obj.GetUID()] = true
		}
		return len(passed) == count
	}
	for i := range list.Items {
		note(&list.Items[i], true)
	}
	if len(passed) == count {
		return nil
	}
	watcher := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.LabelSelector, options.FieldSelector = q.labels, q.fields
		return client.Watch(ctx, options)
	}}
	_, err = watchtools.Until(ctx, list.GetResourceVersion(), watcher, func(event watch.Event) (bool, error) {
		obj, ok := event.Object.(*unstructured.Unstructured)
		return ok && note(obj, event.Type != watch.Deleted), nil
	})
	if err != nil {
		return fmt.Errorf("%d objects of kind %s on %s are as awaited, and not %d: %w", len(passed), q.kind, cluster.Name, count, err)
	}
	return nil
}

func exists(*unstructured.Unstructured) bool { return true }

// isReady is what "kubectl wait --for=condition=Ready" asks.
func isReady(obj *unstructured.Unstructured) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, entry := range conditions {
		if condition, _ := entry.(map[string]any); condition["type"] == "Ready" {
			observed, known := condition["observedGeneration"].(int64)
			return condition["status"] == "True" && (!known || observed == obj.GetGeneration())
		}
	}
	return false
}

func hasField(want string, path ...string) func(*unstructured.Unstructured) bool {
	return func(obj *unstructured.Unstructured) bool {
		value, _, _ := unstructured.NestedString(obj.Object, path...)
		return value == want
	}
}

// awaitEverywhere waits until one object of each deployment passes, on the downstream clusters themselves.
func (b *bench) awaitEverywhere(q query, passes func(*unstructured.Unstructured) bool) error {
	return b.times(len(b.servers), func(i int) error {
		clusters := (b.clusters - i + len(b.servers) - 1) / len(b.servers)
		return b.await(b.servers[i], q, clusters*b.helmOps, passes)
	})
}
