package bundleset

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Live is what exists, by name. Its objects are shared and must not be changed.
type Live struct {
	// Bundles include those that Fleet made, which are yet to be adopted.
	Bundles map[string]*fleet.Bundle
	Secrets map[string]*corev1.Secret
}

// Sorted returns the Bundles in the order of their names.
func (l Live) Sorted() []*fleet.Bundle {
	return slices.SortedFunc(maps.Values(l.Bundles), func(a, b *fleet.Bundle) int { return strings.Compare(a.Name, b.Name) })
}

// Files returns a live Bundle's resources, with its secret files in place. If its Secret lacks them, it returns the others.
func (l Live) Files(b *fleet.Bundle) []fleet.BundleResource {
	if secret := l.Secrets[b.Name]; secret != nil {
		if whole, err := bundledir.WithSecretFiles(b.Spec.Resources, secret.Data[fleet.KeySecretFiles]); err == nil {
			return whole
		}
	}
	return slices.DeleteFunc(slices.Clone(b.Spec.Resources), bundledir.IsPlaceholder)
}

// Digest changes when someone deletes, adds or edits a Bundle or its values.
func (l Live) Digest() string {
	var parts []string
	for _, b := range l.Sorted() {
		if Retiring(b) || b.DeletionTimestamp != nil {
			continue
		}
		secret := l.Secrets[b.Name]
		intact := b.Spec.ValuesHash == "" || secret != nil && desired.BundleValuesHash(secret.Data) == b.Spec.ValuesHash
		parts = append(parts, b.Name, string(b.UID), strconv.FormatInt(b.Generation, 10),
			labels.Set(b.Labels).String(), strconv.FormatBool(intact))
	}
	return "v1:" + naming.Hash(parts...)
}
