package bundleset

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// pullTimeout bounds what one Write pulls from registries.
const pullTimeout = 30 * time.Second

// Outcome says what Write did, by Bundle name.
type Outcome struct {
	// Donating Bundles are also listed as Updated or Unchanged.
	Created, Updated, Unchanged, Donating, Retiring, Deleted []string
	// Errors are about single Bundles, and name their files.
	Errors []error
	// Waiting is about the Bundles that cannot be written until an earlier one of the same name is gone.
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
	if s.Pull != nil {
		// What a Bundle had tells which objects move. A registry that has lost it must not block what mends that.
		pullCtx, cancel := context.WithTimeout(ctx, pullTimeout)
		defer cancel()
		live.pull = func(b *fleet.Bundle) []fleet.BundleResource {
			resources, _ := s.Pull(pullCtx, b)
			return resources
		}
	}
	var out Outcome
	var declarations []declaration
	bundles, files := map[string]*fleet.Bundle{}, map[*fleet.Bundle][]fleet.BundleResource{}
	for _, b := range built {
		bundle, members, err := s.declare(b, live)
		if err != nil {
			out.Errors, extent = append(out.Errors, fmt.Errorf("%s: %w", b.Source, err)), Broken
			continue
		}
		if b.VerifiedWith != nil {
			b.VerifiedWith.Seal(bundle, nil)
		}
		declarations = append(declarations, declaration{b.Source, bundle, members})
		bundles[bundle.Name], files[bundle] = bundle, b.Bundle.Spec.Resources
	}

	m := s.movesTo(bundles, files, live)
	withheld := m.markDonors(extent)
	var members []applyset.Member
	var writing []declaration
	for _, d := range declarations {
		if err := withheld[d.bundle.Name]; err != nil {
			out.Errors = append(out.Errors, fmt.Errorf("%s: %w", d.source, err))
		} else {
			members, writing = append(members, d.members...), append(writing, d)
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
	var withoutValues []string
	for _, d := range writing {
		if written := out.add(d, result); written && d.bundle.Spec.ValuesHash == "" {
			withoutValues = append(withoutValues, d.bundle.Name)
		}
	}
	if len(out.Errors) == 0 {
		out.Deleted = leaving
	}
	return out, s.prune(ctx, out.Deleted, withoutValues)
}

// declaration is one Bundle as it should be stored.
type declaration struct {
	// source names its directory in errors.
	source string
	bundle *fleet.Bundle
	// members are the Bundle and its Secret, if it needs one.
	members []applyset.Member
}

// add records what became of one Bundle, and reports whether it is stored as declared.
func (out *Outcome) add(d declaration, result applyset.Result) bool {
	name := d.bundle.Name
	key, secretKey := applyset.KeyOf(d.bundle), applyset.Key{Kind: "Secret", Namespace: d.bundle.Namespace, Name: name}
	switch err := result.Failed[key]; {
	case fault.IsWaiting(err):
		out.Waiting = append(out.Waiting, fmt.Errorf("%s: %w", d.source, err))
		return false
	case err != nil:
		out.Errors = append(out.Errors, fmt.Errorf("%s: %w", d.source, err))
		return false
	case slices.Contains(result.Created, key):
		out.Created = append(out.Created, name)
	case slices.Contains(result.Updated, key) || slices.Contains(result.Updated, secretKey):
		out.Updated = append(out.Updated, name)
	default:
		out.Unchanged = append(out.Unchanged, name)
	}
	if Donating(d.bundle) {
		out.Donating = append(out.Donating, name)
	}
	return true
}

// declare moves a Bundle's values and secret files into a Secret, and returns both as members.
func (s Set) declare(built bundledir.Built, live Live) (*fleet.Bundle, []applyset.Member, error) {
	name := built.Bundle.Name
	if old := live.Bundles[name]; old != nil && old.DeletionTimestamp == nil && hasNewFiles(built, old) {
		if err := built.CheckSkipped(live.Files(old)); err != nil {
			return nil, nil, err
		}
	}
	if other := s.Bundle(name); other != nil && live.Bundles[name] == nil {
		// Checked here, since the Secret would be written before the Bundle is refused.
		if set, _ := applyset.SetOf(other); set != s.id() {
			foreign := &applyset.ForeignError{Key: applyset.KeyOf(other), Live: other}
			return nil, nil, fmt.Errorf("%w: set another name in fleet.yaml", foreign)
		}
	}
	bundle := built.Bundle.DeepCopy()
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
	if desired.InRegistry(&bundle.Spec) {
		bundle.Spec.Resources = nil
	}
	if built.SecretFiles != nil {
		packed = built.SecretFiles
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
	if built.Salt != nil {
		data[fleet.KeySalt] = built.Salt
	}
	if size := values.DataSize(data); size > bundledir.MaxSecretFiles {
		return nil, nil, fault.Permanent("the Bundle's values and its compressed files with Secret data take %d bytes, "+
			"and a Secret holds 1 MiB: split the directory", size)
	}
	bundle.Spec.ValuesHash = desired.BundleValuesHash(data)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: map[string]string{fleet.LabelRepo: s.Name}},
		Type:       fleet.SecretTypeBundleValues,
		Data:       data,
	}
	member := s.member(bundle)
	member.After = []applyset.Key{applyset.KeyOf(secret)}
	return bundle, []applyset.Member{{Object: secret, Adopt: s.adopts}, member}, nil
}

// hasNewFiles is false where it is plain, without a pull, that a build has none.
func hasNewFiles(built bundledir.Built, old *fleet.Bundle) bool {
	spec := &built.Bundle.Spec
	return spec.ContentsID == "" || spec.ContentsID != old.Spec.ContentsID && spec.Resources != nil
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
	if _, member := applyset.SetOf(live); member {
		// What others have added, such as a freeze or a rollback, would go with the next build if it were declared.
		b.Labels, b.Annotations = applyset.Declared(live)
	}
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
		passed := maps.Clone(o.Annotations)
		if status.IsTrue(b.Status.Conditions, fleet.ConditionRolledBack) {
			// The sync comes with the build instead, or it would release the failed change just ahead of its fix.
			delete(passed, fleet.AnnotationSync)
		}
		for key, value := range passed {
			differs = differs || b.Annotations[key] != value
		}
		if differs && b.DeletionTimestamp == nil {
			b = redeclared(b)
			b.Spec.Paused, b.Spec.KeepResources = b.Spec.Paused || o.Paused, b.Spec.KeepResources || o.KeepResources
			maps.Copy(b.Annotations, passed)
			members = append(members, s.member(b))
		}
	}
	return s.write(ctx, members)
}

func (s Set) write(ctx context.Context, members []applyset.Member) error {
	if len(members) == 0 {
		return nil
	}
	return applyset.Err(s.Client.Write(ctx, s.id(), members))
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
	unused := sets.KeySet(live.Secrets).Difference(sets.KeySet(live.Bundles))
	return s.prune(ctx, nil, unused.UnsortedList())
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
	if err := s.pruneKind(ctx, "Bundle", bundles); err != nil {
		return err
	}
	return s.pruneKind(ctx, "Secret", slices.Concat(bundles, secrets))
}

// pruneKind prunes the named members of one kind, and holds every other.
func (s Set) pruneKind(ctx context.Context, kind string, names []string) error {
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
	return applyset.Err(s.Client.Apply(ctx, s.id(), held))
}
