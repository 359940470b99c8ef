package release

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	helmchart "helm.sh/helm/v3/pkg/chart"
	helm "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-io/drover/pkg/internal/base/fault"
)

// maxNamed is how many objects a message lists.
const maxNamed = 5

// Verify signs the record of a release that is in sync, after checking it against d. It deploys nothing.
func (h *Handle) Verify(ctx context.Context, d Desired) (Result, error) {
	d.verifyOnly = true
	return h.Ensure(ctx, d)
}

// verifyRunning is for a record that claims to be in sync and has no valid signature. One from before records were
// signed keeps running while its chart cannot be had, and is tried again later.
func (h *Handle) verifyRunning(op *operation, latest *record) error {
	made, err := op.verify(latest)
	if err == nil && latest.wasSigned {
		// Nothing is run from these two, but status and helm get show them.
		latest.Chart, latest.Config = op.desired.annotated(made.chart), op.desired.helmValues()
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the record of release %s has no valid signature, and checking it against the chart failed: %w", op.ref, err)
	if latest.wasSigned || op.ctx.Err() != nil {
		return err
	}
	if h.verifyRetry.failures == 0 {
		op.notice(ReasonUnverified, "Drift is not corrected for now, since %v", op.desired.Secrets.OwnError(err))
	}
	h.verifyRetry.schedule()
	return nil
}

// verify makes an unsigned record one that Drover may act on, and that its next write signs. It returns the rendering that it went by.
func (op *operation) verify(r *record) (rendered, error) {
	load := op.desired.Load
	if op.desired.LoadDeployed != nil {
		load = func(ctx context.Context) (Chart, error) { return op.desired.LoadDeployed(ctx, r.unmanaged().Chart) }
	}
	chart, err := load(op.ctx)
	if err != nil {
		return rendered{}, &loadError{err}
	}
	made, err := op.renderLike(r, chart)
	if err != nil {
		return made, err
	}
	return made, op.verifyAgainst(r, made)
}

// annotated returns a chart with the annotations that its record is to have.
func (d *Desired) annotated(c *helmchart.Chart) *helmchart.Chart {
	annotations := map[string]string{}
	maps.Copy(annotations, c.Metadata.Annotations)
	maps.Copy(annotations, d.ChartAnnotations)
	c.Metadata.Annotations = annotations
	return c
}

// renderLike renders the declaration as the revision that a record holds.
func (op *operation) renderLike(r *record, chart Chart) (rendered, error) {
	revision, upgrade := 1, r.Version > 1 && (r.Stamp == nil || !r.Stamp.Fresh)
	if upgrade {
		revision = r.Version
	}
	made, err := op.render(chart, op.helm().Capabilities, revision, upgrade)
	if err != nil {
		return made, err
	}
	return made, place(made.items, op.apis, op.ref.Namespace)
}

// counterpart finds a hook among those of another rendering. Its name may have a random part, or be generated.
func counterpart(hook *helm.Hook, among []*helm.Hook) int {
	named := func(other *helm.Hook) bool {
		return other.Kind == hook.Kind && other.Name == hook.Name && hook.Name != ""
	}
	if n := slices.IndexFunc(among, named); n >= 0 {
		return n
	}
	return slices.IndexFunc(among, func(other *helm.Hook) bool {
		return other.Kind == hook.Kind && other.Path == hook.Path && slices.Equal(other.Events, hook.Events)
	})
}

// verifyAgainst gives a record the rendered hooks, and keeps of its manifest what the rendering or the cluster confirms.
func (op *operation) verifyAgainst(r *record, made rendered) error {
	manifest, mended, err := op.confirmManifest(r.Manifest, made.items)
	if err != nil {
		return err
	}
	unpaired := slices.Clone(made.hooks)
	for _, old := range r.Hooks {
		n := counterpart(old, unpaired)
		// A hook with a random part differs from every rendering, which is worth a word only if a signature was broken.
		if n < 0 || r.wasSigned && unpaired[n].Manifest != old.Manifest {
			mended = append(mended, fmt.Sprintf("the hook %.63q", old.Name))
		}
		if n >= 0 {
			unpaired[n].LastRun = old.LastRun
			unpaired = slices.Delete(unpaired, n, n+1)
		}
	}
	if len(mended) > maxNamed {
		mended = append(mended[:maxNamed], fmt.Sprintf("and %d more", len(mended)-maxNamed))
	}
	if len(mended) > 0 {
		op.notice(ReasonUnverified, "Revision %d of release %s had no valid signature, and differed from the declared chart in %s. "+
			"Drover has corrected the record, and acted on none of that", r.Version, op.ref, op.desired.Secrets.Reply(strings.Join(mended, ", ")))
	}
	if r.Stamp == nil {
		r.Stamp = &stamp{Adopted: true}
	}
	r.Manifest, r.Hooks, r.Stamp.Removal, r.verified = manifest, made.hooks, op.desired.Removal, true
	return nil
}

// confirmManifest returns the manifest to sign, and names the objects in which that differs from the recorded one.
func (op *operation) confirmManifest(manifest string, rendered []item) (_ string, mended []string, err error) {
	recorded, err := op.itemsOf(manifest)
	if fault.IsPermanent(err) {
		mended = append(mended, "its manifest, which is not valid")
	} else if err != nil {
		return "", nil, err
	}
	renderings, listed := map[objectID]item{}, map[objectID]bool{}
	for _, i := range rendered {
		renderings[i.id()] = i
	}
	var kept []item
	for _, i := range recorded {
		listed[i.id()] = true
		fields, err := op.confirmObject(i, renderings[i.id()])
		if err != nil {
			return "", nil, err
		}
		if !reflect.DeepEqual(fields, i.Object) {
			mended = append(mended, i.id().String())
		}
		if fields != nil {
			kept = append(kept, item{Unstructured: &unstructured.Unstructured{Object: fields}, source: i.source})
		}
	}
	for _, i := range rendered {
		if listed[i.id()] {
			continue
		}
		live, err := op.heldObject(i)
		if err != nil {
			return "", nil, err
		}
		if live != nil {
			kept, mended = append(kept, i), append(mended, i.id().String())
		}
	}
	if len(mended) > 0 {
		manifest, err = formatManifest(kept)
		return manifest, mended, err
	}
	return manifest, nil, nil
}

// confirmObject returns what can be believed of one recorded object, or nil. rendered is empty if the chart does not render it.
func (op *operation) confirmObject(recorded, rendered item) (map[string]any, error) {
	if rendered.Unstructured != nil && reflect.DeepEqual(recorded.Object, rendered.Object) {
		return recorded.Object, nil
	}
	live, err := op.heldObject(recorded)
	switch {
	case err != nil:
		return nil, err
	case rendered.Unstructured != nil && live == nil:
		return rendered.Object, nil
	case rendered.Unstructured != nil:
		return confirmedFields(recorded.Object, rendered.Object, liveFields(recorded, live)), nil
	case live == nil:
		return nil, nil
	}
	fields, _ := asLive(recorded.Object, liveFields(recorded, live)).(map[string]any)
	return fields, nil
}

// heldObject returns the live object if Helm's marks on it name this release, and nil otherwise.
func (op *operation) heldObject(i item) (*unstructured.Unstructured, error) {
	if i.resource == nil || !addressable(i) {
		return nil, nil
	}
	live, err := op.objects.get(i)
	if apierrors.IsForbidden(err) || err == nil && (live == nil || !op.ref.owns(live)) {
		return nil, nil
	}
	return live, err
}

// addressable reports whether an object's name and namespace can be part of a request's path.
func addressable(i item) bool {
	bad := func(name string) bool { return name == "." || name == ".." || strings.ContainsAny(name, "/%") }
	return i.GetName() != "" && !bad(i.GetName()) && !bad(i.GetNamespace())
}

// verifyRollbackTarget lets an atomic upgrade go back to a revision that Drover did not sign. That
// has to be checked first, while the live objects are still that revision's.
func (op *operation) verifyRollbackTarget() error {
	running := op.history.running()
	if !op.desired.Atomic || running == nil || running.verified {
		return nil
	}
	// The revision is of other inputs, so a difference is no news.
	notices, recorded := op.notices, running.Hooks
	_, err := op.verify(running)
	op.notices = notices
	if fault.IsPermanent(err) {
		// The upgrade renders the same chart, and reports this in its own way.
		return nil
	}
	if err != nil {
		return err
	}
	// The rendered hooks are those of the upgrade, and may be what makes it fail. A rollback runs only those that
	// both revisions have alike. A delete hook that has changed runs in its declared form, which is better than not at all.
	running.Hooks = slices.DeleteFunc(running.Hooks, func(hook *helm.Hook) bool {
		n := counterpart(hook, recorded)
		return n < 0 || recorded[n].Manifest != hook.Manifest && !isDeleteHook(hook)
	})
	return op.history.save(running)
}

// verifyDeleteHooks readies the unsigned record of a declared release for an uninstall. Its
// manifest needs no check, since only objects that bear the release's marks are deleted.
func (op *operation) verifyDeleteHooks(latest *record) error {
	// Where a signature was broken, a hook may also have been taken out.
	hasHooks := slices.ContainsFunc(latest.Hooks, isDeleteHook)
	if latest.verified || latest.stored == helm.StatusUninstalled || !hasHooks && !latest.wasSigned {
		return nil
	}
	if err := op.verifyAsDeclared(latest); err != nil && hasHooks {
		return fmt.Errorf("release %s has delete hooks in a record that Drover did not sign, and checking them against the chart failed (%s): "+
			"restore the chart and its values, or review the hooks with helm get hooks and run helm uninstall", op.ref, err.Error())
	}
	return nil
}

func (op *operation) verifyAsDeclared(r *record) error {
	if op.desired.Complete == nil {
		return errors.New("no chart is declared")
	}
	declared, err := op.desired.Complete()
	if err != nil {
		return err
	}
	declared.Ref, declared.User, declared.Removal = op.ref, op.desired.User, op.desired.Removal
	checker, err := op.engine.newOperation(op.ctx, op.owner, &declared)
	if err != nil {
		return err
	}
	checker.history = op.history
	_, err = checker.verify(r)
	for _, notice := range checker.notices {
		op.engine.connection.Log.Warn(notice.Message)
	}
	return declared.Secrets.OwnError(err)
}

func isDeleteHook(hook *helm.Hook) bool {
	return slices.Contains(hook.Events, helm.HookPreDelete) || slices.Contains(hook.Events, helm.HookPostDelete)
}

// UnverifiedError reports a release that only the labels of its records tie to an owner. Nothing was done to it.
type UnverifiedError struct{ Ref Ref }

func (e UnverifiedError) Error() string {
	return fmt.Sprintf("release %s is left as it is: it is not declared, and its record has Drover's labels but no valid signature. "+
		"Delete the record if it is a copy, or review it with helm get all and run helm uninstall", e.Ref)
}
