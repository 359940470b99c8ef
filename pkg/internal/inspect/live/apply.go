package live

import (
	"cmp"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
)

// Apply shows the cluster as it would be after document, which decodes to object,
// is applied, and returns the object as it would be stored.
//
// An object that "kubectl apply" manages is merged as that command merges it, so
// fields that others set stay. Any other object is replaced.
func (v *View) Apply(object metav1.Object, document []byte) (metav1.Object, error) {
	kind := KindOf(object)
	stored, err := v.raw(kind, object.GetNamespace(), object.GetName())
	// Whoever compares it with the stored object meets the same refusal, and says so.
	if err != nil && !IsUnread(err) {
		return nil, err
	}
	if stored != nil {
		if object, err = applyOver(kind, stored, object, document); err != nil {
			return nil, err
		}
	}
	if secret, isSecret := object.(*corev1.Secret); isSecret {
		object = asStored(secret)
	}
	if rotation, isRotation := object.(*drover.Rotation); isRotation && stored == nil {
		// Of two on one source, the older acts.
		rotation.CreationTimestamp, rotation.Status = metav1.Now(), drover.RotationStatus{}
	}
	v.Put(object)
	return object, nil
}

func applyOver(kind Kind, stored []byte, object metav1.Object, document []byte) (metav1.Object, error) {
	old, err := decode(kind, stored)
	if err != nil {
		return nil, err
	}
	if last := old.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; json.Valid([]byte(last)) {
		if document, err = threeWay([]byte(last), document, stored); err != nil {
			// The library's errors print the documents, which can be a Secret.
			return nil, fmt.Errorf("%s cannot be merged with what kubectl last applied: check it with kubectl diff", RefOf(old))
		}
		if object, err = decode(kind, document); err != nil {
			return nil, err
		}
	}
	object.SetNamespace(old.GetNamespace())
	object.SetUID(old.GetUID())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetDeletionTimestamp(old.GetDeletionTimestamp())
	switch now := object.(type) {
	case *fleet.Cluster:
		now.Status = old.(*fleet.Cluster).Status
	case *helmv1.HelmChart:
		now.Status = old.(*helmv1.HelmChart).Status
	case *drover.Rotation:
		now.Generation, now.Status = old.GetGeneration(), old.(*drover.Rotation).Status
		if now.Spec.Source != old.(*drover.Rotation).Spec.Source {
			now.Status = drover.RotationStatus{}
		}
	}
	return object, nil
}

func threeWay(last, document, stored []byte) ([]byte, error) {
	// kubectl adds its annotation first, so a file without any removes only those that it had.
	const annotate = `{"metadata":{"annotations":{"` + corev1.LastAppliedConfigAnnotation + `":""}}}`
	document, err := jsonpatch.MergePatch(document, []byte(annotate))
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, document, stored)
	if err != nil {
		return nil, err
	}
	return jsonpatch.MergePatch(stored, patch)
}

// asStored does what the API server does to a Secret.
func asStored(secret *corev1.Secret) *corev1.Secret {
	secret = secret.DeepCopy()
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
	return secret
}
