// Package applyset makes a declared set of objects exist, and removes whatever else is in that set.
//
// Wrangler's apply decides what to create, update and prune. It is shown the live set and the desired set,
// each member as its name and one keyed digest, and its dry run returns the plan (plan.go). This package
// carries the plan out with the real objects (apply.go and write.go). Left to write them itself, Wrangler would copy
// Secret data into an annotation and its debug log, take over objects that belong to others, delete without a
// precondition, and leave a replaced object missing until the next apply.
package applyset

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const (
	// parallelWrites bounds the requests of one Apply.
	parallelWrites = 8
	// batchSize is how many members are written together with those that they come after. A reader of
	// both sees them disagree for one batch, and not for as long as a large set takes.
	batchSize = 16
)

// Apply writes the members that differ, then prunes what the set holds beyond
// them. One member's failure does not hold up the others; it is in the Result.
// The error is for a set that could not be read, in which case nothing was done.
// With nothing to change, Apply makes no request.
//
// Callers serialize calls for one set.
func (c *Client) Apply(ctx context.Context, set Set, members []Member) (Result, error) {
	return c.apply(ctx, set, nil, members, true)
}

// ApplyIn is Apply for some namespaces of a set, or for all if namespaces is nil. members is the whole of what is
// declared in those namespaces. Nothing in any other is read, written or pruned.
func (c *Client) ApplyIn(ctx context.Context, set Set, namespaces sets.Set[string], members []Member) (Result, error) {
	for _, member := range members {
		if namespaces != nil && !namespaces.Has(member.Object.GetNamespace()) {
			return Result{}, fmt.Errorf("%s is outside the namespaces that are applied", KeyOf(member.Object))
		}
	}
	return c.apply(ctx, set, namespaces, members, true)
}

// Write is Apply without the pruning, for callers that must see the new members in place before the old ones go.
func (c *Client) Write(ctx context.Context, set Set, members []Member) (Result, error) {
	return c.apply(ctx, set, nil, members, false)
}

func (c *Client) apply(ctx context.Context, set Set, namespaces sets.Set[string], members []Member, prune bool) (
	Result, error,
) {
	marks := set.marks()
	live, err := c.members(ctx, marks, namespaces)
	if err != nil {
		return Result{}, err
	}
	keys, declared, err := c.index(members)
	if err != nil {
		return Result{}, err
	}
	plan, err := c.plan(marks, namespaces, live, declared)
	if err != nil {
		return Result{}, err
	}

	result := Result{Live: make(map[Key]Object, len(keys)), Failed: map[Key]error{}}
	planned := sets.New(plan.write...)
	var toWrite []Key
	for _, key := range keys {
		switch {
		case planned.Has(key):
			toWrite = append(toWrite, key)
		case !declared[key].Hold:
			result.add(key, outcome{live: live[key], err: c.history.stillAltered(key)})
		}
	}
	mayCreate := map[string]func() error{}
	for _, kind := range c.caches {
		if kind.BeforeCreate != nil {
			mayCreate[kind.GVK.Kind] = sync.OnceValue(func() error { return kind.BeforeCreate(ctx, set) })
		}
	}
	writerOf := func(key Key) writer {
		return writer{
			key: key, kind: c.caches[key.Kind], marks: marks, mayCreate: mayCreate[key.Kind],
			history: c.history, metrics: c.metrics,
		}
	}
	for _, step := range inSteps(toWrite, declared) {
		inParallel(dropBlocked(step, declared, result.Failed), &result, func(key Key) outcome {
			return writerOf(key).write(ctx, declared[key], live[key])
		})
	}
	if prune {
		c.history.forgetReplaced(func(key Key, old Object) bool {
			return (namespaces == nil || namespaces.Has(key.Namespace)) && marks.owns(old) &&
				declared[key].Object == nil
		})
		slices.SortFunc(plan.prune, func(a, b Key) int {
			return cmp.Or(strings.Compare(c.caches[a.Kind].GVK.Group, c.caches[b.Kind].GVK.Group), a.compare(b))
		})
		inParallel(plan.prune, &result, func(key Key) outcome {
			return outcome{err: writerOf(key).prune(ctx, live[key])}
		})
	}
	return result, nil
}

// index returns the members' keys in the order given, and the members by key.
func (c *Client) index(members []Member) ([]Key, map[Key]Member, error) {
	keys, byKey := make([]Key, 0, len(members)), make(map[Key]Member, len(members))
	for _, member := range members {
		key := KeyOf(member.Object)
		kind := c.caches[key.Kind]
		if kind == nil || reflect.TypeOf(member.Object) != reflect.TypeOf(kind.Example) {
			return nil, nil, fmt.Errorf("a set cannot hold %s", key)
		}
		// Wrangler would add or drop the namespace, and plan for an object that nobody declared.
		if !member.Hold && kind.Namespaced != (key.Namespace != "") {
			return nil, nil, fmt.Errorf("the namespace of %s does not suit its kind", key)
		}
		if _, repeated := byKey[key]; !repeated {
			keys = append(keys, key)
		}
		byKey[key] = member
	}
	return keys, byKey, nil
}

// inSteps orders writes into steps that run one after the other, so that each member follows those in its After.
func inSteps(keys []Key, declared map[Key]Member) [][]Key {
	var independent, dependent []Key
	awaited := sets.New[Key]()
	for _, key := range keys {
		if after := declared[key].After; len(after) > 0 {
			dependent = append(dependent, key)
			awaited.Insert(after...)
		} else {
			independent = append(independent, key)
		}
	}
	unwritten := sets.New(independent...)
	steps := [][]Key{slices.DeleteFunc(independent, awaited.Has)}
	for batch := range slices.Chunk(dependent, batchSize) {
		var prerequisites []Key
		for _, key := range batch {
			for _, before := range declared[key].After {
				if unwritten.Has(before) {
					prerequisites = append(prerequisites, before)
					unwritten.Delete(before)
				}
			}
		}
		steps = append(steps, prerequisites, batch)
	}
	return steps
}

// dropBlocked returns the keys whose prerequisites have not failed, and gives each other key its prerequisite's error.
func dropBlocked(keys []Key, declared map[Key]Member, failed map[Key]error) (ready []Key) {
	for _, key := range keys {
		for _, before := range declared[key].After {
			if err := failed[before]; err != nil {
				failed[key] = err
			}
		}
		if failed[key] == nil {
			ready = append(ready, key)
		}
	}
	return ready
}

// inParallel runs do for each key and adds the outcomes to result. It finishes one kind before
// it starts the next, in the order in which the kinds first appear.
func inParallel(keys []Key, result *Result, do func(Key) outcome) {
	var kinds []string
	for _, key := range keys {
		if !slices.Contains(kinds, key.Kind) {
			kinds = append(kinds, key.Kind)
		}
	}
	outcomes := make([]outcome, len(keys))
	for _, kind := range kinds {
		var group errgroup.Group
		group.SetLimit(parallelWrites)
		for i, key := range keys {
			if key.Kind != kind {
				continue
			}
			group.Go(func() error {
				outcomes[i].err = work.Guard(logrus.WithField("object", key.String()), func() error {
					outcomes[i] = do(key)
					return outcomes[i].err
				})
				return nil
			})
		}
		_ = group.Wait()
	}
	for i, key := range keys {
		result.add(key, outcomes[i])
	}
}
