package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	// annotationSkipHook, set by hand on a hook's Job or Pod, lets the operation go on without it.
	annotationSkipHook = "drover.io/skip-hook"
	// ReasonHookSkipped is the reason of the notice that this has happened.
	ReasonHookSkipped = "HookSkipped"
)

func isSkipped(hook *unstructured.Unstructured) bool {
	return hook.GetAnnotations()[annotationSkipHook] == "true"
}

// await waits until a Job or Pod has succeeded. An edit or a deletion ends the wait
// unless a pod of the hook is at work, which may be half-way through a migration.
func (h hookRunner) await(hook item) error {
	if kind := hook.kind().String(); kind != "Job.batch" && kind != "Pod" {
		return nil
	}
	hook, created := h.journal.startedHook(hook)
	ctx, cancel := context.WithCancel(h.objects.ctx)
	defer cancel()
	job := &jobTracker{ctx: ctx, objects: h.objects, pods: h.pods, job: hook, last: created}
	progress := h.wait.newProgress()

	err := poll(ctx, h.desired.timeout(), func() (bool, error) {
		done, err := job.check()
		switch {
		case job.last != nil && isSkipped(job.last):
			h.journal.notice(ReasonHookSkipped, "Went on without the hook %s, which has the annotation %s",
				hook.id(), annotationSkipHook)
			return true, h.objects.delete(hook, job.last.GetUID(), metav1.DeletePropagationBackground)
		case fault.IsPermanent(err) && h.desired.isObsolete():
			return true, errObsolete
		case done || err != nil || !progress.due():
			return done, err
		}
		pods, listErr := PodsOf(ctx, h.objects.caller.Core, job.last)
		if h.desired.isObsolete() && listErr == nil && !slices.ContainsFunc(pods, isWorking) {
			// Left in place, it could still start beside whatever comes next.
			err := h.objects.delete(hook, job.last.GetUID(), metav1.DeletePropagationBackground)
			return true, firstError(err, errObsolete)
		}
		progress.report(fmt.Sprintf("waiting up to %s for the %s hook %s to finish%s; %s", h.desired.timeout(),
			hook.annotation(annotationHook), hook.id(), h.pods.problemIn(pods), h.skipAdvice(hook)))
		return false, nil
	})
	switch {
	case err == nil, errors.Is(err, errObsolete):
		return err
	case errors.Is(err, errTimedOut):
		err = fault.Permanent("timed out after %s waiting for the hook %s%s: see its pods, or allow more time",
			h.desired.timeout(), hook.id(), h.pods.problemOf(job.last))
	case fault.IsPermanent(err):
		err = fmt.Errorf("the hook %w", err)
	default:
		return fmt.Errorf("waiting for a hook: %w", err)
	}
	if h.uninstalling {
		return fmt.Errorf("%w; %s", err, h.skipAdvice(hook))
	}
	return err
}

// skipAdvice says how to get past a hook that does not end.
func (h hookRunner) skipAdvice(hook item) string {
	object := fmt.Sprintf("%s %s -n %s", strings.ToLower(hook.GetKind()), hook.GetName(), hook.GetNamespace())
	giveUp := "to give it up, run on its cluster: kubectl delete " + object
	switch {
	case h.uninstalling:
		return fmt.Sprintf("to go on without it, run on its cluster: kubectl annotate %s %s=true",
			object, annotationSkipHook)
	case h.desired.isObsolete():
		return "a later edit or deletion waits for it, since its pod is running; " + giveUp
	}
	return "an edit or a deletion ends the wait unless its pod is running; " + giveUp
}
