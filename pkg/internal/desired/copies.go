package desired

import (
	"cmp"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// A source has two copies: the staged one in a cluster namespace, and the delivered one on the cluster.
// Both have the source's data, type and immutability, and none of its labels or annotations.

// A staged copy only notes the type and the immutability, so it never has to be recreated,
// and the deployer never finds it missing.
const (
	annotationSourceType      = "drover.io/source-type"
	annotationSourceImmutable = "drover.io/source-immutable"
)

const (
	// annotationSourceUID lets a deployer on the management cluster tell the source from an object in a copy's way.
	annotationSourceUID = "drover.io/source-uid"
	// annotationSourceWithdrawn is on a staged copy whose source is missing or refused.
	annotationSourceWithdrawn = "drover.io/source-withdrawn"
)

// CopyKind returns the proper spelling of an entry's kind, and whether that kind can be copied.
func CopyKind(kind string) (string, bool) {
	for _, known := range []string{"Secret", "ConfigMap"} {
		if strings.EqualFold(kind, known) {
			return known, true
		}
	}
	return kind, false
}

// StagedEntries returns the entries that are staged for a deployment. A paused one that was created anew
// during a restore has been given no revision, and may have copies downstream all the same.
func StagedEntries(bd *fleet.BundleDeployment) []fleet.DownstreamResource {
	if bd.IsSuspended() && bd.Spec.DeploymentID == "" {
		return bd.Spec.StagedOptions.DownstreamResources
	}
	return bd.Spec.Options.DownstreamResources
}

// BlankCopy returns a Secret or ConfigMap that has only a name.
func BlankCopy(kind, namespace, name string) Object {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	if kind == "Secret" {
		return &corev1.Secret{ObjectMeta: meta}
	}
	return &corev1.ConfigMap{ObjectMeta: meta}
}

// SameContent returns a Secret or ConfigMap with obj's name and content, which it shares.
func SameContent(obj Object) Object {
	meta := metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if secret, ok := obj.(*corev1.Secret); ok {
		return &corev1.Secret{ObjectMeta: meta, Type: secret.Type, Data: secret.Data, Immutable: secret.Immutable}
	}
	configMap := obj.(*corev1.ConfigMap)
	return &corev1.ConfigMap{
		ObjectMeta: meta, Data: configMap.Data, BinaryData: configMap.BinaryData, Immutable: configMap.Immutable,
	}
}

// StagedCopy returns a source's copy in a cluster namespace. content is the result of the source's Read or Select.
func StagedCopy(source CopySource, content Object, clusterNamespace string) Object {
	staged, annotations := SameContent(content), source.Annotations()
	annotations[annotationSourceUID] = string(content.GetUID())
	var immutable *bool
	switch staged := staged.(type) {
	case *corev1.Secret:
		annotations[annotationSourceType] = string(cmp.Or(staged.Type, corev1.SecretTypeOpaque))
		immutable, staged.Type, staged.Immutable = staged.Immutable, fleet.SecretTypeStagedCopy, nil
	case *corev1.ConfigMap:
		immutable, staged.Immutable = staged.Immutable, nil
	}
	if ptr.Deref(immutable, false) {
		annotations[annotationSourceImmutable] = "true"
	}
	staged.SetNamespace(clusterNamespace)
	staged.SetName(source.StagedName())
	staged.SetAnnotations(annotations)
	return staged
}

// WithdrawnCopy returns a staged copy as it stays once its source is missing or refused:
// good only for where it has been delivered.
func WithdrawnCopy(staged Object) Object {
	annotations := map[string]string{annotationSourceWithdrawn: "true"}
	for _, key := range []string{
		AnnotationCopySource, annotationCopyKeys, annotationSourceUID, annotationSourceType, annotationSourceImmutable,
		fleet.AnnotationContentVersion, fleet.AnnotationRestartOnChange,
	} {
		if value, found := staged.GetAnnotations()[key]; found {
			annotations[key] = value
		}
	}
	withdrawn := SameContent(staged)
	withdrawn.SetAnnotations(annotations)
	return withdrawn
}

// IsWithdrawnCopy reports whether a staged copy has outlived its source, or the consent to copy that.
func IsWithdrawnCopy(staged Object) bool {
	return staged.GetAnnotations()[annotationSourceWithdrawn] != ""
}

// CopySourceUID returns the UID of the source that a staged copy was made from.
func CopySourceUID(staged Object) types.UID {
	return types.UID(staged.GetAnnotations()[annotationSourceUID])
}

// IsStagedCopy reports whether a Secret or ConfigMap is the staged copy of the source that it names.
func IsStagedCopy(obj Object) bool {
	source := SourceOfCopy(obj)
	return source.Name != "" && obj.GetName() == source.StagedName()
}

func kindOf(obj Object) string { return reflect.TypeOf(obj).Elem().Name() }

// DeliveredCopy returns the downstream copy that a staged one stands for.
func DeliveredCopy(staged Object, namespace, name string) Object {
	var immutable *bool
	if staged.GetAnnotations()[annotationSourceImmutable] == "true" {
		immutable = new(true)
	}
	delivered := SameContent(staged)
	switch delivered := delivered.(type) {
	case *corev1.Secret:
		delivered.Type, delivered.Immutable = corev1.SecretType(staged.GetAnnotations()[annotationSourceType]), immutable
	case *corev1.ConfigMap:
		delivered.Immutable = immutable
	}
	delivered.SetNamespace(namespace)
	delivered.SetName(name)
	return delivered
}
