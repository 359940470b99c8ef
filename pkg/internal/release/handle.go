package release

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	helm "helm.sh/helm/v3/pkg/release"
)

// Handle is one owner's access to its release. Its methods must not be called concurrently.
type Handle struct {
	// MayTake, if set, is asked before a release is taken from an owner of another scope. An error refuses that,
	// takeOwnership or not. With inherit, the release is adopted although its owner has another name.
	MayTake func(theirs Marks, ownerName string) (inherit bool, err error)

	engine  *Engine
	owner   Owner
	changed func()

	// refs are the releases that the handle hears about. Those that the owner has declared are true.
	refs map[Ref]bool
	// held is the release that was last seen to be the owner's.
	held    Ref
	backoff backoff
	// wrote is set by an operation that may have changed the records.
	wrote bool
	// uninstalled is the release that the handle has last uninstalled by its records.
	uninstalled Ref
	// left holds the undeclared releases that were reported as having no valid signature.
	left map[Ref]bool
	// After a record could not be verified, reverify asks for another try at verifyAfter.
	reverify    *time.Timer
	verifyAfter time.Time
	verifyPause time.Duration
}

// Open returns a handle for an owner. changed, which must not block or call the engine,
// is called when someone else changes the records of a release that the handle has asked about.
func (e *Engine) Open(owner Owner, changed func()) *Handle {
	e.mu.Lock()
	defer e.mu.Unlock()
	h, marks := &Handle{engine: e, owner: owner, changed: changed, refs: map[Ref]bool{}}, owner.Marks()
	if e.open[marks] == nil {
		e.open[marks] = map[*Handle]bool{}
	}
	e.open[marks][h] = true
	return h
}

// Close ends the notifications. It removes nothing.
func (h *Handle) Close() {
	for ref := range h.refs {
		h.unfollow(ref)
	}
	if h.reverify != nil {
		h.reverify.Stop()
	}
	h.engine.mu.Lock()
	defer h.engine.mu.Unlock()
	marks := h.owner.Marks()
	if delete(h.engine.open[marks], h); len(h.engine.open[marks]) == 0 {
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
	incumbent       Unmanaged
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
		result.Unverified = !s.running.verified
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
	if !h.refs[ref] {
		h.refs[ref] = false
	}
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

// Correct writes objects of the running revision back, and adds no revision. With replace, whole objects are written.
func (h *Handle) Correct(ctx context.Context, d Desired, drifted []Object, replace bool) (result Result, err error) {
	turnErr := h.withTurn(ctx, d.Ref, func(known *summary) *summary {
		if known == nil || known.latest == nil || known.latest.status != helm.StatusDeployed || known.latest.marks != h.owner.Marks() {
			// The release has changed since the drift was found, and will be looked at again.
			return known
		}
		if !known.latest.verified {
			err = fmt.Errorf("drift is not corrected until the record of release %s has been checked against its chart", d.Ref)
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
