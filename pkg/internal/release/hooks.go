package release

import (
	"fmt"
	"slices"

	"github.com/sirupsen/logrus"
	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// annotationHookOf names the release that made an object as a hook, so that a later chart may declare it as a plain
// one.
const annotationHookOf = "drover.io/hook-of"

// hookRunner creates, awaits and deletes the objects of hooks, when Helm says so.
type hookRunner struct {
	desired *Desired
	family  family
	// resumed is set for an attempt that follows an interrupted one, and uninstalling for delete hooks.
	resumed, uninstalling bool

	objects  *objectClient
	resolver *resolver
	pods     podInspector
	wait     *waiter
	journal  *journal
	log      *logrus.Entry
}

// parse returns the objects of a hook that is about to run. An uninstall leaves out those
// that can never be resolved: no edit reaches a stored hook, so it would hang for ever.
func (h hookRunner) parse(manifest string) ([]item, error) {
	skips := func(err error) bool {
		skip := h.uninstalling && fault.IsPermanent(err)
		if skip {
			h.log.Warnf("Skipping a delete hook: %v", h.desired.Secrets.OwnError(err))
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
			if err := h.delete(hook); err != nil {
				return err
			}
			if err := h.wait.untilGone(hook); err != nil {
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
	case wasPlain && !h.family.includes(holder.String()) && !h.desired.TakeOwnership:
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
func checkDeleteHooks(resolver *resolver, hooks []*helm.Hook) error {
	for _, hook := range hooks {
		if resolver.desired.ForceNamespace && isDeleteHook(hook) {
			items, err := resolver.parseStored(hook.Manifest)
			if err := firstError(err, resolver.checkScope(items)); err != nil {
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
