// Package bundleset keeps the Bundles of one repository, and their values
// Secrets, as an apply set. A GitRepo and drover apply write it in the same way.
package bundleset

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// Purpose is the set's purpose.
const Purpose = "bundles"

// Set is the Bundles that bear one repo-name label.
type Set struct {
	Client          *applyset.Client
	Namespace, Name string
	// Labelled returns the Bundles that bear the label, members or not.
	Labelled func() []*fleet.Bundle
	// Bundle returns any Bundle of the namespace, or nil.
	Bundle func(name string) *fleet.Bundle
	// Deployments returns a Bundle's deployments, as far as they are known.
	Deployments func(bundle string) []*fleet.BundleDeployment
	// AdoptsUnlabelled takes over a Bundle that names no owner, as "fleet apply" writes them, when one of its name is written.
	AdoptsUnlabelled bool
}

func (s Set) id() applyset.Set {
	return applyset.Set{Purpose: Purpose, Owner: fleet.GroupVersion.WithKind("GitRepo"), Namespace: s.Namespace, Name: s.Name}
}

// Live is what exists, by name. Its objects are shared and must not be changed.
type Live struct {
	// Bundles include those that Fleet made, which are yet to be adopted.
	Bundles map[string]*fleet.Bundle
	Secrets map[string]*corev1.Secret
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
		switch obj := member.(type) {
		case *fleet.Bundle:
			if key.Namespace == s.Namespace {
				live.Bundles[obj.Name] = obj
			}
		case *corev1.Secret:
			if key.Namespace == s.Namespace {
				live.Secrets[obj.Name] = obj
			}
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
	byController := slices.ContainsFunc(slices.Collect(maps.Keys(b.Annotations)), func(key string) bool { return applyset.IsMark(key, "") })
	return b.Labels[fleet.LabelRepo] == "" && b.Labels[fleet.LabelHelmOp] == "" && b.Spec.HelmOpOptions == nil &&
		len(b.OwnerReferences) == 0 && !byController && !status.IsFleetAgent(b.Name, b.Labels)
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
		parts = append(parts, b.Name, string(b.UID), strconv.FormatInt(b.Generation, 10), labels.Set(b.Labels).String(), strconv.FormatBool(intact))
	}
	return "v1:" + naming.Hash(parts...)
}

// Outcome says what Write did, by Bundle name.
type Outcome struct {
	// Donating are among the updated and the unchanged.
	Created, Updated, Unchanged, Donating, Retiring, Deleted []string
	// Errors are about single Bundles, and name their files.
	Errors []error
	// Waiting is about the Bundles that cannot be written until their namesakes are gone.
	Waiting []error
}

// Extent says how much of the set a Write is given.
type Extent int

const (
	// Whole is all of it.
	Whole Extent = iota
	// Broken lacks the Bundles that failed to build.
	Broken
	// Some says nothing about the others.
	Some
)

// ExtentOf is the extent of a build of a whole repository.
func ExtentOf(result bundledir.Result) Extent {
	if len(result.Errors) > 0 {
		return Broken
	}
	return Whole
}

