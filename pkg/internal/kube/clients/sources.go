package clients

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
)

const (
	secretTypeHelmRelease corev1.SecretType = "helm.sh/release.v1"
	// labelRancherKubeconfig is on the kubeconfig Secrets that Rancher writes, before a Cluster names them.
	labelRancherKubeconfig = "cluster.x-k8s.io/cluster-name"
)

// Sources reads the objects that may leave the management cluster.
// A missing one gives a fault.Waiting, and a refused one a fault.Permanent.
type Sources struct{ m *Management }

// Get returns the Secret or ConfigMap that an entry of downstreamResources names.
func (s Sources) Get(kind, namespace, name string) (applyset.Object, error) {
	switch strings.ToLower(kind) {
	case "secret":
		secret, err := s.Secret(namespace, name)
		if err != nil {
			return nil, err
		}
		return secret, nil
	case "configmap":
		if configMap := s.m.ConfigMaps.Cached(namespace, name); configMap != nil {
			return configMap, nil
		}
		return nil, missing("ConfigMap", namespace, name)
	}
	return nil, fault.Permanent("downstreamResources lists %q of kind %q: only Secrets and ConfigMaps can be copied", name, kind)
}

// Secret returns a Secret that may be copied to a cluster.
func (s Sources) Secret(namespace, name string) (*corev1.Secret, error) {
	secret := s.m.Secrets.Cached(namespace, name)
	switch {
	case secret == nil && strings.HasPrefix(name, "sh.helm.release.v1."):
		return nil, refusedType(namespace, name, secretTypeHelmRelease)
	case secret == nil:
		return nil, missing("Secret", namespace, name)
	}
	return secret, Refusal(secret, len(s.m.ClustersUsing(namespace, name)) > 0)
}

// Refusal says why a Secret must not be copied to a cluster, or is nil.
func Refusal(secret *corev1.Secret, isKubeconfig bool) error {
	var what string
	switch {
	case secret.Type == corev1.SecretTypeServiceAccountToken || secret.Type == secretTypeHelmRelease:
		return refusedType(secret.Namespace, secret.Name, secret.Type)
	case secret.Annotations[fleet.AnnotationAllowCopy] == "true":
		return nil
	case isKubeconfig || secret.Labels[labelRancherKubeconfig] != "" && secret.Data["value"] != nil:
		what = "a Cluster's kubeconfig"
	case secret.Type == fleet.SecretTypeRegistrationValues || secret.Type == fleet.SecretTypeAgentCredential:
		what = "a registration token"
	case secret.Type == fleet.SecretTypeRandomKey:
		what = "the key of a cluster's random values"
	default:
		return nil
	}
	return fault.Permanent("refusing to copy Secret %s/%s: it is %s; to allow that, annotate it with %s=true",
		secret.Namespace, secret.Name, what, fleet.AnnotationAllowCopy)
}

func refusedType(namespace, name string, secretType corev1.SecretType) error {
	return fault.Permanent("refusing to copy Secret %s/%s: type %s is never copied; take it off the list", namespace, name, secretType)
}

func missing(kind, namespace, name string) error {
	return fault.Waiting("%s %q not found in namespace %q: create it there", kind, name, namespace)
}
