package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// annotationHookOf names the release that made an object as a hook, so that a later chart may declare it as a plain
// one.
const annotationHookOf = "drover.io/hook-of"

// hookRunner creates, awaits and deletes the objects of hooks, when Helm says so.
type hookRunner struct {
	*operation
	// resumed is set for an attempt that follows an interrupted one, and uninstalling for delete hooks.
	resumed, uninstalling bool
	// testing is set for test hooks, which are safe to end half-way.
	testing bool
}

func (h hookRunner) pods() podInspector { return podInspector{h.operation, h.uninstalling} }

// parse returns the objects of a hook that is about to run. An uninstall leaves out those
// that can never be resolved: no edit reaches a stored hook, so it would hang for ever.
func (h hookRunner) parse(manifest string) ([]item, error) {
	skips := func(err error) bool {
		skip := h.uninstalling && fault.IsPermanent(err)
		if skip {
			h.log().Warnf("Skipping a delete hook: %v", h.desired.Secrets.OwnError(err))
		}
		return skip
	}
	items, err := h.resolver.parseStored(manifest)
	if err != nil && !skips(err) {
		return nil, err
	}
	var resolved []item
	for _, i := range items {
		if hook, err := h.resolve(i); err == nil {
			resolved = append(resolved, hook)
		} else if !skips(err) {
			return nil, err
		}
	}
	return resolved, nil
}

// resolve treats a hook as the manifest's objects were treated. Helm post-renders no hooks.
func (h hookRunner) resolve(hook item) (item, error) {
	hooks := []item{hook.clone()}
	if h.uninstalling {
		if hook.resource == nil {
			return hook, fault.Permanent("the cluster does not serve %s", hook.id())
		}
		hooks[0].SetGroupVersionKind(hook.resource.GroupVersionKind)
	}
	if h.desired.ForceNamespace {
		hooks[0].SetNamespace(h.desired.Namespace)
	}
	if hook.annotation(annotationHook) == "" {
		// The items of a list lack the mark by which a later run knows them.
		hooks[0].mark(nil, map[string]string{annotationHook: "item"})
	}
	hooks[0].mark(nil, map[string]string{annotationHookOf: h.desired.String()})
	err := h.resolver.resolveInScope(hooks)
	return hooks[0], err
}

// isGeneratedHook reports whether the API server is to name a hook.
func (i item) isGeneratedHook() bool {
	return i.annotation(annotationHook) != "" && i.GetGenerateName() != "" && i.GetName() == ""
}

// hookKey tells hooks apart, also those that share a generateName.
func hookKey(hook item) string {
	if hook.isGeneratedHook() {
		return naming.Hash(fmt.Sprint(hook.Object))
	}
	return fmt.Sprint(hook.kind().Group, "/", hook.id())
}

func (h hookRunner) create(hook item) error {
	h.wait.untilSchemaIsCurrent(hook)
	started, err := h.objects.create(hook)
	if apierrors.IsAlreadyExists(err) && !hook.isGeneratedHook() {
		// One that an interrupted attempt started is waited for, and not run twice.
		if !h.resumed && RecreationOf(hook.kind()) != RecreateNever {
			if err := h.deleteAndAwait([]item{hook}); err != nil {
				return err
			}
			started, err = h.objects.create(hook)
		}
		if apierrors.IsAlreadyExists(err) {
			started, err = h.objects.get(hook)
		}
	}
	if err != nil {
		return h.objects.explain("creating the hook", hook, err)
	}
	if started != nil {
		h.journal.addHook(hook, started)
	}
	return nil
}

