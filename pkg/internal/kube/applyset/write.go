package applyset

import (
	"errors"
	"fmt"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/redact"
)

// attempts bounds how often a write is repeated because the object changed meanwhile.
const attempts = 4

// untilFresh runs step on the best known version of an object, and again on a fresh one while that proves stale.
func (p *pass) untilFresh(key Key, step func(live Object) error) error {
	live := p.live[key]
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
		if live, err = p.views[key.Kind].fetch(p.ctx, key.Namespace, key.Name); err != nil {
			return err
		}
	}
}

func (p *pass) write(key Key) {
	member := p.declared[key]
	err := p.untilFresh(key, func(live Object) error { return p.converge(key, member, live) })
	if secret, ok := member.Object.(*corev1.Secret); ok && !errors.As(err, new(*AlteredError)) {
		err = redact.FromData(secret.Data).ReplyError(err, key.String())
	}
	if err != nil {
		p.note(func(r *Result) { r.Failed[key] = err })
	}
}

func (p *pass) converge(key Key, member Member, live Object) error {
	v := p.views[key.Kind]
	if live != nil && !p.owns(live) {
		if err := fault.CheckVersionMark("the apply set of "+key.String(), live.GetAnnotations()[apply.LabelID], 1); err != nil {
			return err
		}
		if member.Adopt == nil || !member.Adopt(live) {
			return &ForeignError{Key: key, Live: live}
		}
	}
	switch {
	case live == nil:
	case live.GetDeletionTimestamp() != nil:
		// Its recreation may have begun before a restart, and others may still be labelling it.
		if cannotUpdate(live, member.Object) {
			v.noteReplaced(key, live)
		}
		return stillDeleting(key, live)
	case p.owns(live) && p.inSync(key, live, member):
		p.note(func(r *Result) { r.Live[key] = live })
		return nil
	}
	switch err := v.mayWrite(key, member); {
	case err != nil:
		return err
	case live == nil:
		return p.create(key, member)
	case cannotUpdate(live, member.Object):
		return p.recreate(key, member, live)
	}
	written := v.blank()
	if err := v.API.Update(p.ctx, key.Namespace, p.merged(live, member), written, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("updating %s: %w", key, err)
	}
	return p.wrote(key, member, written, &p.result.Updated)
}

// create writes a member that does not exist, which finishes its recreation if one is under way.
func (p *pass) create(key Key, member Member) error {
	v := p.views[key.Kind]
	base, log := v.blank(), &p.result.Created
	old := v.replacedAt(key)
	if old != nil {
		base, log = old, &p.result.Recreated
	}
	obj, written := p.merged(base, member), v.blank()
	obj.SetManagedFields(member.Object.GetManagedFields())
	if err := v.API.Create(p.ctx, key.Namespace, obj, written, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating %s: %w", key, err)
	}
	if old != nil {
		v.forgetReplaced(func(other Key, _ Object) bool { return other == key })
		p.metrics.Recreated(key.Kind)
	}
	return p.wrote(key, member, written, log)
}

func (p *pass) wrote(key Key, member Member, obj Object, log *[]Key) error {
	v := p.views[key.Kind]
	obj.SetManagedFields(nil)
	v.saw(obj)
	p.note(func(r *Result) { r.Live[key], *log = obj, append(*log, key) })
	return v.noteWrite(key, member, obj, p.deviation(obj, member))
}

// remove deletes the very version of the object that the decision was made on.
func (p *pass) remove(key Key, live Object) error {
	v := p.views[key.Kind]
	uid, version, background := live.GetUID(), live.GetResourceVersion(), metav1.DeletePropagationBackground
	err := v.API.Delete(p.ctx, key.Namespace, key.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: &uid, ResourceVersion: &version},
		PropagationPolicy: &background,
	})
	if err != nil {
		return fmt.Errorf("deleting %s: %w", key, err)
	}
	if len(live.GetFinalizers()) == 0 {
		v.sawGone(key.Namespace, key.Name, uid)
	}
	return nil
}

var errLeft = errors.New("no longer in the set")

func (p *pass) prune(key Key) {
	err := p.untilFresh(key, func(live Object) error {
		if live == nil || !p.owns(live) {
			return errLeft
		}
		if len(live.GetFinalizers()) > 0 {
			p.note(func(r *Result) { r.Leaving = append(r.Leaving, key) })
		}
		if live.GetDeletionTimestamp() != nil {
			return errLeft
		}
		return p.remove(key, live)
	})
	switch {
	case err == nil:
		p.note(func(r *Result) { r.Pruned = append(r.Pruned, key) })
		p.metrics.Pruned(key.Kind)
	case !errors.Is(err, errLeft):
		p.note(func(r *Result) { r.Failed[key] = err })
	}
}
