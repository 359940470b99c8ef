package clients

import (
	"crypto/sha256"
	"reflect"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Nearly all deployments of a Bundle have the same options, twice each, and the same values. Cached objects are never
// changed, so they can all point to one copy.

// maxShared bounds the options, and the values, that are kept for the next object that has the same.
const maxShared = 512

var sharedOptions, sharedValues = lru.New(maxShared), lru.New(maxShared)

// shareDeployment is the cache transform of BundleDeployments.
func shareDeployment(obj any) (any, error) {
	if bd, ok := obj.(*fleet.BundleDeployment); ok {
		shareOne(&bd.Spec.DeploymentID, &bd.Spec.Options)
		shareOne(&bd.Spec.StagedDeploymentID, &bd.Spec.StagedOptions)
		shareNames(bd)
	}
	return DropManagedFields(obj)
}

type revisionOptions struct {
	id      string
	options fleet.BundleDeploymentOptions
}

func shareOne(id *string, options *fleet.BundleDeploymentOptions) {
	// The ID leaves some options out, and anyone who can write a deployment can write any ID.
	if found, ok := sharedOptions.Get(*id); ok {
		if shared := found.(*revisionOptions); reflect.DeepEqual(&shared.options, options) {
			*id, *options = shared.id, shared.options
			return
		}
	}
	sharedOptions.Add(*id, &revisionOptions{*id, *options})
}

// shareNames lets a deployment point to the labels and the names of objects that its Bundle's other deployments
// have too.
func shareNames(bd *fleet.BundleDeployment) {
	bd.Labels, bd.Annotations = sharedTexts(bd.Labels), sharedTexts(bd.Annotations)
	// Decoding leaves spare capacity.
	bd.Status.Resources = slices.Clone(bd.Status.Resources)
	for i := range bd.Status.Resources {
		key := &bd.Status.Resources[i].ResourceKey
		key.Kind, key.APIVersion = sharedText(key.Kind), sharedText(key.APIVersion)
		key.Namespace, key.Name = sharedText(key.Namespace), sharedText(key.Name)
	}
}

// sharedText returns one copy of a text to all who ask between two garbage collections.
func sharedText(text string) string { return unique.Make(text).Value() }

func sharedTexts(texts map[string]string) map[string]string {
	if texts == nil {
		return nil
	}
	shared := make(map[string]string, len(texts))
	for key, value := range texts {
		shared[sharedText(key)] = sharedText(value)
	}
	return shared
}

// shareValues lets the values Secret of a deployment point to the bytes that others have too.
func shareValues(secret *corev1.Secret) {
	if secret.Type != fleet.SecretTypeDeployment {
		return
	}
	for key, value := range secret.Data {
		digest := sha256.Sum256(value)
		if shared, ok := sharedValues.Get(digest); ok {
			secret.Data[key] = shared.([]byte)
		} else {
			sharedValues.Add(digest, value)
		}
	}
}
