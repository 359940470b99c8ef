package applyset

import (
	"bytes"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rancher/wrangler/v3/pkg/apply"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/ptr"
)

// annotationDeclared lists the label and annotation keys that the set declared, as
// "a,b;c,d", so that they can be told from others' keys once they are declared no more.
const annotationDeclared = "drover.io/declared-keys"

// quoting are annotations in which other tools keep a copy of the object's content.
var quoting = []string{apply.LabelApplied, corev1.LastAppliedConfigAnnotation}

// The API server rewrites free-form JSON, so that is compared by meaning.
var sameContent = func() conversion.Equalities {
	equalities := equality.Semantic.Copy()
	if err := equalities.AddFunc(func(a, b apiextensionsv1.JSON) bool {
		var x, y any
		return bytes.Equal(a.Raw, b.Raw) || json.Unmarshal(a.Raw, &x) == nil && json.Unmarshal(b.Raw, &y) == nil && reflect.DeepEqual(x, y)
	}); err != nil {
		panic(err)
	}
	return equalities
}()

// contentFields calls visit with each top-level field of a and b that is neither metadata nor status.
func contentFields(a, b Object, visit func(a, b reflect.Value)) {
	x, y := reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()
	for i := range x.NumField() {
		if name := x.Type().Field(i).Name; name != "TypeMeta" && name != "ObjectMeta" && name != "Status" {
			visit(x.Field(i), y.Field(i))
		}
	}
}

func (p *pass) matches(live Object, member Member) bool {
	labels, annotations, finalizers := p.metadata(live, member)
	same := maps.Equal(labels, live.GetLabels()) && maps.Equal(annotations, live.GetAnnotations()) && slices.Equal(finalizers, live.GetFinalizers())
	contentFields(live, member.Object, func(a, b reflect.Value) {
		same = same && sameContent.DeepEqual(a.Addr().Interface(), b.Addr().Interface())
	})
	return same
}

// merged returns live as the member declares it.
func (p *pass) merged(live Object, member Member) Object {
	obj := live.DeepCopyObject().(Object)
	contentFields(obj, member.Object, func(to, from reflect.Value) { to.Set(from) })
	labels, annotations, finalizers := p.metadata(live, member)
	obj.SetNamespace(member.Object.GetNamespace())
	obj.SetName(member.Object.GetName())
	obj.SetLabels(labels)
	obj.SetAnnotations(annotations)
	obj.SetFinalizers(finalizers)
	// A cache holds only some of them. An update without any keeps them all.
	obj.SetManagedFields(nil)
	if !p.owns(live) {
		// A former owner's deletion must not take the object along.
		obj.SetOwnerReferences(member.Object.GetOwnerReferences())
		if member.FormerOwner != nil {
			maps.DeleteFunc(labels, member.FormerOwner)
			maps.DeleteFunc(annotations, member.FormerOwner)
		}
	}
	return obj
}

func (p *pass) metadata(live Object, member Member) (labels, annotations map[string]string, finalizers []string) {
	want := member.Object
	oldLabels, oldAnnotations, _ := strings.Cut(live.GetAnnotations()[annotationDeclared], ";")
	labels = overlay(live.GetLabels(), strings.Split(oldLabels, ","), want.GetLabels(), p.labels)
	labels[labelMember] = memberMark(want)
	annotations = overlay(live.GetAnnotations(), append(strings.Split(oldAnnotations, ","), quoting...), want.GetAnnotations(), p.annotations)
	annotations[annotationDeclared] = keyList(want.GetLabels()) + ";" + keyList(want.GetAnnotations())

	for _, finalizer := range slices.Concat(live.GetFinalizers(), want.GetFinalizers()) {
		if !slices.Contains(finalizers, finalizer) && !slices.Contains(member.DropFinalizers, finalizer) {
			finalizers = append(finalizers, finalizer)
		}
	}
	return labels, annotations, finalizers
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

// cannotUpdate reports whether the API server would refuse to turn live into want.
func cannotUpdate(live, want Object) bool {
	same := sameContent.DeepEqual
	switch live := live.(type) {
	case *corev1.Secret:
		want := want.(*corev1.Secret)
		return live.Type != want.Type && (want.Type != "" || live.Type != corev1.SecretTypeOpaque) ||
			ptr.Deref(live.Immutable, false) && (!ptr.Deref(want.Immutable, false) || !same(live.Data, want.Data))
	case *corev1.ConfigMap:
		want := want.(*corev1.ConfigMap)
		return ptr.Deref(live.Immutable, false) &&
			(!ptr.Deref(want.Immutable, false) || !same(live.Data, want.Data) || !same(live.BinaryData, want.BinaryData))
	case *rbacv1.RoleBinding:
		return live.RoleRef != want.(*rbacv1.RoleBinding).RoleRef
	case *rbacv1.ClusterRoleBinding:
		return live.RoleRef != want.(*rbacv1.ClusterRoleBinding).RoleRef
	}
	return false
}
