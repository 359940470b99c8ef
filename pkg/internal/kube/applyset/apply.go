package applyset

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/rancher/wrangler/v3/pkg/apply"
)

// pass is the state of one Apply.
type pass struct {
	*Client
	ctx                 context.Context
	set                 Set
	labels, annotations map[string]string

	live     map[Key]Object
	declared map[Key]Member
	// shown is what Wrangler finds when it lists the set.
	shown []Key
	// ordered holds what Wrangler has asked for, until it is carried out.
	ordered []order

	// mu guards result while writes are under way.
	mu     sync.Mutex
	result Result
}

func (p *pass) note(edit func(*Result)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.result)
}

func (c *Client) newPass(ctx context.Context, set Set) (*pass, error) {
	live, err := c.Members(ctx, set)
	if err != nil {
		return nil, err
	}
	p := &pass{
		Client: c, ctx: ctx, set: set, live: live,
		declared: map[Key]Member{},
		result:   Result{Live: map[Key]Object{}, Failed: map[Key]error{}},
	}
	p.labels, p.annotations = set.marks()
	p.labels[LabelSet] = set.Purpose
	return p, nil
}

func inSet(obj Object, hash string) bool {
	return obj.GetLabels()[apply.LabelHash] == hash && !IsClone(obj)
}

func (p *pass) owns(obj Object) bool {
	return inSet(obj, p.labels[apply.LabelHash])
}

// declare records a member, and reports whether it needs a write. Wrangler is
// spared the others, so that a set's cost follows its changes and not its size.
func (p *pass) declare(member Member) (key Key, differs bool, err error) {
	key = KeyOf(member.Object)
	v := p.byType[reflect.TypeOf(member.Object)]
	if v == nil {
		return key, false, fmt.Errorf("a set cannot hold %s", key)
	}
	p.declared[key] = member
	if member.Hold {
		return key, false, nil
	}
	live := p.live[key]
	if live == nil {
		if live, err = v.get(p.ctx, key.Namespace, key.Name); err != nil {
			p.result.Failed[key] = err
			return key, false, nil
		}
	}
	if live == nil {
		return key, true, nil
	}
	if p.owns(live) && live.GetDeletionTimestamp() == nil && p.inSync(key, live, member) {
		p.result.Live[key] = live
		if err := v.unproven(key); err != nil {
			p.result.Failed[key] = err
		}
		return key, false, nil
	}
	p.live[key] = live
	return key, true, nil
}

// batchSize is how many members are written together with those that they come after. Whoever
// reads both sees them disagree for one batch, and not for as long as a large set takes.
const batchSize = 16

// writeInOrder writes the members in free, and those in bound, which come after others.
func (p *pass) writeInOrder(free, bound []Key) error {
	unwritten, awaited := map[Key]bool{}, map[Key]bool{}
	for _, key := range free {
		unwritten[key] = true
	}
	for _, key := range bound {
		for _, before := range p.declared[key].After {
			awaited[before] = true
		}
	}
	errs := []error{p.run(slices.DeleteFunc(free, func(key Key) bool { return awaited[key] }), nil)}
	for batch := range slices.Chunk(bound, batchSize) {
		var due []Key
		for _, key := range batch {
			for _, before := range p.declared[key].After {
				if unwritten[before] {
					due, unwritten[before] = append(due, before), false
				}
			}
		}
		errs = append(errs, p.run(due, nil), p.run(p.unblocked(batch), nil))
	}
	return errors.Join(errs...)
}

func (p *pass) unblocked(keys []Key) (ready []Key) {
	for _, key := range keys {
		for _, before := range p.declared[key].After {
			if err := p.result.Failed[before]; err != nil {
				p.result.Failed[key] = err
			}
		}
		if p.result.Failed[key] == nil {
			ready = append(ready, key)
		}
	}
	return ready
}

func (p *pass) undeclared() (keys []Key) {
	for _, v := range p.views {
		v.forgetReplaced(func(key Key, old Object) bool { return p.owns(old) && p.declared[key].Object == nil })
	}
	for key, live := range p.live {
		if _, declared := p.declared[key]; declared {
			continue
		}
		if live.GetDeletionTimestamp() != nil {
			p.result.Leaving = append(p.result.Leaving, key)
		} else {
			keys = append(keys, key)
		}
	}
	return keys
}
