package release

import (
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/fault"
)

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
	err := op.confine(hooks)
	return hooks[0], err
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
