package applyset

import (
	"cmp"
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

// labelMember ties the set's labels and annotations, its marks, to the namespace and name that they were written
// under. It is a label so that whatever copies the set's labels to another object copies it too.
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

type Key struct{ Kind, Namespace, Name string }

func (k Key) String() string {
	return k.Kind + " " + strings.TrimPrefix(k.Namespace+"/"+k.Name, "/")
}

func (k Key) compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Namespace, other.Namespace),
		cmp.Compare(k.Name, other.Name))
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

// marks are the labels and annotations that a set puts on all of its members.
type marks struct {
	set                 Set
	labels, annotations map[string]string
}

func (s Set) marks() marks {
	// This fails only without an owner or its kind.
	labels, annotations, _ := apply.GetLabelsAndAnnotations(s.id(), s.owner())
	labels[LabelSet] = s.Purpose
	return marks{s, labels, annotations}
}

func (s Set) owner() runtime.Object {
	owner := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}}
	owner.SetGroupVersionKind(s.Owner)
	return owner
}

func (m marks) hash() string { return m.labels[apply.LabelHash] }

// owns reports whether obj is a member of the set that has these marks.
func (m marks) owns(obj Object) bool {
	return obj.GetLabels()[apply.LabelHash] == m.hash() && !IsClone(obj)
}

// SetOf returns the set that obj's marks name. For a clone, that is the set of the original.
func SetOf(obj metav1.Object) (Set, bool) {
	annotations := obj.GetAnnotations()
	id := strings.SplitN(annotations[apply.LabelID], "/", 5)
	groupVersion, kind, found := strings.Cut(annotations[apply.LabelGVK], ", Kind=")
	if len(id) != 5 || id[0] != idVersion || !found {
		return Set{}, false
	}
	owner := schema.FromAPIVersionAndKind(groupVersion, kind)
	return Set{Purpose: id[1], Owner: owner, Namespace: id[2], Name: id[3], Scope: id[4]}, true
}

// NamesOwner reports whether some user of Wrangler's apply, Drover or another, made obj for an owner.
func NamesOwner(obj metav1.Object, kind schema.GroupVersionKind, owner metav1.Object) bool {
	annotations := obj.GetAnnotations()
	return annotations[apply.LabelGVK] == kind.String() &&
		annotations[apply.LabelName] == owner.GetName() && annotations[apply.LabelNamespace] == owner.GetNamespace()
}

// IsMark reports whether a label or annotation is one that a set puts on its members. It suits maps.DeleteFunc.
func IsMark(key, _ string) bool {
	return key == LabelSet || key == labelMember || key == annotationDeclared || strings.HasPrefix(key, apply.LabelPrefix)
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
	// FormerOwner, if set, picks the former owner's labels and annotations, which are removed on adoption.
	FormerOwner func(key, value string) bool
	// DropFinalizers are removed from the live object.
	DropFinalizers []string
	// After lists members, earlier in the list or not, that must be written first. If one fails, this one is not tried.
	After []Key
}

type Result struct {
	// Live holds each member that is now as declared.
	Live map[Key]Object
	// Failed holds the error for each object that could not be written or pruned.
	Failed map[Key]error
	// Created, Updated and Recreated list the writes.
	Created, Updated, Recreated []Key
}

func (r Result) Err() error {
	var errs []error
	for _, key := range slices.SortedFunc(maps.Keys(r.Failed), Key.compare) {
		errs = append(errs, r.Failed[key])
	}
	return errors.Join(errs...)
}

// Err joins all errors of an Apply or a Write, for a caller that needs nothing else of it.
func Err(result Result, err error) error { return errors.Join(err, result.Err()) }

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
