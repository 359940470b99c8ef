package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/registration"
)

// secretUsed holds a digest of the bootstrap Secret whose values have worked, where that Secret has to stay.
const (
	secretUsed = "drover-agent-spent-values"
	keyDigest  = "digest"
)

// bootstrap returns the values in the bootstrap Secret. They are nil if there is none, or if they were used already.
func (s store) bootstrap(ctx context.Context) (*registration.Values, error) {
	secret, err := s.unusedBootstrap(ctx)
	if secret == nil {
		return nil, err
	}
	values, err := registration.ValuesOf(secret.Data)
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s %w: %w", s.namespace, secretBootstrap, errUnusable, err)
	}
	return values, nil
}

func (s store) unusedBootstrap(ctx context.Context) (*corev1.Secret, error) {
	secret, err := s.read(ctx, secretBootstrap)
	if secret == nil {
		return nil, err
	}
	used, err := s.read(ctx, secretUsed)
	if err != nil || used != nil && string(used.Data[keyDigest]) == digestOf(secret) {
		return nil, err
	}
	return secret, nil
}

// markBootstrapUsed ensures that the bootstrap Secret's values are not used again. A Secret that
// a chart has made stays: Helm waits for it, and a GitOps tool would put it back.
func (s store) markBootstrapUsed(ctx context.Context) error {
	secret, err := s.unusedBootstrap(ctx)
	if secret == nil {
		return err
	}
	if secret.Labels["app.kubernetes.io/managed-by"] == "" {
		return s.drop(ctx, secretBootstrap)
	}
	return s.write(ctx, secretUsed, map[string][]byte{keyDigest: []byte(digestOf(secret))})
}

func digestOf(secret *corev1.Secret) string {
	parts := []string{string(secret.UID)}
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		parts = append(parts, key, string(secret.Data[key]))
	}
	return naming.Hash(parts...)
}