func (h hookRunner) delete(hook item) error {
	hook, started := h.journal.startedHook(hook)
	if hook.isGeneratedHook() {
		// It has not run yet, and each run has a name of its own.
		return nil
	}
	live, err := h.objects.get(hook)
	if err != nil || live == nil {
		return err
	}
	wasPlain := live.GetAnnotations()[annotationHook] == ""
	holder, _ := HolderOf(live.GetAnnotations())
	switch {
	case wasPlain && !h.inFamily(holder.String()) && !h.desired.TakeOwnership:
		return fmt.Errorf("%s exists and is not a hook of this release: remove it, or set takeOwnership to replace it",
			hook.id())
	case wasPlain && RecreationOf(hook.kind()) == RecreateNever:
		// A claim that a new chart makes a hook of holds data from before.
		return nil
	case started == nil && isSkipped(live):
		// The wait for it has yet to see the annotation.
		return nil
	}
	return h.objects.delete(hook, live.GetUID(), metav1.DeletePropagationBackground)
}

func (h hookRunner) awaitGone(hook item) error {
	if hook, _ = h.journal.startedHook(hook); hook.isGeneratedHook() {
		return nil
	}
	return h.wait.untilGone(hook)
}

// checkDeleteHooks refuses what a forced namespace would keep from running, while the chart can still be changed.
func checkDeleteHooks(op *operation, hooks []*helm.Hook) error {
	for _, hook := range hooks {
		if op.desired.ForceNamespace && isDeleteHook(hook) {
			items, err := op.resolver.parseStored(hook.Manifest)
			if err := firstError(err, op.resolver.checkScope(items)); err != nil {
				return err
			}
		}
	}
	return nil
}

func isDeleteHook(hook *helm.Hook) bool {
	return isPreDelete(hook) || slices.Contains(hook.Events, helm.HookPostDelete)
}

func isPreDelete(hook *helm.Hook) bool { return slices.Contains(hook.Events, helm.HookPreDelete) }

// ranPreDelete reports whether an unfinished uninstall got past all of its pre-delete hooks. Short
// of that they all run again, since Helm deletes those that succeeded when a later one fails.
func (r *record) ranPreDelete() bool {
	return r.stored == helm.StatusUninstalling && !slices.ContainsFunc(r.Hooks, func(hook *helm.Hook) bool {
		return isPreDelete(hook) &&
			(hook.LastRun.Phase != helm.HookPhaseSucceeded || hook.LastRun.StartedAt.Before(r.Info.Deleted))
	})
}

// dropPreDelete keeps the pre-delete hooks from running again, when what they need may be deleted.
func (r *record) dropPreDelete() {
	for _, hook := range r.Hooks {
		hook.Events = slices.DeleteFunc(hook.Events, func(e helm.HookEvent) bool { return e == helm.HookPreDelete })
	}
}

// annotationSkipHook, set by hand on a hook's Job or Pod, lets the operation go on without it.
const annotationSkipHook = "drover.io/skip-hook"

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
	ctx, cancel := context.WithCancel(h.ctx)
	defer cancel()
	job := &jobTracker{ctx: ctx, objects: h.objects, pods: h.pods(), job: hook, last: created}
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
		if h.desired.isObsolete() && (h.testing || listErr == nil && !slices.ContainsFunc(pods, isWorking)) {
			// Left in place, it could still start beside whatever comes next.
			err := h.objects.delete(hook, job.last.GetUID(), metav1.DeletePropagationBackground)
			return true, firstError(err, errObsolete)
		}
		progress.report(fmt.Sprintf("waiting up to %s for the %s hook %s to finish%s; %s", h.desired.timeout(),
			hook.annotation(annotationHook), hook.id(), h.pods().problemIn(pods), h.skipAdvice(hook)))
		return false, nil
	})
	switch {
	case err == nil, errors.Is(err, errObsolete):
		return err
	case errors.Is(err, errTimedOut):
		err = fault.Permanent("timed out after %s waiting for the hook %s%s: see its pods, or allow more time",
			h.desired.timeout(), hook.id(), h.pods().problemOf(job.last))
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
	case h.testing:
		return "an edit or a deletion ends the wait; " + giveUp
	case h.desired.isObsolete():
		return "a later edit or deletion waits for it, since its pod is running; " + giveUp
	}
	return "an edit or a deletion ends the wait unless its pod is running; " + giveUp
}
