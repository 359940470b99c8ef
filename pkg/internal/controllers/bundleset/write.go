package bundleset

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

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
