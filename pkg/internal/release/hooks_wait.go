package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	// annotationSkipHook, set by hand on a hook's Job or Pod, lets the operation go on without it.
	annotationSkipHook = "drover.io/skip-hook"
	// ReasonHookSkipped is the reason of the notice that this has happened.
	ReasonHookSkipped = "HookSkipped"
	// watchLag is how long a watch gets to show a deletion that a read has shown.
	watchLag = 10 * time.Second
)

func isSkipped(hook *unstructured.Unstructured) bool {
	return hook.GetAnnotations()[annotationSkipHook] == "true"
}

// awaitHook waits until a Job or Pod has succeeded. An edit or a deletion ends the wait
// unless a pod of the hook is at work, which may be half-way through a migration.
func (op *operation) awaitHook(hook item) error {
	if kind := hook.kind().String(); kind != "Job.batch" && kind != "Pod" {
		return nil
	}
	hook, created := op.startedAs(hook)
	ctx, cancel := context.WithCancel(op.ctx)
	defer cancel()
	job, progress := &followedJob{op: op, ctx: ctx, item: hook, last: created}, op.newProgress()

	err := op.poll(op.desired.timeout(), func() (bool, error) {
		done, err := job.check()
		switch {
		case job.last != nil && isSkipped(job.last):
			op.notice(ReasonHookSkipped, "Went on without the hook %s, which has the annotation %s", hook.id(), annotationSkipHook)
			return true, op.objects.delete(hook, job.last.GetUID(), metav1.DeletePropagationBackground)
		case fault.IsPermanent(err) && op.obsolete():
			return true, errObsolete
		case done || err != nil || !progress.due():
			return done, err
		}
		pods, listErr := PodsOf(op.ctx, op.caller.Core, job.last)
		if op.obsolete() && listErr == nil && !slices.ContainsFunc(pods, isWorking) {
			// Left in place, it could still start beside whatever comes next.
			return true, firstError(op.objects.delete(hook, job.last.GetUID(), metav1.DeletePropagationBackground), errObsolete)
		}
		progress.say(fmt.Sprintf("waiting up to %s for the %s hook %s to finish%s; %s", op.desired.timeout(),
			hook.annotation(annotationHook), hook.id(), op.troubleIn(pods), op.wayPast(hook)))
		return false, nil
	})
	switch {
	case err == nil, errors.Is(err, errObsolete):
		return err
	case errors.Is(err, errTimedOut):
		err = fault.Permanent("timed out after %s waiting for the hook %s%s: see its pods, or allow more time",
			op.desired.timeout(), hook.id(), op.troubleOf(job.last))
	case fault.IsPermanent(err):
		err = fmt.Errorf("the hook %w", err)
	default:
		return fmt.Errorf("waiting for a hook: %w", err)
	}
	if op.uninstalling {
		return fmt.Errorf("%w; %s", err, op.wayPast(hook))
	}
	return err
}

// wayPast says how to get past a hook that does not end.
func (op *operation) wayPast(hook item) string {
	object := fmt.Sprintf("%s %s -n %s", strings.ToLower(hook.GetKind()), hook.GetName(), hook.GetNamespace())
	switch {
	case op.uninstalling:
		return fmt.Sprintf("to go on without it, run on its cluster: kubectl annotate %s %s=true", object, annotationSkipHook)
	case op.obsolete():
		return "a later edit or deletion waits for it, since its pod is running; to give it up, run on its cluster: kubectl delete " + object
	}
	return "an edit or a deletion ends the wait unless its pod is running; to give it up, run on its cluster: kubectl delete " + object
}

// followedJob tells how a Job or Pod ends, also if it is deleted before a read has shown that.
type followedJob struct {
	op  *operation
	ctx context.Context
	item
	// last is the latest state that is known, and nil if there is none.
	last *unstructured.Unstructured
	// deleted gets the state in which the object was deleted, or nil if the watch cannot tell.
	deleted chan *unstructured.Unstructured
}

// check reports whether the object has succeeded. A failure is permanent.
func (j *followedJob) check() (bool, error) {
	j.watchIfTTL()
	live, err := j.op.objects.get(j.item)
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
			return false, fault.Permanent("%s failed (%s)%s: see its logs", j.id(), failure, j.op.troubleOf(j.last))
		case succeeded:
			return true, nil
		}
	}
	if gone {
		return false, fault.Permanent("%s was deleted before it was seen to finish, so it has not succeeded: "+
			"leave it in place until it has", j.id())
	}
	return false, nil
}

// watchIfTTL starts early, since the API server may no longer have the history to replay by the time that the Job goes.
func (j *followedJob) watchIfTTL() {
	if j.last != nil && HasTTL(j.last) {
		j.watch()
	}
}

// watch follows the object from its last known state. It only reads what the release's account has written or read.
func (j *followedJob) watch() {
	if j.deleted != nil {
		return
	}
	j.deleted = make(chan *unstructured.Unstructured, 1)
	client, from := j.op.engine.connection.Dynamic.Resource(j.resource.Resource).Namespace(j.GetNamespace()), j.last
	source := &cache.ListWatch{WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", from.GetName()).String()
		return client.Watch(ctx, options)
	}}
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
	return obj.GroupVersionKind().GroupKind() == kindJob && mapAt(obj.Object, []string{"spec"})["ttlSecondsAfterFinished"] != nil
}

// OutcomeOf says whether a Job or Pod has succeeded, or why it has failed. It says neither of one that has not finished.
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
	condition := entryWith(listAt(mapAt(obj.Object, []string{"status"}), "conditions"), map[string]any{"type": conditionType})
	reason, _ = condition["reason"].(string)
	return reason, condition["status"] == "True"
}
