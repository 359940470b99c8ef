package applyset

import (
	"context"
	"errors"
	"fmt"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// attempts bounds how often a write is repeated because the object changed meanwhile.
const attempts = 4

// writer carries out the plan for one object.
type writer struct {
	key     Key
	kind    *kindCache
	marks   marks
	history *history
	metrics *metrics.Metrics
	// mayCreate is the kind's BeforeCreate, or nil.
	mayCreate func() error
}

// action is the write that was made.
type action int

const (
	created action = iota + 1
	updated
	recreated
)

// outcome is what happened to one object. A write that does not last gives both an object and an error.
type outcome struct {
	action action
	live   Object
	err    error
}

// write creates or updates a member. planned is the live object that the plan was made for, or nil if the set had none.
func (w writer) write(ctx context.Context, member Member, planned Object) outcome {
	live := planned
	if live == nil {
		// An object outside the set may have the name.
		var err error
		if live, err = w.kind.get(ctx, w.key); err != nil {
			return outcome{err: err}
		}
	}
	var result outcome
	result.err = w.retryIfStale(ctx, live, func(live Object) error {
		if live != nil && live != planned && w.marks.owns(live) {
			// The plan knows nothing of this version, which may need no write.
			if current, desired := w.marks.digests(live, member, w.history.last(w.key)); current == desired {
				result = outcome{live: live}
				return nil
			}
		}
		result = w.writeOnce(ctx, member, live)
		return result.err
	})
	if secret, ok := member.Object.(*corev1.Secret); ok && result.err != nil && !errors.As(result.err, new(*AlteredError)) {
		result.err = redact.FromData(secret.Data).ReplyError(result.err, w.key.String())
	}
	return result
}

// retryIfStale runs step on live, and again on a freshly read version for as long as that proves stale.
func (w writer) retryIfStale(ctx context.Context, live Object, step func(live Object) error) error {
	for attempt := 1; ; attempt++ {
		err := step(live)
		stale := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || live != nil && apierrors.IsNotFound(err)
		// Another set's object may be gone although it is cached, and no event of that set wakes this one's owner.
		if _, foreign := errors.AsType[*ForeignError](err); foreign && attempt == 1 {
			stale = live.GetLabels()[LabelSet] != ""
		}
		if !stale || attempt == attempts {
			return err
		}
		if live, err = w.kind.fetch(ctx, w.key); err != nil {
			return err
		}
	}
}

func (w writer) writeOnce(ctx context.Context, member Member, live Object) outcome {
	if live != nil {
		if err := w.checkOwner(member, live); err != nil {
			return outcome{err: err}
		}
		if live.GetDeletionTimestamp() != nil {
			// Its recreation may have begun before a restart, and others may still be labelling it.
			if cannotUpdate(live, member.Object) {
				w.history.recordReplaced(w.key, w.inheritedFrom(live))
			}
			return outcome{err: stillDeleting(w.key, live)}
		}
	}
	switch err := w.history.allowWrite(w.key, declarationDigest(member)); {
	case err != nil:
		return outcome{err: err}
	case live == nil:
		return w.create(ctx, member)
	case cannotUpdate(live, member.Object):
		return w.recreate(ctx, member, live)
	}
	obj, written := w.marks.merged(live, member), w.kind.blank()
	if err := w.kind.API.Update(ctx, w.key.Namespace, obj, written, metav1.UpdateOptions{}); err != nil {
		return outcome{err: fmt.Errorf("updating %s: %w", w.key, err)}
	}
	return w.record(updated, member, written)
}

// checkOwner fails unless live is in the set, or the member adopts it.
func (w writer) checkOwner(member Member, live Object) error {
	if w.marks.owns(live) {
		return nil
	}
	setID := live.GetAnnotations()[apply.LabelID]
	if err := fault.CheckVersionMark("the apply set of "+w.key.String(), setID, 1); err != nil {
		return err
	}
	if member.Adopt == nil || !member.Adopt(live) {
		return &ForeignError{Key: w.key, Live: live}
	}
	return nil
}

// create writes a member that does not exist, which finishes its recreation if one is under way.
func (w writer) create(ctx context.Context, member Member) outcome {
	if w.mayCreate != nil {
		if err := w.mayCreate(); err != nil {
			return outcome{err: fmt.Errorf("creating %s: %w", w.key, err)}
		}
	}
	base, done := w.kind.blank(), created
	if inherited := w.history.inherited(w.key); inherited != nil {
		base, done = inherited, recreated
	}
	obj, written := w.marks.merged(base, member), w.kind.blank()
	obj.SetManagedFields(member.Object.GetManagedFields())
	if err := w.kind.API.Create(ctx, w.key.Namespace, obj, written, metav1.CreateOptions{}); err != nil {
		return outcome{err: fmt.Errorf("creating %s: %w", w.key, err)}
	}
	if done == recreated {
		w.history.forgetReplaced(func(key Key, _ Object) bool { return key == w.key })
		w.metrics.Recreated(w.key.Kind)
	}
	return w.record(done, member, written)
}

// record tells the cache and the history of a write.
func (w writer) record(done action, member Member, written Object) outcome {
	written.SetManagedFields(nil)
	w.kind.recordSeen(written)
	err := w.history.recordWrite(w.key, member, written, w.marks.deviation(written, member))
	return outcome{action: done, live: written, err: err}
}

// prune deletes an object, unless it has left the set or is being deleted already.
func (w writer) prune(ctx context.Context, planned Object) error {
	return w.retryIfStale(ctx, planned, func(live Object) error {
		if live == nil || !w.marks.owns(live) || live.GetDeletionTimestamp() != nil {
			return nil
		}
		err := w.delete(ctx, live)
		if err == nil {
			w.metrics.Pruned(w.key.Kind)
		} else if secret, ok := live.(*corev1.Secret); ok {
			// An admission policy may quote the data.
			return redact.FromData(secret.Data).ReplyError(err, w.key.String())
		}
		return err
	})
}

// IfUnchanged lets a deletion fail if the object was edited or replaced since it was read.
func IfUnchanged(obj metav1.Object) *metav1.DeleteOptions {
	uid, version := obj.GetUID(), obj.GetResourceVersion()
	return &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid, ResourceVersion: &version}}
}

// delete deletes the very version of the object that the decision was made on.
func (w writer) delete(ctx context.Context, live Object) error {
	options := IfUnchanged(live)
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	if err := w.kind.API.Delete(ctx, w.key.Namespace, w.key.Name, *options); err != nil {
		return fmt.Errorf("deleting %s: %w", w.key, err)
	}
	if len(live.GetFinalizers()) == 0 {
		w.kind.recordGone(w.key, live.GetUID())
	}
	return nil
}
