// Package restart restarts a release's workloads when a copy that they use gets new content, and says how far
// that has come.
//
// Each workload that uses such a copy has a label with a keyed version of the content that its pods were started
// with. A restart is due while that differs from the copy's. One write changes both the label and the pod template,
// so a deployer that is killed neither loses a restart nor repeats one.
package restart

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Enabled reports whether an object's annotations ask for restarts. A misspelt value is an error, since taking it
// for "false" would leave pods on a password that is about to be revoked.
func Enabled(annotations map[string]string) (bool, error) {
	value := annotations[fleet.AnnotationRestartOnChange]
	if value != "" && value != "true" && value != "false" {
		return false, fault.Permanent(`the annotation %s is %.63q: set it to "true" or "false", or remove it`,
			fleet.AnnotationRestartOnChange, value)
	}
	return value == "true", nil
}

// Users returns the Deployments, StatefulSets and DaemonSets among objects that use a copy in namespace.
// An object that names no namespace counts as being in that one.
func Users(objects []*unstructured.Unstructured, namespace string, id copies.ID) (users []*unstructured.Unstructured) {
	for _, obj := range objects {
		if (obj.GetNamespace() == "" || obj.GetNamespace() == namespace) && slices.Contains(usedBy(obj), id) {
			users = append(users, obj)
		}
	}
	return users
}

// usedBy returns the Secrets and ConfigMaps that a workload's containers get through env, envFrom or a volume.
// Pull secrets are not among them: the kubelet reads those anew for each pull.
func usedBy(workload *unstructured.Unstructured) (ids []copies.ID) {
	field, _, _ := unstructured.NestedFieldNoCopy(workload.Object, "spec", "template", "spec")
	fields, _ := field.(map[string]any)
	var pod corev1.PodSpec
	if !release.IsWorkload(workload.GroupVersionKind()) ||
		runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod) != nil {
		return nil
	}
	secret := func(name string) { ids = append(ids, copies.ID{Kind: "Secret", Name: name}) }
	configMap := func(name string) { ids = append(ids, copies.ID{Kind: "ConfigMap", Name: name}) }
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, env := range container.Env {
			if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil {
				secret(from.SecretKeyRef.Name)
			} else if from != nil && from.ConfigMapKeyRef != nil {
				configMap(from.ConfigMapKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				secret(from.SecretRef.Name)
			} else if from.ConfigMapRef != nil {
				configMap(from.ConfigMapRef.Name)
			}
		}
	}
	for _, volume := range pod.Volumes {
		switch {
		case volume.Secret != nil:
			secret(volume.Secret.SecretName)
		case volume.ConfigMap != nil:
			configMap(volume.ConfigMap.Name)
		case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
			secret(volume.CSI.NodePublishSecretRef.Name)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					secret(source.Secret.Name)
				} else if source.ConfigMap != nil {
					configMap(source.ConfigMap.Name)
				}
			}
		}
	}
	return ids
}
