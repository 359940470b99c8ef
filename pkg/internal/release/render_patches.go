package release

import (
	"context"
	"fmt"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/isolate"
	"github.com/drover-io/drover/pkg/internal/desired/patch"
	"github.com/drover-io/drover/pkg/internal/desired/values"
)

// A JSON patch can double an object with each operation, so patches are applied in a child process.
var patching = isolate.Define("applying the patches", patchRevision)

type sharedPatches struct{ Patches []fleet.Patch }

type patchInput struct {
	Release  patch.Release
	Manifest string
	Hooks    []*helm.Hook
}

type patchOutput struct {
	Manifest  string
	Hooks     []*helm.Hook
	Unmatched []string
}

// applyPatches changes the manifest and the hooks of a revision. secret says whether they may hold text from a Secret.
func (d *Desired) applyPatches(ctx context.Context, r *rendered, secret bool) error {
	out, err := patching.Call(ctx, &sharedPatches{d.Patches}, patchInput{
		Release:  patch.Release{Namespace: d.Namespace, ForceNamespace: d.ForceNamespace, HasSecrets: secret},
		Manifest: r.manifest, Hooks: r.hooks,
	}, nil)
	r.manifest, r.hooks, r.unmatched = out.Manifest, out.Hooks, out.Unmatched
	return err
}

func patchRevision(shared *sharedPatches, in patchInput, _ isolate.Get) (out patchOutput, err error) {
	// Each hook is a part, and the manifest is the last.
	var texts []string
	for _, hook := range in.Hooks {
		texts = append(texts, hook.Manifest)
	}
	var parts [][]item
	var objects []values.Tree
	for _, text := range append(texts, in.Manifest) {
		items, err := parseManifest(text)
		if err != nil {
			return out, err
		}
		for _, i := range items {
			objects = append(objects, i.Object)
		}
		parts = append(parts, items)
	}
	result, err := patch.Apply(shared.Patches, objects, in.Release)
	if err != nil {
		return out, err
	}

	out.Unmatched = result.Unmatched
	var formerHooks string
	size, first := 0, 0
	for n, items := range parts {
		text, changed, err := formatPatched(items, result.Changed, first)
		if err != nil {
			return out, err
		}
		first, size = first+len(items), size+len(text)
		switch {
		case n == len(in.Hooks):
			out.Manifest = text + formerHooks
		case !changed:
			out.Hooks = append(out.Hooks, in.Hooks[n])
		default:
			plain, hooks, err := patchedHook(*in.Hooks[n], items, text)
			if err != nil {
				return out, err
			}
			formerHooks, out.Hooks = formerHooks+plain, append(out.Hooks, hooks...)
		}
	}
	return out, checkManifestSize(size)
}

// formatPatched returns the text of some items after the patches. first is the index of the first among all objects.
func formatPatched(items []item, patched map[int]values.Tree, first int) (text string, changed bool, err error) {
	var kept []item
	for n, i := range items {
		tree, found := patched[first+n]
		if !found {
			kept = append(kept, i)
			continue
		}
		changed = true
		if kept, err = appendItems(kept, tree, i.source); err != nil {
			return "", false, fmt.Errorf("after the patches, %w", err)
		}
	}
	text, err = formatManifest(kept)
	return text, changed, err
}

// patchedHook reads a hook again, since a patch may change its events, weight or policies, or make it a plain object.
func patchedHook(hook helm.Hook, before []item, text string) (plain string, _ []*helm.Hook, _ error) {
	isHook := func(i item) bool { return i.annotation(annotationHook) != "" }
	if text == "" || slices.ContainsFunc(before, isHook) {
		return takeHooks(text, hook.Path)
	}
	// It was a list, whose items have none of its annotations.
	hook.Manifest = text
	return "", []*helm.Hook{&hook}, nil
}

// checkFewerPatches asks the owner before a release loses patches.
func checkFewerPatches(op *operation) error {
	d := op.desired
	running := op.history.running()
	if d.FewerPatches == nil || running == nil || running.Stamp == nil || running.Stamp.Patches <= len(d.Patches) {
		return nil
	}
	return d.FewerPatches(op.ctx)
}
