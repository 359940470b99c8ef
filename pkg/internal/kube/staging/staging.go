// Package staging gives a source its two copies: the staged one in a cluster namespace, and the delivered one downstream.
//
// A copy has the source's data, type and immutability, and none of its labels or annotations.
package staging

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

// AnnotationSource names a copy's source as namespace/name.
const AnnotationSource = "drover.io/source"

// A staged copy only notes the type and the immutability, so it never has to be recreated, and the deployer never finds it missing.
const (
	annotationType      = "drover.io/source-type"
	annotationImmutable = "drover.io/source-immutable"
)

const (
	// annotationUID lets a deployer on the management cluster tell the source from an object in a copy's way.
	annotationUID = "drover.io/source-uid"
	// annotationWithdrawn is on a staged copy whose source is missing or refused.
	annotationWithdrawn = "drover.io/source-withdrawn"
)

// Kind returns the proper spelling of an entry's kind, and whether that kind can be copied.
func Kind(kind string) (string, bool) {
	for _, known := range []string{"Secret", "ConfigMap"} {
		if strings.EqualFold(kind, known) {
			return known, true
		}
	}
	return kind, false
}

// Entries returns the entries that are staged for a deployment. A paused one that was created anew
// during a restore has been given no revision, and may have copies downstream all the same.
func Entries(bd *fleet.BundleDeployment) []fleet.DownstreamResource {
	if bd.Spec.Paused && bd.Spec.DeploymentID == "" {
		return bd.Spec.StagedOptions.DownstreamResources
	}
	return bd.Spec.Options.DownstreamResources
}

// Blank returns a Secret or ConfigMap that has only a name.
func Blank(kind, namespace, name string) applyset.Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	if kind == "Secret" {
		return &corev1.Secret{ObjectMeta: meta}
	}
	return &corev1.ConfigMap{ObjectMeta: meta}
}

// SameContent returns a Secret or ConfigMap with obj's name and content, which it shares.
func SameContent(obj applyset.Object) applyset.Object {
	meta := metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if secret, ok := obj.(*corev1.Secret); ok {
		return &corev1.Secret{ObjectMeta: meta, Type: secret.Type, Data: secret.Data, Immutable: secret.Immutable}
	}
	configMap := obj.(*corev1.ConfigMap)
	return &corev1.ConfigMap{ObjectMeta: meta, Data: configMap.Data, BinaryData: configMap.BinaryData, Immutable: configMap.Immutable}
}

// Staged returns a source's copy in a cluster namespace.
func Staged(source applyset.Object, clusterNamespace string) applyset.Object {
	key, staged := applyset.KeyOf(source), SameContent(source)
	annotations := map[string]string{AnnotationSource: key.Namespace + "/" + key.Name, annotationUID: string(source.GetUID())}
	var immutable *bool
	switch staged := staged.(type) {
	case *corev1.Secret:
		annotations[annotationType] = string(cmp.Or(staged.Type, corev1.SecretTypeOpaque))
		immutable, staged.Type, staged.Immutable = staged.Immutable, fleet.SecretTypeStagedCopy, nil
	case *corev1.ConfigMap:
		immutable, staged.Immutable = staged.Immutable, nil
	}
	if ptr.Deref(immutable, false) {
		annotations[annotationImmutable] = "true"
	}
	staged.SetNamespace(clusterNamespace)
	staged.SetName(naming.StagedCopy(key.Kind, key.Namespace, key.Name))
	staged.SetAnnotations(annotations)
	return staged
}

// Withdrawn returns a staged copy as it stays once its source is missing or refused: good only for where it has been delivered.
func Withdrawn(staged applyset.Object) applyset.Object {
	annotations := map[string]string{annotationWithdrawn: "true"}
	for _, key := range []string{AnnotationSource, annotationUID, annotationType, annotationImmutable} {
		if value, found := staged.GetAnnotations()[key]; found {
			annotations[key] = value
		}
	}
	withdrawn := SameContent(staged)
	withdrawn.SetAnnotations(annotations)
	return withdrawn
}

// IsWithdrawn reports whether a staged copy has outlived its source, or the consent to copy that.
func IsWithdrawn(staged applyset.Object) bool {
	return staged.GetAnnotations()[annotationWithdrawn] != ""
}

// SourceUID returns the UID of the source that a staged copy was made from.
func SourceUID(staged applyset.Object) types.UID {
	return types.UID(staged.GetAnnotations()[annotationUID])
}

// SourceOf returns the source of a staged copy, and false for any other object.
func SourceOf(staged applyset.Object) (applyset.Key, bool) {
	source := applyset.Key{Kind: applyset.KeyOf(staged).Kind}
	source.Namespace, source.Name, _ = strings.Cut(staged.GetAnnotations()[AnnotationSource], "/")
	return source, source.Name != "" && staged.GetName() == naming.StagedCopy(source.Kind, source.Namespace, source.Name)
}

// Delivered returns the downstream copy that a staged one stands for.
func Delivered(staged applyset.Object, namespace, name string) applyset.Object {
	var immutable *bool
	if staged.GetAnnotations()[annotationImmutable] == "true" {
		immutable = ptr.To(true)
	}
	delivered := SameContent(staged)
	switch delivered := delivered.(type) {
	case *corev1.Secret:
		delivered.Type, delivered.Immutable = corev1.SecretType(staged.GetAnnotations()[annotationType]), immutable
	case *corev1.ConfigMap:
		delivered.Immutable = immutable
	}
	delivered.SetNamespace(namespace)
	delivered.SetName(name)
	return delivered
}
