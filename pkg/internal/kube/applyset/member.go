package applyset

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Member is one declared object.
type Member struct {
	// Object is the whole desired object, without status. Labels, annotations and
	// finalizers that others add to the live object stay; the rest is replaced.
	Object Object
	// Hold leaves the live object as it is, present or not. Only Object's kind and name count.
	Hold bool
	// Adopt decides about a live object of that name that is not in the set. Without it, none is touched.
	// It may be called for several members at once.
	Adopt func(live Object) bool
	// Exact is for a Secret or ConfigMap whose data must be the declared. Any other member
	// counts as in sync if admission changes it in the same way on every write.
	Exact bool
	// FormerOwner, if set, picks the former owner's labels and annotations, which are removed on adoption.
	FormerOwner func(key, value string) bool
	// DropFinalizers are removed from the live object.
	DropFinalizers []string
	// After lists members, earlier in the list or not, that must be written first. If one fails, this one is not tried.
	After []Key
}

// Result says what one Apply did.
type Result struct {
	// Live holds each member that is now as declared.
	Live map[Key]Object
	// Failed holds the error for each object that could not be written or pruned.
	Failed map[Key]error
	// Created, Updated and Recreated list the writes.
	Created, Updated, Recreated []Key
}

// Err joins the errors of Failed.
func (r Result) Err() error {
	var errs []error
	for _, key := range slices.SortedFunc(maps.Keys(r.Failed), Key.compare) {
		errs = append(errs, r.Failed[key])
	}
	return errors.Join(errs...)
}

// add records what happened to one object.
func (r *Result) add(key Key, o outcome) {
	if o.live != nil {
		r.Live[key] = o.live
	}
	if o.err != nil {
		r.Failed[key] = o.err
	}
	switch o.action {
	case created:
		r.Created = append(r.Created, key)
	case updated:
		r.Updated = append(r.Updated, key)
	case recreated:
		r.Recreated = append(r.Recreated, key)
	}
}

// ForeignError reports an object that has a member's name and is someone else's.
type ForeignError struct {
	Key  Key
	Live Object
}

func (e *ForeignError) Error() string {
	if set, ok := SetOf(e.Live); ok && !IsClone(e.Live) {
		return fmt.Sprintf("%s exists and belongs to %s %s/%s", e.Key, set.Owner.Kind, set.Namespace, set.Name)
	}
	return fmt.Sprintf("%s exists and was not created by Drover", e.Key)
}
