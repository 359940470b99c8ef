package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	helm "helm.sh/helm/v3/pkg/release"

	"github.com/drover-io/drover/pkg/internal/fault"
)

// Handle is one owner's access to its release. Its methods must not be called concurrently.
type Handle struct {
	engine  *Engine
	owner   Owner
	changed func()

	// refs are the releases that the handle hears about.
	refs map[Ref]bool
	// held is the release that was last seen to be the owner's.
	held    Ref
	backoff backoff
	// wrote is set by an operation that may have changed the records.
	wrote bool
}

// Open returns a handle for an owner. changed, which must not block or call the engine,
// is called when someone else changes the records of a release that the handle has asked about.
func (e *Engine) Open(owner Owner, changed func()) *Handle {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open[owner.Marks()]++
	return &Handle{engine: e, owner: owner, changed: changed, refs: map[Ref]bool{}}
}

// Close ends the notifications. It removes nothing.
func (h *Handle) Close() {
	for ref := range h.refs {
		h.unfollow(ref)
	}
	h.engine.mu.Lock()
	defer h.engine.mu.Unlock()
	marks := h.owner.Marks()
	if h.engine.open[marks]--; h.engine.open[marks] == 0 {
		delete(h.engine.open, marks)
	}
}

func (h *Handle) unfollow(ref Ref) {
	delete(h.refs, ref)
	h.engine.withEntry(ref, false, func(e *entry) { delete(e.handles, h) })
}

// summary is a release between operations.
type summary struct {
	latest, running *revision
	incumbent       Incumbent
	everDeployed    bool
	// revisions counts the records, and deployed those with that status.
	revisions, deployed int
	objects             []Object
	// keys are the records' names, and seen their versions that were read or written.
	keys, seen map[string]bool
}

func (s *summary) explains(n news) bool {
	if n.deleted {
		return !s.keys[n.key]
	}
	return s.seen[n.resourceVersion]
}

func (s *summary) result(ref Ref) Result {
	result := Result{Ref: ref}
	if s != nil && s.running != nil {
		result.Revision, result.ChartVersion, result.Objects = s.running.number, s.running.chartVersion, s.objects
		result.LooksUp = s.running.stamp == nil || len(s.running.stamp.Lookups) > 0
	}
	return result
}

func (op *operation) summarize() (*summary, error) {
	h := op.history
	s := &summary{keys: map[string]bool{}, seen: h.seen, everDeployed: h.everDeployed(), revisions: len(h.records)}
	for _, r := range h.records {
		if s.keys[r.key] = true; r.stored == helm.StatusDeployed {
			s.deployed++
		}
	}
	if latest := h.latest(); latest != nil {
		if s.latest = latest.revision(); s.latest.marks.Owner == "" {
			s.incumbent = latest.incumbent()
		}
	}
	running := h.running()
	if running == nil {
		return s, nil
	}
	s.running = running.revision()
	items, err := op.itemsOf(running.Manifest)
	for _, i := range items {
		data, err := json.Marshal(i.Object)
		if err != nil {
			return nil, err
		}
		s.objects = append(s.objects, Object{Resource: i.resource, GVK: i.GroupVersionKind(), Namespace: i.GetNamespace(), Name: i.GetName(), JSON: data})
	}
	return s, err
}

// servesAgain reports whether the cluster has got back the kind of an object that had none.
func (e *Engine) servesAgain(objects []Object) bool {
	return slices.ContainsFunc(objects, func(object Object) bool {
		if object.Resource != nil {
			return false
		}
		apis, err := e.connection.APIs()
		if err != nil {
			return false
		}
		resource, _ := apis.Nearest(object.GVK)
		return resource != nil
	})
}

// withTurn runs do while no other operation works on the release. do gets what is known
// of the release, or nil, and returns what is known afterwards.
func (h *Handle) withTurn(ctx context.Context, ref Ref, do func(known *summary) *summary) error {
	if err := h.engine.Watch(ctx, ref.Driver); err != nil {
		return err
	}
	var turn chan struct{}
	h.refs[ref] = true
	h.engine.withEntry(ref, true, func(e *entry) { e.handles[h], turn = true, e.turn })
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return ctx.Err()
	}

	var before, after *summary
	h.engine.withEntry(ref, true, func(e *entry) {
		if len(e.news) == 0 {
			before = e.known
		}
		e.known, e.news, e.working = nil, nil, true
	})
	if before != nil && h.engine.servesAgain(before.objects) {
		before = nil
	}
	defer h.engine.withEntry(ref, true, func(e *entry) {
		if e.known, e.working = after, false; after != nil {
			e.news = slices.DeleteFunc(e.news, after.explains)
			if len(e.news) > 0 {
				e.wake()
			}
		}
		// Whoever else wants the release hears of Drover's own changes this way.
		for other := range e.handles {
			if other != h && h.wrote {
				other.changed()
			}
		}
		h.wrote = false
	})
	after = do(before)
	return nil
}

