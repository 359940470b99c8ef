package desired

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
)

const digestVersion = "v1:"

// Revision is what one cluster runs, or is to run.
type Revision struct {
	ID      string                        `json:"id"`
	Options fleet.BundleDeploymentOptions `json:"options"`
	// Values are JSON, and ValuesHash is their digest under Salt. All are empty without values.
	Values     []byte `json:"values,omitempty"`
	Salt       []byte `json:"salt,omitempty"`
	ValuesHash string `json:"valuesHash,omitempty"`
}

// NewRevision takes merged and templated options, which it does not change. content is
// the name of a whole Bundle's Content, or empty: With gives a revision one cluster's files.
func NewRevision(content string, options fleet.BundleDeploymentOptions, salt []byte) (Revision, error) {
	r := Revision{Options: options}
	if options.Helm != nil {
		helm := *options.Helm
		if helm.Values != nil && len(helm.Values.Raw) > 0 {
			r.Values, r.Salt, r.ValuesHash = helm.Values.Raw, salt, naming.KeyedDigest(salt, helm.Values.Raw)
		}
		helm.Values = nil
		r.Options.Helm = &helm
	}
	// These two change how a release is watched, not what it is.
	identifying := r.Options
	identifying.Diff, identifying.CorrectDrift = nil, nil
	data, err := json.Marshal(identifying)
	if err != nil {
		return Revision{}, fmt.Errorf("encoding the options: %w", err)
	}
	r.ID = RevisionFiles{Content: content}.id(naming.Hash(string(data), r.ValuesHash))
	return r, nil
}

// ContentOf returns the name of the Content in a deployment ID, Drover's or Fleet's.
func ContentOf(id string) string {
	content, _, _ := strings.Cut(id, ":")
	return content
}

// IsFleetID reports whether Fleet computed a deployment ID.
func IsFleetID(id string) bool {
	return id != "" && !droversID.MatchString(id)
}

var droversID = regexp.MustCompile(`:v\d+:`)

// BundleValuesHash is a Bundle's spec.valuesHash for the data of its values Secret, salt included.
func BundleValuesHash(data map[string][]byte) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return naming.KeyedDigest(data[fleet.KeySalt], []byte(naming.Hash(parts...)))
}

// bundleSalt checks that secret, which may be nil, holds the values that the
// Bundle's valuesHash stands for, and returns the key for digests of them.
func bundleSalt(b *fleet.Bundle, secret *corev1.Secret) ([]byte, error) {
	const remedy = "its GitRepo, or \"drover apply\", writes it"
	if err := fault.CheckVersionMark("the Bundle's valuesHash", b.Spec.ValuesHash, 1); err != nil {
		return nil, err
	}
	switch {
	case secret == nil:
		return nil, fault.Waiting("waiting for Secret %s/%s with the Bundle's values: %s", b.Namespace, b.Name, remedy)
	case secret.Type != fleet.SecretTypeBundleValues:
		// Otherwise a Bundle could pass any Secret of its name to a chart.
		return nil, fault.Permanent("the Bundle has a valuesHash, but Secret %s/%s is not of type %s",
			b.Namespace, b.Name, fleet.SecretTypeBundleValues)
	case len(secret.Data[fleet.KeySalt]) == 0 && !strings.HasPrefix(b.Spec.ValuesHash, digestVersion):
		// Fleet wrote both.
		return []byte(secret.UID), nil
	case BundleValuesHash(secret.Data) != b.Spec.ValuesHash:
		return nil, fault.Waiting("waiting for Secret %s/%s to match the Bundle's valuesHash: %s",
			b.Namespace, b.Name, remedy)
	}
	return secret.Data[fleet.KeySalt], nil
}
