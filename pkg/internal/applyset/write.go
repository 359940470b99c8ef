package applyset

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-io/drover/pkg/internal/fault"
	"github.com/drover-io/drover/pkg/internal/redact"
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
	if secret, ok := member.Object.(*corev1.Secret); ok {
		err = redact.FromData(secret.Data).ReplyError(err, key.String())
	}
	if err != nil {
		p.note(func(r *Result) { r.Failed[key] = err })
	}
}

func (p *pass) converge(key Key, member Member, live Object) error {
	v := p.views[key.Kind]
	switch {
	case live == nil:
		fresh := p.merged(v.blank(), member)
		fresh.SetManagedFields(member.Object.GetManagedFields())
		return p.create(key, fresh, &p.result.Created)
	case !p.owns(live) && (member.Adopt == nil || !member.Adopt(live)):
		return &ForeignError{Key: key, Live: live}
	case live.GetDeletionTimestamp() != nil:
		return fault.Waiting("%s is being deleted, and is created again once it is gone", key)
	case p.matches(live, member):
		p.note(func(r *Result) { r.Live[key] = live })
		return nil
	case cannotUpdate(live, member.Object):
		return p.recreate(key, live, p.merged(live, member))
	}
	written := v.blank()
	if err := v.API.Update(p.ctx, key.Namespace, p.merged(live, member), written, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("updating %s: %w", key, err)
	}
	p.wrote(key, written, &p.result.Updated)
	return nil
}

func (p *pass) create(key Key, obj Object, log *[]Key) error {
	v := p.views[key.Kind]
	written := v.blank()
	if err := v.API.Create(p.ctx, key.Namespace, obj, written, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("creating %s: %w", key, err)
	}
	p.wrote(key, written, log)
	return nil
}

func (p *pass) wrote(key Key, obj Object, log *[]Key) {
	obj.SetManagedFields(nil)
	p.views[key.Kind].saw(obj)
	p.note(func(r *Result) { r.Live[key], *log = obj, append(*log, key) })
}

// recreate replaces live, but only once the API server has shown that it would take the replacement.
func (p *pass) recreate(key Key, live, replacement Object) error {
	v := p.views[key.Kind]
	replacement.SetUID("")
	replacement.SetResourceVersion("")

	// Validation and admission come before the check for the name, so "already exists" means "valid".
	err := v.API.Create(p.ctx, key.Namespace, replacement, v.blank(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%s has to be recreated, and stays as it is because its replacement would be refused: %w", key, err)
	}
	if err := p.remove(key, live); err != nil {
		return err
	}
	if err := p.create(key, replacement, &p.result.Recreated); err != nil {
		return err
	}
	p.metrics.Recreated(key.Kind)
	return nil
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
