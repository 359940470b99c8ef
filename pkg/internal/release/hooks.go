package release

import (
	"fmt"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

// annotationHookOf names the release that made an object as a hook, so that a later chart may declare it as a plain one.
const annotationHookOf = "drover.io/hook-of"

// hookItems returns the objects of a hook that is about to run. An uninstall leaves out those
// that can never be placed: no edit reaches a stored hook, so it would hang for ever.
func (op *operation) hookItems(manifest string) ([]item, error) {
	skips := func(err error) bool {
		skip := op.uninstalling && fault.IsPermanent(err)
		if skip {
			op.engine.connection.Log.WithField("release", op.ref).Warnf("Skipping a delete hook: %v", op.desired.Secrets.OwnError(err))
		}
		return skip
	}
	items, err := op.itemsOf(manifest)
	if err != nil && !skips(err) {
		return nil, err
	}
	var placed []item
	for _, i := range items {
		if hook, err := op.placeHook(i); err == nil {
			placed = append(placed, hook)
		} else if !skips(err) {
			return nil, err
		}
	}
	return placed, nil
}

// placeHook treats a hook as the manifest's objects were treated. Helm post-renders no hooks.
func (op *operation) placeHook(hook item) (item, error) {
	hooks := []item{hook.clone()}
	if op.uninstalling {
		if hook.resource == nil {
			return hook, fault.Permanent("the cluster does not serve %s", hook.id())
		}
		hooks[0].SetGroupVersionKind(hook.resource.GroupVersionKind)
	}
	if op.desired.ForceNamespace {
		hooks[0].SetNamespace(op.ref.Namespace)
	}
	if hook.annotation(annotationHook) == "" {
		// The items of a list lack the mark by which a later run knows them.
		hooks[0].mark(nil, map[string]string{annotationHook: "item"})
	}
	hooks[0].mark(nil, map[string]string{annotationHookOf: op.ref.String()})
	err := op.confine(hooks)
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

// startedAs returns a hook under the name that it got, and the object if this operation has created or found it.
func (op *operation) startedAs(hook item) (item, *unstructured.Unstructured) {
	op.mu.Lock()
	defer op.mu.Unlock()
	started := op.started[hookKey(hook)]
	if started != nil && hook.isGeneratedHook() {
		hook = hook.clone()
		hook.SetName(started.GetName())
	}
	return hook, started
}

func (op *operation) createHook(hook item) error {
	op.awaitSchema(hook)
	started, err := op.objects.create(hook)
	if apierrors.IsAlreadyExists(err) && !hook.isGeneratedHook() {
		// One that an interrupted attempt started is waited for, and not run twice.
		if !op.resuming && RecreationOf(hook.kind()) != RecreateNever {
			if err := op.deleteHook(hook); err != nil {
				return err
			}
			if err := op.awaitGone(hook); err != nil {
				return err
			}
			started, err = op.objects.create(hook)
		}
		if apierrors.IsAlreadyExists(err) {
			started, err = op.objects.get(hook)
		}
	}
	if err != nil {
		return op.objects.refusal("creating the hook", hook, err)
	}
	if started != nil {
		op.mu.Lock()
		defer op.mu.Unlock()
		op.started[hookKey(hook)] = started
	}
	return nil
}

func (op *operation) deleteHook(hook item) error {
	hook, started := op.startedAs(hook)
	if hook.isGeneratedHook() {
		// It has not run yet, and each run has a name of its own.
		return nil
	}
	live, err := op.objects.get(hook)
	if err != nil || live == nil {
		return err
	}
	wasPlain := live.GetAnnotations()[annotationHook] == ""
	holder, _ := HolderOf(live.GetAnnotations())
	switch {
	case wasPlain && !op.isOwnOrRelative(holder.String()) && !op.desired.TakeOwnership:
		return fmt.Errorf("%s exists and is not a hook of this release: remove it, or set takeOwnership to replace it", hook.id())
	case wasPlain && RecreationOf(hook.kind()) == RecreateNever:
		// A claim that a new chart makes a hook of holds data from before.
		return nil
	case started == nil && isSkipped(live):
		// The wait for it has yet to see the annotation.
		return nil
	}
	return op.objects.delete(hook, live.GetUID(), metav1.DeletePropagationBackground)
}

func (op *operation) awaitHookGone(hook item) error {
	if hook, _ = op.startedAs(hook); hook.isGeneratedHook() {
		return nil
	}
	return op.awaitGone(hook)
}

// wasHook reports whether an object, by its annotations, was made as one of this release's hooks.
func (op *operation) wasHook(id objectID, annotations map[string]string) bool {
	if annotations[annotationHook] == "" {
		return false
	}
	if release := annotations[annotationHookOf]; release != "" {
		return op.isOwnOrRelative(release)
	}
	// Helm itself does not mark hooks.
	_, found := op.formerHook(id)
	return found
}

// formerHook returns an object as the last revision that has it for a hook declares it.
func (op *operation) formerHook(id objectID) (item, bool) {
	if op.history == nil {
		return item{}, false
	}
	for _, r := range slices.Backward(op.history.records) {
		if hook, found := op.hookIn(r, id); found {
			return hook, true
		}
	}
	return item{}, false
}

func (op *operation) hookIn(r *record, id objectID) (item, bool) {
	for _, hook := range r.Hooks {
		// What cannot be read or placed has made no object.
		items, err := parseManifest(hook.Manifest)
		if err != nil || place(items, op.apis, op.ref.Namespace) != nil {
			continue
		}
		for _, i := range items {
			if op.desired.ForceNamespace {
				i.SetNamespace(op.ref.Namespace)
			}
			if i.id() == id {
				return i, true
			}
		}
	}
	return item{}, false
}

// checkDeleteHooks refuses what a forced namespace would keep from running, while the chart can still be changed.
func (op *operation) checkDeleteHooks(hooks []*helm.Hook) error {
	if !op.desired.ForceNamespace || op.stamp.RollbackTo != 0 {
		return nil
	}
	for _, hook := range hooks {
		if !isPreDelete(hook) && !slices.Contains(hook.Events, helm.HookPostDelete) {
			continue
		}
		items, err := op.itemsOf(hook.Manifest)
		if err := firstError(err, op.checkScope(items)); err != nil {
			return err
		}
	}
	return nil
}

func isPreDelete(hook *helm.Hook) bool { return slices.Contains(hook.Events, helm.HookPreDelete) }

// ranPreDelete reports whether an unfinished uninstall got past all of its pre-delete hooks. Short
// of that they all run again, since Helm deletes those that succeeded when a later one fails.
func (r *record) ranPreDelete() bool {
	return r.stored == helm.StatusUninstalling && !slices.ContainsFunc(r.Hooks, func(hook *helm.Hook) bool {
		return isPreDelete(hook) && (hook.LastRun.Phase != helm.HookPhaseSucceeded || hook.LastRun.StartedAt.Before(r.Info.Deleted))
	})
}

// dropPreDelete keeps the pre-delete hooks from running again, when what they need may be deleted.
func (r *record) dropPreDelete() {
	for _, hook := range r.Hooks {
		hook.Events = slices.DeleteFunc(hook.Events, func(event helm.HookEvent) bool { return event == helm.HookPreDelete })
	}
}
