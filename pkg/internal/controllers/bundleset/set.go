// Package bundleset keeps the Bundles of one repository, and their values
// Secrets, as an apply set. A GitRepo and drover apply write it in the same way.
package bundleset

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Set is the Bundles that have one repo-name label.
type Set struct {
	Client          *applyset.Client
	Namespace, Name string
	// Labelled returns the Bundles that have the label, members or not.
	Labelled func() []*fleet.Bundle
	// Bundle returns any Bundle of the namespace, or nil.
	Bundle func(name string) *fleet.Bundle
	// Deployments returns a Bundle's deployments, as far as they are known.
	Deployments func(bundle string) []*fleet.BundleDeployment
	// Pull, if set, returns the resources of a Bundle whose files are in a registry.
	Pull func(context.Context, *fleet.Bundle) ([]fleet.BundleResource, error)
	// AdoptsUnlabelled takes over a Bundle that names no owner, as "fleet apply" writes them,
	// when one of its name is written.
	AdoptsUnlabelled bool
}

func (s Set) id() applyset.Set {
	owner := fleet.GroupVersion.WithKind("GitRepo")
	return applyset.Set{Purpose: "bundles", Owner: owner, Namespace: s.Namespace, Name: s.Name}
}

// Read returns what exists, including this process's latest writes.
func (s Set) Read(ctx context.Context) (Live, error) {
	members, err := s.Client.Members(ctx, s.id())
	if err != nil {
		return Live{}, err
	}
	live := Live{Bundles: map[string]*fleet.Bundle{}, Secrets: map[string]*corev1.Secret{}}
	for _, b := range s.Labelled() {
		if s.adopts(b) {
			live.Bundles[b.Name] = b
		}
	}
	for key, member := range members {
		if key.Namespace != s.Namespace {
			continue
		}
		switch obj := member.(type) {
		case *fleet.Bundle:
			live.Bundles[obj.Name] = obj
		case *corev1.Secret:
			live.Secrets[obj.Name] = obj
		}
	}
	return live, nil
}

// adopts reports whether an object outside every set is this repository's.
func (s Set) adopts(obj applyset.Object) bool {
	if _, member := applyset.SetOf(obj); member {
		return false
	}
	if secret, ok := obj.(*corev1.Secret); ok {
		return secret.Type == fleet.SecretTypeBundleValues
	}
	if b, ok := obj.(*fleet.Bundle); ok && s.AdoptsUnlabelled && hasNoOwner(b) {
		return true
	}
	return obj.GetLabels()[fleet.LabelRepo] == s.Name && obj.GetLabels()[fleet.LabelHelmOp] == ""
}

func hasNoOwner(b *fleet.Bundle) bool {
	for key, value := range b.Annotations {
		if applyset.IsMark(key, value) {
			return false
		}
	}
	return b.Labels[fleet.LabelRepo] == "" && b.Labels[fleet.LabelHelmOp] == "" && b.Spec.HelmOpOptions == nil &&
		len(b.OwnerReferences) == 0 && !status.IsFleetAgent(b.Name, b.Labels)
}

// Live is what exists, by name. Its objects are shared and must not be changed.
type Live struct {
	// Bundles include those that Fleet made, which are yet to be adopted.
	Bundles map[string]*fleet.Bundle
	Secrets map[string]*corev1.Secret
	// pull is set for a Write. It returns nothing for files that cannot be had.
	pull func(*fleet.Bundle) []fleet.BundleResource
}

// Sorted returns the Bundles in the order of their names.
func (l Live) Sorted() []*fleet.Bundle {
	return slices.SortedFunc(maps.Values(l.Bundles), func(a, b *fleet.Bundle) int { return strings.Compare(a.Name, b.Name) })
}

// Files returns a live Bundle's resources, with its secret files in place unless its Secret lacks them.
func (l Live) Files(b *fleet.Bundle) []fleet.BundleResource {
	resources := b.Spec.Resources
	if desired.InRegistry(&b.Spec) && l.pull != nil {
		resources = l.pull(b)
	}
	if secret := l.Secrets[b.Name]; secret != nil {
		if whole, err := bundledir.WithSecretFiles(resources, secret.Data[fleet.KeySecretFiles]); err == nil {
			return whole
		}
	}
	return slices.DeleteFunc(slices.Clone(resources), bundledir.IsPlaceholder)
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
			labels.Set(b.Labels).String(), strconv.FormatBool(intact)+b.Annotations[fleet.AnnotationOwnerRollback])
	}
	return "v1:" + naming.Hash(parts...)
}