// Write creates and updates the built Bundles. Only if they are the whole set,
// and none of them fails, are the others removed.
func (s Set) Write(ctx context.Context, built []bundledir.Built, extent Extent) (Outcome, error) {
	live, err := s.Read(ctx)
	if err != nil {
		return Outcome{}, err
	}
	var out Outcome
	desired, declared := map[string]*fleet.Bundle{}, map[string][]applyset.Member{}
	for _, b := range built {
		if old := live.Bundles[b.Bundle.Name]; old != nil && old.DeletionTimestamp == nil {
			if err := b.CheckSkipped(live.Files(old)); err != nil {
				out.Errors, extent = append(out.Errors, fmt.Errorf("%s: %w", b.Source, err)), Broken
				continue
			}
		}
		bundle, members, err := s.declare(b.Bundle, live)
		if err != nil {
			out.Errors, extent = append(out.Errors, fmt.Errorf("%s: %w", b.Source, err)), Broken
			continue
		}
		desired[bundle.Name], declared[bundle.Name] = bundle, members
	}
	m := s.movesTo(desired, live)
	for _, b := range built {
		if bundle := desired[b.Bundle.Name]; bundle != nil {
			m.files[bundle] = b.Bundle.Spec.Resources
		}
	}
	withheld := m.markDonors(extent)
	var members []applyset.Member
	var writing []bundledir.Built
	for _, b := range built {
		if name := b.Bundle.Name; withheld[name] != nil {
			out.Errors = append(out.Errors, fmt.Errorf("%s: %w", b.Source, withheld[name]))
		} else if desired[name] != nil {
			members, writing = append(members, declared[name]...), append(writing, b)
		}
	}

	// The mark comes first: a successor that arrived before it would find its objects taken.
	var leaving []string
	if extent == Whole && len(out.Errors) == 0 {
		if out.Retiring, leaving, err = s.retire(ctx, m); err != nil {
			return out, err
		}
	}
	result, err := s.Client.Write(ctx, s.id(), members)
	if err != nil {
		return out, err
	}
	var valueless []string
	for _, b := range writing {
		name := b.Bundle.Name
		key, secretKey := applyset.KeyOf(b.Bundle), applyset.Key{Kind: "Secret", Namespace: s.Namespace, Name: name}
		switch {
		case fault.IsWaiting(result.Failed[key]):
			out.Waiting = append(out.Waiting, fmt.Errorf("%s: %w", b.Source, result.Failed[key]))
			continue
		case result.Failed[key] != nil:
			out.Errors = append(out.Errors, fmt.Errorf("%s: %w", b.Source, result.Failed[key]))
			continue
		case slices.Contains(result.Created, key):
			out.Created = append(out.Created, name)
		case slices.Contains(result.Updated, key) || slices.Contains(result.Updated, secretKey):
			out.Updated = append(out.Updated, name)
		default:
			out.Unchanged = append(out.Unchanged, name)
		}
		if Donating(desired[name]) {
			out.Donating = append(out.Donating, name)
		}
		if desired[name].Spec.ValuesHash == "" {
			valueless = append(valueless, name)
		}
	}
	if len(out.Errors) == 0 {
		out.Deleted = leaving
	}
	return out, s.prune(ctx, out.Deleted, valueless)
}

// declare moves a Bundle's values and secret files into a Secret, and returns both as members.
func (s Set) declare(built *fleet.Bundle, live Live) (*fleet.Bundle, []applyset.Member, error) {
	if other := s.Bundle(built.Name); other != nil && live.Bundles[built.Name] == nil {
		// Checked here, since the Secret would be written before the Bundle is refused.
		if set, _ := applyset.SetOf(other); set != s.id() {
			return nil, nil, fmt.Errorf("%w: set another name in fleet.yaml", &applyset.ForeignError{Key: applyset.KeyOf(other), Live: other})
		}
	}
	bundle := built.DeepCopy()
	bundle.Finalizers = []string{fleet.Finalizer}
	bundle.ManagedFields = clients.CascadeEntry(fleet.GroupVersion.String())
	data, err := target.SplitValues(&bundle.Spec)
	if err != nil {
		return nil, nil, err
	}
	var packed []byte
	if bundle.Spec.Resources, packed, err = bundledir.SplitBundle(bundle.Spec.Resources); err != nil {
		return nil, nil, err
	}
	if packed != nil {
		data[fleet.KeySecretFiles] = packed
	}
	if len(data) == 0 {
		return bundle, []applyset.Member{s.member(bundle)}, nil
	}

	// A new salt would change every digest, and so redeploy everywhere.
	data[fleet.KeySalt] = []byte(rand.Text())
	if old := live.Secrets[bundle.Name]; old != nil && len(old.Data[fleet.KeySalt]) > 0 {
		data[fleet.KeySalt] = old.Data[fleet.KeySalt]
	}
	size := 0
	for _, value := range data {
		size += len(value)
	}
	if size > bundledir.MaxSecretFiles {
		return nil, nil, fault.Permanent("the Bundle's values and its compressed files with Secret data take %d bytes, "+
			"and a Secret holds 1 MiB: split the directory", size)
	}
	bundle.Spec.ValuesHash = desired.BundleValuesHash(data)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: bundle.Name, Labels: map[string]string{fleet.LabelRepo: s.Name}},
		Type:       fleet.SecretTypeBundleValues,
		Data:       data,
	}
	member := s.member(bundle)
	member.After = []applyset.Key{applyset.KeyOf(secret)}
	return bundle, []applyset.Member{{Object: secret, Adopt: s.adopts}, member}, nil
}