// Remove removes the owner's releases. The release at d.Ref also goes if no Drover owns it
// and d.Adopt says AdoptAlways. Of d, only those two, ForceNamespace, Removal and Secrets count.
func (h *Handle) Remove(ctx context.Context, d Desired) error {
	if err := h.engine.Watch(ctx, d.Driver); err != nil {
		return err
	}
	refs := h.others(d.Ref)
	if validRef(d.Ref) == nil {
		refs = append(refs, d.Ref)
	}
	for _, ref := range refs {
		d.Ref = ref
		if err := h.removeOwn(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// others lists the releases besides current that may be the owner's.
func (h *Handle) others(current Ref) []Ref {
	refs := h.engine.ownedBy(h.owner.Marks())
	for ref := range h.refs {
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	return slices.DeleteFunc(refs, func(ref Ref) bool { return ref == current })
}

// removeOwn removes a release if it is the owner's. What the successors run on is handed to them.
func (h *Handle) removeOwn(ctx context.Context, d Desired, successors ...Ref) error {
	d.Options = Options{User: d.Removal.User, Timeout: d.Removal.Timeout}
	err := h.remove(ctx, &d, func(op *operation) (bool, error) {
		op.relatives = successors
		latest := op.history.latest()
		marks := latest.revision().marks
		return marks == h.owner.Marks() || marks.Owner == "" && d.Adopt != nil && d.Adopt(latest.incumbent()) == AdoptAlways, nil
	})
	if err == nil {
		h.unfollow(d.Ref)
	}
	return err
}

// remove uninstalls the release if ours says so.
func (h *Handle) remove(ctx context.Context, d *Desired, ours func(*operation) (bool, error)) (err error) {
	turnErr := h.withTurn(ctx, d.Ref, func(*summary) *summary {
		var op *operation
		if op, err = h.engine.newOperation(ctx, h.owner, d); err != nil {
			return nil
		}
		// Drover looks for itself: an account that may not even read here has installed nothing here.
		if op.history, err = readHistory(ctx, h.engine.connection.Own.Core, d.Ref); err != nil || op.history.latest() == nil {
			return nil
		}
		var doomed bool
		if doomed, err = ours(op); err != nil || !doomed {
			return nil
		}
		if latest := op.history.latest(); latest.Stamp == nil && (latest.stored.IsPending() || latest.stored == helm.StatusUninstalling) {
			if err = busyError(d.Ref, latest.revision(), DefaultTimeout); err != nil {
				return nil
			}
		}
		op.history.core, h.wrote = op.caller.Core, true
		if d.Removal.Keep {
			err = op.history.purge()
		} else {
			err = op.uninstall(nil)
		}
		return nil
	})
	return firstError(turnErr, err)
}

// recallRemoval makes the operation that of the owner who last stamped the release.
func (op *operation) recallRemoval() error {
	for _, r := range slices.Backward(op.history.records) {
		if r.Stamp == nil {
			continue
		}
		op.desired.Removal, op.desired.User, op.desired.Timeout = r.Stamp.Removal, r.Stamp.Removal.User, r.Stamp.Removal.Timeout
		caller, err := op.engine.connection.As(op.ctx, op.desired.User)
		if err != nil {
			return err
		}
		op.caller, op.objects = caller, newObjectClient(op.ctx, caller, op.desired.Secrets)
		return nil
	}
	return fault.Permanent("release %s has no owner, and another Helm has rewritten its records, so it is left as it is: uninstall it if it is not needed", op.ref)
}

// Correct writes objects of the running revision back, and adds no revision. With replace, whole objects are written.
func (h *Handle) Correct(ctx context.Context, d Desired, drifted []Object, replace bool) (result Result, err error) {
	turnErr := h.withTurn(ctx, d.Ref, func(known *summary) *summary {
		if known == nil || known.latest == nil || known.latest.status != helm.StatusDeployed || known.latest.marks != h.owner.Marks() {
			// The release has changed since the drift was found, and will be looked at again.
			return known
		}
		var op *operation
		if op, err = h.engine.newOperation(ctx, h.owner, &d); err == nil {
			err = d.Secrets.OwnError(op.correct(drifted, replace))
			result.Written, result.Notices = op.written, op.notices
		}
		return known
	})
	return result, firstError(turnErr, err)
}

func (op *operation) correct(drifted []Object, replace bool) error {
	var items []item
	for _, object := range drifted {
		decoded, err := object.Decode()
		if err != nil {
			return err
		}
		i := item{Unstructured: decoded, resource: object.Resource}
		i.SetGroupVersionKind(object.Resource.GroupVersionKind)
		i.markFor(op.ref)
		items = append(items, i)
	}
	return op.byKind(items, func(i item) error {
		if err := op.converge(i, replace); err != nil {
			return fmt.Errorf("correcting drift: %w", err)
		}
		op.notice(ReasonCorrected, "Corrected %s, which was changed outside Drover", i.id())
		return nil
	})
}
