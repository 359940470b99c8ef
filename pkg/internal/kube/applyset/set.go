// Package applyset makes a declared set of objects exist, and nothing else of that set.
//
// It is the only caller of Wrangler's apply, which stamps the owner labels and
// decides what to create, update and prune. Wrangler is shown the objects' names
// and nothing of their content, since it would copy that into an annotation and,
// at debug level, into the log. The writes are in write.go.
package applyset

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// LabelSet is on every member. Its value is the set's purpose.
const LabelSet = "drover.io/set"

// labelMember binds the marks to the namespace and name that they were written under.
// It is a label so that whatever copies the set's labels to another object copies it too.
const labelMember = "drover.io/member"

func memberMark(obj metav1.Object) string {
	sum := sha256.Sum256([]byte(obj.GetNamespace() + "/" + obj.GetName()))
	return hex.EncodeToString(sum[:8])
}

// IsClone reports whether obj's marks were copied from a member. A clone is in no set.
func IsClone(obj metav1.Object) bool {
	mark, marked := obj.GetLabels()[labelMember]
	return marked && mark != memberMark(obj)
}

// idVersion starts every set ID. Objects that are stored under it must stay prunable.
const idVersion = "drover.v1"

// Object is a typed Kubernetes object.
type Object interface {
	runtime.Object
	metav1.Object
}

// Key identifies a member.
type Key struct{ Kind, Namespace, Name string }

func (k Key) String() string {
	return k.Kind + " " + strings.TrimPrefix(k.Namespace+"/"+k.Name, "/")
}

// Set identifies a set of objects. It needs no live owner, so a set can be emptied after its owner is gone.
type Set struct {
	// Purpose tells apart the sets of one owner. It is a label value, such as "deployments".
	Purpose string
	// Owner is the kind of the owner, and Namespace and Name are the owner's.
	Owner           schema.GroupVersionKind
	Namespace, Name string
	// Scope tells apart sets of one purpose and owner. It is usually empty.
	Scope string
}

// Wrangler's hash joins its parts without separators, so the ID has to carry them.
func (s Set) id() string {
	return strings.Join([]string{idVersion, s.Purpose, s.Namespace, s.Name, s.Scope}, "/")
}

func (s Set) marks() (labels, annotations map[string]string) {
	owner := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}}
	owner.SetGroupVersionKind(s.Owner)
	// This fails only without an owner or its kind.
	labels, annotations, _ = apply.GetLabelsAndAnnotations(s.id(), owner)
	return labels, annotations
}

// SetOf returns the set that obj's marks name. Those of a clone name its original's.
func SetOf(obj metav1.Object) (Set, bool) {
	annotations := obj.GetAnnotations()
	id := strings.SplitN(annotations[apply.LabelID], "/", 5)
	groupVersion, kind, found := strings.Cut(annotations[apply.LabelGVK], ", Kind=")
	if len(id) != 5 || id[0] != idVersion || !found {
		return Set{}, false
	}
	return Set{Purpose: id[1], Namespace: id[2], Name: id[3], Scope: id[4], Owner: schema.FromAPIVersionAndKind(groupVersion, kind)}, true
}

// NamesOwner reports whether some user of Wrangler's apply, Drover or another, made obj for an owner.
func NamesOwner(obj metav1.Object, kind schema.GroupVersionKind, owner metav1.Object) bool {
	annotations := obj.GetAnnotations()
	return annotations[apply.LabelGVK] == kind.String() &&
		annotations[apply.LabelName] == owner.GetName() && annotations[apply.LabelNamespace] == owner.GetNamespace()
}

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
	// FormerOwner, if set, picks the labels and annotations by which an adopted object's former owner knew it. They are taken off.
	FormerOwner func(key, value string) bool
	// DropFinalizers are taken off the live object.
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
	// Created, Updated, Recreated and Pruned list the writes.
	Created, Updated, Recreated, Pruned []Key
	// Leaving lists undeclared objects that are deleted, and that finalizers still hold.
	Leaving []Key
}

// Err joins the errors of Failed.
func (r Result) Err() error {
	var errs []error
	for _, key := range slices.SortedFunc(maps.Keys(r.Failed), func(a, b Key) int { return strings.Compare(a.String(), b.String()) }) {
		errs = append(errs, r.Failed[key])
	}
	return errors.Join(errs...)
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

// Apply writes the members that differ, then prunes what the set holds beyond
// them. One member's failure does not hold up the others; it is in the Result.
// The error is for a set that could not be read, in which case nothing was done.
// With nothing to change, Apply makes no request.
//
// Callers serialize calls for one set.
func (c *Client) Apply(ctx context.Context, set Set, members []Member) (Result, error) {
	return c.apply(ctx, set, members, true)
}

// Write is Apply without the pruning, for callers that must see the new members in place before the old ones go.
func (c *Client) Write(ctx context.Context, set Set, members []Member) (Result, error) {
	return c.apply(ctx, set, members, false)
}

func (c *Client) apply(ctx context.Context, set Set, members []Member, prune bool) (Result, error) {
	p, err := c.newPass(ctx, set)
	if err != nil {
		return Result{}, err
	}
	var first, second []Key
	for _, member := range members {
		key, differs, err := p.declare(member)
		switch {
		case err != nil:
			return Result{}, err
		case differs && len(member.After) == 0:
			first = append(first, key)
		case differs:
			second = append(second, key)
		}
	}
	if err := p.writeInOrder(first, second); err != nil {
		return p.result, err
	}
	if prune {
		err = p.run(nil, p.undeclared())
	}
	return p.result, err
}

// IsMark reports whether a label or annotation is one that membership of a set brings. It suits maps.DeleteFunc.
func IsMark(key, _ string) bool {
	return key == LabelSet || key == labelMember || key == annotationDeclared || strings.HasPrefix(key, apply.LabelPrefix)
}
