package clients

import (
	"crypto/sha256"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// Nearly all deployments of a Bundle have the same options, twice each, and the same values. Cached objects are never
// changed, so they can all point to one copy.

// maxShared bounds the options, and the values, that are kept for the next object that has the same.
const maxShared = 512

var sharedOptions, sharedValues = lru.New(maxShared), lru.New(maxShared)

// shareOptions is the cache transform of BundleDeployments.
func shareOptions(obj any) (any, error) {
	if bd, ok := obj.(*fleet.BundleDeployment); ok {
		shareOne(&bd.Spec.DeploymentID, &bd.Spec.Options)
		shareOne(&bd.Spec.StagedDeploymentID, &bd.Spec.StagedOptions)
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