func (s Set) member(b *fleet.Bundle) applyset.Member {
	return applyset.Member{Object: b, Adopt: s.adopts, DropFinalizers: []string{fleet.FleetFinalizerBundle}}
}

// redeclared returns a live Bundle as a declaration, to be changed and written back.
func redeclared(live *fleet.Bundle) *fleet.Bundle {
	copied := live.DeepCopy()
	b := &fleet.Bundle{Spec: copied.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: live.Namespace, Name: live.Name, Finalizers: []string{fleet.Finalizer},
		Labels: copied.Labels, Annotations: map[string]string{},
	}}
	maps.Copy(b.Annotations, copied.Annotations)
	maps.DeleteFunc(b.Labels, applyset.IsMark)
	maps.DeleteFunc(b.Annotations, applyset.IsMark)
	return b
}

// PassOnSafeguards gives a GitRepo's pause, keepResources and annotations to Bundles
// that cannot be rebuilt just now. They are needed most while something is broken.
func (s Set) PassOnSafeguards(ctx context.Context, o bundledir.Options) error {
	live, err := s.Read(ctx)
	if err != nil {
		return err
	}
	var members []applyset.Member
	for _, b := range live.Sorted() {
		differs := o.Paused && !b.Spec.Paused || o.KeepResources && !b.Spec.KeepResources
		for key, value := range o.Annotations {
			differs = differs || b.Annotations[key] != value
		}
		if differs && b.DeletionTimestamp == nil {
			b = redeclared(b)
			b.Spec.Paused, b.Spec.KeepResources = b.Spec.Paused || o.Paused, b.Spec.KeepResources || o.KeepResources
			maps.Copy(b.Annotations, o.Annotations)
			members = append(members, s.member(b))
		}
	}
	return s.write(ctx, members)
}

func (s Set) write(ctx context.Context, members []applyset.Member) error {
	if len(members) == 0 {
		return nil
	}
	result, err := s.Client.Write(ctx, s.id(), members)
	return errors.Join(err, result.Err())
}

// Remove deletes the named Bundles, and then their values.
func (s Set) Remove(ctx context.Context, names []string) error { return s.prune(ctx, names, nil) }

// DropUnusedValues deletes the Secrets whose Bundles are gone. Call it only
// while no Bundle is about to be written, since its Secret comes first.
func (s Set) DropUnusedValues(ctx context.Context) error {
	live, err := s.Read(ctx)
	if err != nil {
		return err
	}
	unused := slices.DeleteFunc(slices.Collect(maps.Keys(live.Secrets)), func(name string) bool { return live.Bundles[name] != nil })
	return s.prune(ctx, nil, unused)
}

func (s Set) prune(ctx context.Context, bundles, secrets []string) error {
	if len(bundles)+len(secrets) == 0 {
		return nil
	}
	live, err := s.Read(ctx)
	if err != nil {
		return err
	}
	var adopted []applyset.Member
	for _, name := range bundles {
		if b := live.Bundles[name]; b != nil && b.DeletionTimestamp == nil && s.adopts(b) {
			adopted = append(adopted, s.member(redeclared(b)))
		}
	}
	if err := s.write(ctx, adopted); err != nil {
		return err
	}
	if err := s.without(ctx, "Bundle", bundles); err != nil {
		return err
	}
	return s.without(ctx, "Secret", slices.Concat(bundles, secrets))
}

// without prunes the named members of one kind, and holds every other.
func (s Set) without(ctx context.Context, kind string, names []string) error {
	members, err := s.Client.Members(ctx, s.id())
	if err != nil {
		return err
	}
	var held []applyset.Member
	for key, obj := range members {
		if key.Kind != kind || key.Namespace != s.Namespace || !slices.Contains(names, key.Name) {
			held = append(held, applyset.Member{Object: obj, Hold: true})
		}
	}
	if len(held) == len(members) {
		return nil
	}
	result, err := s.Client.Apply(ctx, s.id(), held)
	return errors.Join(err, result.Err())
}
