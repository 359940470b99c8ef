package release

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// watchLag is how long a watch gets to show a deletion that a read has shown.
const watchLag = 10 * time.Second

// jobTracker tells how a Job or Pod ends, also if it is deleted before a read has shown that.
type jobTracker struct {
	ctx     context.Context
	objects *objectClient
	pods    podInspector
	job     item
	// last is the latest state that is known, and nil if there is none.
	last *unstructured.Unstructured
	// deleted gets the state in which the object was deleted, or nil if the watch cannot tell.
	deleted chan *unstructured.Unstructured
}

// check reports whether the object has succeeded. A failure is permanent.
func (j *jobTracker) check() (bool, error) {
	j.watchIfTTL()
	live, err := j.objects.get(j.job)
	if err != nil {
		return false, err
	}
	gone := live == nil || j.last != nil && live.GetUID() != j.last.GetUID()
	if !gone {
		j.last = live
	} else if j.last != nil {
		j.watch()
		select {
		case final := <-j.deleted:
			j.last = cmp.Or(final, j.last)
		case <-time.After(watchLag):
		}
	}
	if j.last != nil {
		switch succeeded, failure := OutcomeOf(j.last); {
		case failure != "":
			return false, fault.Permanent("%s failed (%s)%s: see its logs",
				j.job.id(), failure, j.pods.problemOf(j.last))
		case succeeded:
			return true, nil
		}
	}
	if gone {
		return false, fault.Permanent("%s was deleted before it was seen to finish, so it has not succeeded: "+
			"leave it in place until it has", j.job.id())
	}
	return false, nil
}

// watchIfTTL starts early, since the API server may no longer have the history to replay by the time that the Job goes.
func (j *jobTracker) watchIfTTL() {
	if j.last != nil && HasTTL(j.last) {
		j.watch()
	}
}

// watch follows the object from its last known state. It only reads what the release's account has written or read.
func (j *jobTracker) watch() {
	if j.deleted != nil {
		return
	}
	j.deleted = make(chan *unstructured.Unstructured, 1)
	from := j.last
	client := j.objects.connection.Dynamic.Resource(j.job.resource.Resource).Namespace(j.job.GetNamespace())
	start := func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", from.GetName()).String()
		return client.Watch(ctx, options)
	}
	source := &cache.ListWatch{WatchFuncWithContext: start}
	go func() {
		defer close(j.deleted)
		event, err := watchtools.Until(j.ctx, from.GetResourceVersion(), source, func(event watch.Event) (bool, error) {
			return event.Type == watch.Deleted, nil
		})
		if err != nil {
			return
		}
		if final, ok := event.Object.(*unstructured.Unstructured); ok && final.GetUID() == from.GetUID() {
			j.deleted <- final
		}
	}()
}

// HasTTL reports whether an object is a Job that its cluster deletes once it has finished.
func HasTTL(obj *unstructured.Unstructured) bool {
	return obj.GroupVersionKind().GroupKind() == kindJob && mapAt(obj.Object, "spec")["ttlSecondsAfterFinished"] != nil
}

// OutcomeOf says whether a Job or Pod has succeeded, or why it has failed. It says neither of one that has not
// finished.
func OutcomeOf(job *unstructured.Unstructured) (succeeded bool, failure string) {
	phase, _, _ := unstructured.NestedString(job.Object, "status", "phase")
	if reason, failed := trueCondition(job, "Failed"); failed || phase == "Failed" {
		return false, cmp.Or(reason, "Failed")
	}
	_, complete := trueCondition(job, "Complete")
	return complete || phase == "Succeeded", ""
}

// trueCondition returns a condition's reason, whatever its status, and whether that is True.
func trueCondition(obj *unstructured.Unstructured, conditionType string) (reason string, isTrue bool) {
	condition := entryWith(listAt(mapAt(obj.Object, "status"), "conditions"), map[string]any{"type": conditionType})
	reason, _ = condition["reason"].(string)
	return reason, condition["status"] == "True"
}
