package desired

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired/policy"
	"github.com/drover-io/drover/pkg/internal/desired/signature"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

// BundleInputs are what all the deployments of a Bundle are built from. They are not safe for concurrent use.
type BundleInputs struct {
	// Spec has the values inline. It has no resources, so that keeping the inputs keeps no files in memory.
	Spec     *fleet.BundleSpec
	Resolver *target.Resolver
	Rules    policy.Rules
	// Salt is the key for digests of the values, and SecretFiles are the packed files with Secret data.
	// Both come from the Bundle's values Secret, if it has one.
	Salt, SecretFiles []byte
	// NeedsSignatures says that only what was signed may be deployed, and Unverified why the Bundle is not known to be.
	NeedsSignatures bool
	Unverified      error
	keys            *signature.Keys

	// version changes with anything that the inputs were made from.
	version string
}

// ReadBundle reads a Bundle's rules and its values Secret. It returns last, which may be nil, if
// none of them has changed since last was read, so that a caller can keep what it has built from it.
func ReadBundle(r Reader, b *fleet.Bundle, last *BundleInputs) (*BundleInputs, error) {
	if err := checkContentsID(&b.Spec); err != nil {
		return nil, err
	}
	policies, err := r.Policies(b.Namespace)
	if err != nil {
		return nil, err
	}
	restrictions, err := r.Restrictions(b.Namespace)
	if err != nil {
		return nil, err
	}
	version := fmt.Sprint(b.Generation, b.Labels[fleet.LabelRepo] != "", VersionOf(policies), VersionOf(restrictions)) +
		naming.Hash(b.Annotations[fleet.AnnotationRenewRandom])
	verification := ReadVerification(r, b)
	version += verification.version()
	var secret *corev1.Secret
	if b.Spec.ValuesHash != "" {
		if secret, err = r.Secret(b.Namespace, b.Name); err != nil {
			return nil, err
		} else if secret != nil {
			version += secret.ResourceVersion
		}
	}
	if last != nil && last.version == version {
		return last, nil
	}

	spec := b.Spec
	spec.Resources = nil
	in := &BundleInputs{Spec: &spec, Rules: policy.Combine(policies, restrictions).For(b), version: version}
	in.NeedsSignatures, in.Unverified = checkVerified(b, in.Rules, verification)
	in.keys = verification.Keys
	if b.Spec.ValuesHash != "" {
		if in.Salt, err = bundleSalt(b, secret); err != nil {
			return nil, err
		}
		if in.Spec, err = target.WithValues(in.Spec, secret.Data); err != nil {
			return nil, fault.Permanent("%w", err)
		}
		in.SecretFiles = secret.Data[fleet.KeySecretFiles]
	}
	in.Resolver = target.NewResolver(in.Spec)
	return in, nil
}

// ReadClusterNamespaces returns the namespaces whose Clusters a Bundle may target.
func ReadClusterNamespaces(r Reader, b *fleet.Bundle) ([]string, error) {
	mappings, err := r.Mappings(b.Namespace)
	var all []*corev1.Namespace
	if len(mappings) > 0 {
		all, err = r.Namespaces()
	}
	if err != nil {
		return nil, err
	}
	return target.Namespaces(b, mappings, all)
}

// VersionOf returns a digest that changes when any of the objects does, apart from its status and annotations.
func VersionOf[T metav1.Object](objects []T) string {
	if len(objects) == 0 {
		return ""
	}
	parts := make([]string, len(objects))
	for i, obj := range objects {
		parts[i] = fmt.Sprint(obj.GetUID(), obj.GetGeneration(), obj.GetLabels())
	}
	slices.Sort(parts)
	return naming.Hash(parts...)
}
