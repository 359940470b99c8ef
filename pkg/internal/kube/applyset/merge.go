package applyset

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// annotationDeclared lists the label and annotation keys that the set declared, as
// "a,b;c,d", so that they can be told from others' keys after they leave the declaration.
const annotationDeclared = "drover.io/declared-keys"

// Declared returns the labels and annotations that a member's set has declared, without those that others have added.
func Declared(obj metav1.Object) (labels, annotations map[string]string) {
	pick := func(all map[string]string, keys string) map[string]string {
		picked := map[string]string{}
		for key := range strings.SplitSeq(keys, ",") {
			if value, found := all[key]; found {
				picked[key] = value
			}
		}
		return picked
	}
	labelKeys, annotationKeys, _ := strings.Cut(obj.GetAnnotations()[annotationDeclared], ";")
	return pick(obj.GetLabels(), labelKeys), pick(obj.GetAnnotations(), annotationKeys)
}

// contentAnnotations are those in which other tools keep a copy of the object's content.
var contentAnnotations = []string{apply.LabelApplied, corev1.LastAppliedConfigAnnotation}

// content returns pointers to the top-level fields of obj that are neither metadata nor status.
func content(obj Object) (fields []any) {
	v := reflect.ValueOf(obj).Elem()
	for i := range v.NumField() {
		if name := v.Type().Field(i).Name; name != "TypeMeta" && name != "ObjectMeta" && name != "Status" {
			fields = append(fields, v.Field(i).Addr().Interface())
		}
	}
	return fields
}

// merged returns a copy of live as the member declares it.
func (m marks) merged(live Object, member Member) Object {
	obj, declared := live.DeepCopyObject().(Object), content(member.Object)
	for i, field := range content(obj) {
		reflect.ValueOf(field).Elem().Set(reflect.ValueOf(declared[i]).Elem())
	}
	meta := m.mergedMetadata(live, member)
	if !m.owns(live) {
		// Deleting a former owner must not delete the object.
		obj.SetOwnerReferences(member.Object.GetOwnerReferences())
		if member.FormerOwner != nil {
			maps.DeleteFunc(meta.labels, member.FormerOwner)
			maps.DeleteFunc(meta.annotations, member.FormerOwner)
		}
	}
	obj.SetNamespace(member.Object.GetNamespace())
	obj.SetName(member.Object.GetName())
	obj.SetLabels(meta.labels)
	obj.SetAnnotations(meta.annotations)
	obj.SetFinalizers(meta.finalizers)
	// A cache holds only some of the managed fields. An update without any keeps them all.
	obj.SetManagedFields(nil)
	return obj
}

// metadata is the part of an object that a set shares with other writers.
type metadata struct {
	labels, annotations map[string]string
	finalizers          []string
}

// mergedMetadata returns what the member declares, the set's marks, and what others have added to live.
func (m marks) mergedMetadata(live Object, member Member) metadata {
	want := member.Object
	oldLabels, oldAnnotations, _ := strings.Cut(live.GetAnnotations()[annotationDeclared], ";")
	labels := overlay(live.GetLabels(), strings.Split(oldLabels, ","), want.GetLabels(), m.labels)
	labels[labelMember] = memberMark(want)
	dropped := append(strings.Split(oldAnnotations, ","), contentAnnotations...)
	annotations := overlay(live.GetAnnotations(), dropped, want.GetAnnotations(), m.annotations)
	annotations[annotationDeclared] = keyList(want.GetLabels()) + ";" + keyList(want.GetAnnotations())

	var finalizers []string
	for _, finalizer := range slices.Concat(live.GetFinalizers(), want.GetFinalizers()) {
		if !slices.Contains(finalizers, finalizer) && !slices.Contains(member.DropFinalizers, finalizer) {
			finalizers = append(finalizers, finalizer)
		}
	}
	return metadata{labels, annotations, finalizers}
}

func overlay(live map[string]string, drop []string, declared, marks map[string]string) map[string]string {
	result := make(map[string]string, len(live)+1)
	maps.Copy(result, live)
	for _, key := range drop {
		delete(result, key)
	}
	maps.Copy(result, declared)
	maps.Copy(result, marks)
	return result
}

func keyList(m map[string]string) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ",")
}
