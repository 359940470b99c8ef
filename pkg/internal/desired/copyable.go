package desired

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
)

const (
	// SecretTypeHelmRelease is the type of the records that Helm keeps of a release.
	SecretTypeHelmRelease corev1.SecretType = "helm.sh/release.v1"
	// labelRancherKubeconfig is on the kubeconfig Secrets that Rancher writes, before a Cluster names them.
	labelRancherKubeconfig = "cluster.x-k8s.io/cluster-name"
)

type Object interface {
	metav1.Object
	runtime.Object
}

// ReadCopySource returns the Secret or ConfigMap that an entry of downstreamResources names.
// A missing one gives a fault.Waiting, and one that must not leave the management cluster a fault.Permanent.
func ReadCopySource(r Reader, kind, namespace, name string) (Object, error) {
	switch strings.ToLower(kind) {
	case "secret":
		secret, err := readCopyableSecret(r, namespace, name)
		if err != nil {
			return nil, err
		}
		return secret, nil
	case "configmap":
		configMap, err := r.ConfigMap(namespace, name)
		if err != nil {
			return nil, err
		}
		if configMap == nil {
			return nil, notFound("ConfigMap", namespace, name)
		}
		return configMap, nil
	}
	return nil, fault.Permanent("downstreamResources lists %q of kind %q: only Secrets and ConfigMaps can be copied",
		name, kind)
}

func readCopyableSecret(r Reader, namespace, name string) (*corev1.Secret, error) {
	secret, err := r.Secret(namespace, name)
	switch {
	case err != nil:
		return nil, err
	case secret == nil && strings.HasPrefix(name, "sh.helm.release.v1."):
		// The server's cache leaves Helm's records out.
		return nil, neverCopied(namespace, name, SecretTypeHelmRelease)
	case secret == nil:
		return nil, notFound("Secret", namespace, name)
	}
	if err := checkNotDecryptionSecret(r, secret); err != nil {
		return nil, err
	}
	isKubeconfig, err := r.IsKubeconfig(namespace, name)
	if err != nil {
		return nil, err
	}
	return secret, CheckCopyable(secret, isKubeconfig)
}

// CheckCopyable says why a Secret must not be copied to a cluster, or is nil.
func CheckCopyable(secret *corev1.Secret, isKubeconfig bool) error {
	var what string
	switch {
	case secret.Type == corev1.SecretTypeServiceAccountToken || secret.Type == SecretTypeHelmRelease,
		IsRotationSecret(secret), secret.Type == fleet.SecretTypeHistory:
		return neverCopied(secret.Namespace, secret.Name, secret.Type)
	case secret.Annotations[fleet.AnnotationAllowCopy] == "true":
		return nil
	case isKubeconfig || secret.Labels[labelRancherKubeconfig] != "" && secret.Data["value"] != nil:
		what = "a Cluster's kubeconfig"
	case secret.Type == fleet.SecretTypeRegistrationValues || secret.Type == fleet.SecretTypeAgentCredential:
		what = "a registration token"
	case secret.Type == fleet.SecretTypeOCIStorage:
		what = "the login for pushing Bundles to a registry"
	case secret.Type == fleet.SecretTypeRandomKey:
		what = "the key of a cluster's random values"
	default:
		return nil
	}
	return fault.Permanent("refusing to copy Secret %s/%s: it is %s; to allow that, annotate it with %s=true",
		secret.Namespace, secret.Name, what, fleet.AnnotationAllowCopy)
}

func neverCopied(namespace, name string, secretType corev1.SecretType) error {
	return fault.Permanent("refusing to copy Secret %s/%s: type %s is never copied; take it off the list",
		namespace, name, secretType)
}

func notFound(kind, namespace, name string) error {
	return fault.Waiting("%s %q not found in namespace %q: create it there", kind, name, namespace)
}

// IsRotationSecret reports whether a Secret is one in which a Rotation keeps its state or a content.
// Those are never copied or used as logins, which would hand out what the Rotation holds back or has withdrawn.
func IsRotationSecret(secret *corev1.Secret) bool {
	return secret.Type == drover.SecretTypeRotationState || secret.Type == drover.SecretTypeRotationContent
}
