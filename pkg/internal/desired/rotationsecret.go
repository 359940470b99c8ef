package desired

import (
	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
)

// IsRotationSecret reports whether a Secret is one in which a Rotation keeps its state or a content.
// Those are never copied or used as logins, which would hand out what the Rotation holds back or has withdrawn.
func IsRotationSecret(secret *corev1.Secret) bool {
	return secret.Type == drover.SecretTypeRotationState || secret.Type == drover.SecretTypeRotationContent
}
