// Package historyset keeps the history of a HelmOp, GitRepo or Bundle as an apply set of Secrets, and reads it back
// for a rollback. The files of its entries are in Contents.
package historyset

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
	"github.com/drover-io/drover/pkg/internal/source/gitsource"
)

// Store reads what a history has stored: from the server's caches, or from the command line's view.
// Both functions return nil for an object that does not exist.
type Store struct {
	Namespace string
	Secret    func(namespace, name string) (*corev1.Secret, error)
	Content   func(name string) (*fleet.Content, error)
}

// Index returns the index of an object's history, which is empty if it has none.
func (s Store) Index(kind, name string) (*history.Index, error) {
	secret, err := s.Secret(s.Namespace, naming.HistoryIndex(kind, name))
	if secret == nil {
		return &history.Index{}, err
	}
	return history.ReadIndex(secret)
}

// Snapshot returns a Bundle as it was in an entry, or nil if the entry has no such Bundle.
func (s Store) Snapshot(e *history.Entry, bundle string) (*history.Snapshot, error) {
	digest, found := e.Snapshots[bundle]
	if !found {
		return nil, nil
	}
	name := naming.HistorySnapshot(digest)
	secret, err := s.Secret(s.Namespace, name)
	if secret == nil {
		return nil, cmp.Or(err, fault.Waiting("Secret %s/%s of entry %d is missing", s.Namespace, name, e.Number))
	}
	return history.ReadSnapshot(secret)
}

// resources returns a snapshot's files, with placeholders for those with Secret data.
func (s Store) resources(snapshot *history.Snapshot) ([]fleet.BundleResource, error) {
	if snapshot.Content == "" {
		return nil, nil
	}
	content, err := s.Content(snapshot.Content)
	if content == nil {
		return nil, cmp.Or(err, fmt.Errorf("the Content %s with the entry's files is missing", snapshot.Content))
	}
	return bundledir.Unpack(content)
}

// Deployed returns the Bundle and the inputs that deployments are built from while b has a request for a rollback.
// in are b's own inputs. The Bundle that is returned must never be stored.
func (s Store) Deployed(b *fleet.Bundle, in *desired.BundleInputs) (*fleet.Bundle, *desired.BundleInputs, error) {
	kind, name := "Bundle", b.Name
	byOwner := b.Annotations[fleet.AnnotationOwnerRollback] != ""
	if repo := b.Labels[fleet.LabelRepo]; byOwner && repo != "" {
		kind, name = "GitRepo", repo
	} else if byOwner {
		kind = "HelmOp"
	}
	index, err := s.Index(kind, name)
	if err != nil {
		return nil, nil, err
	}
	to, from, err := index.Resolve(b.RollbackRequest())
	if err != nil {
		return nil, nil, err
	}
	deployed, inputs := *b, *in
	present, resources, salt := in.Spec, b.Spec.Resources, []byte(nil)
	var removed bool
	if byOwner {
		// The owner has written the earlier spec, so it is the present one that comes from the history.
		latest, err := s.Snapshot(from, b.Name)
		if err != nil {
			return nil, nil, err
		} else if removed = latest == nil; !removed {
			present, salt = &latest.Spec, latest.Salt
			if kind == "GitRepo" {
				// A target that is new there brings its own options.
				inputs.Unverified = cmp.Or(in.Unverified, in.CheckRestored(present))
			}
		}
	} else {
		earlier, err := s.Snapshot(to, b.Name)
		if earlier == nil {
			return nil, nil, cmp.Or(err, fault.Permanent("entry %d is of another Bundle", to.Number))
		}
		inputs.Spec, inputs.SecretFiles = &earlier.Spec, earlier.SecretFiles
		inputs.Unverified = cmp.Or(in.Unverified, in.CheckRestored(&earlier.Spec))
		if earlier.Salt != nil {
			inputs.Salt = earlier.Salt
		}
		deployed.Labels = WithCommit(b.Labels, to.Commit)
		if resources, err = s.resources(earlier); err != nil {
			return nil, nil, err
		}
	}
	if inputs.Salt == nil {
		inputs.Salt = salt
	}
	inputs.Spec = history.Restored(inputs.Spec, present)
	inputs.Spec.Paused = b.Spec.Paused
	deployed.Spec = *inputs.Spec
	deployed.Spec.Resources = resources
	if inputs.Resolver = target.NewRollbackResolver(inputs.Spec, present); removed {
		// The latest entry lacks the Bundle, and so targets nothing with it.
		inputs.Resolver = target.NewRollbackResolver(inputs.Spec, &fleet.BundleSpec{})
	}
	// What guards against removals, such as the check for a missing ClusterGroup, goes by the present targets.
	deployed.Spec.Targets, deployed.Spec.TargetRestrictions = present.Targets, present.TargetRestrictions
	return &deployed, &inputs, nil
}

// GitBundles returns the Bundles of a GitRepo as they were in the entry to, and those that were added since as they
// are in the latest. request is empty if to is the latest. o and verification are the GitRepo's present ones.
func (s Store) GitBundles(
	to, latest *history.Entry, request string, o bundledir.Options, verification desired.Verification,
) ([]bundledir.Built, error) {
	if verification.Err != nil {
		return nil, verification.Err
	}
	var built []bundledir.Built
	for _, name := range history.KeysOfBoth(to.Snapshots, latest.Snapshots) {
		entry, mark := to, request
		if to.Snapshots[name] == "" {
			entry, mark = latest, ""
		}
		snapshot, err := s.Snapshot(entry, name)
		if err != nil {
			return nil, err
		}
		present, err := s.Snapshot(latest, name)
		if err != nil {
			return nil, err
		}
		present = cmp.Or(present, snapshot)
		b := &fleet.Bundle{Spec: *snapshot.Spec.DeepCopy()}
		resources, err := s.resources(snapshot)
		if err == nil {
			b.Spec.Resources, err = bundledir.WithSecretFiles(resources, snapshot.SecretFiles)
		}
		if err != nil {
			return nil, fmt.Errorf("the Bundle %s: %w", name, err)
		}
		b.Spec.Paused, b.Spec.ValuesHash = present.Spec.Paused || o.Paused, ""
		b.Spec.KeepResources = b.Spec.KeepResources || present.Spec.KeepResources || o.KeepResources
		b.Namespace, b.Name, b.Labels = s.Namespace, name, WithCommit(present.Labels, entry.Commit)
		if b.Annotations = map[string]string{}; mark != "" {
			b.Annotations[fleet.AnnotationOwnerRollback] = mark
		}
		bundledir.Describe(b, gitsource.Description{Author: entry.Author, Subject: entry.Subject})
		maps.Copy(b.Annotations, present.Annotations)
		maps.Copy(b.Annotations, o.Annotations)
		restored := bundledir.Built{
			Bundle: b, Source: fmt.Sprintf("Bundle %s of entry %d", name, entry.Number),
			Salt: snapshot.Salt, SecretFiles: snapshot.SecretFiles,
		}
		if b.Spec.Verified = nil; verification.Keys.Honors(snapshot.Spec.Verified) {
			restored.VerifiedWith = verification.Keys
		}
		built = append(built, restored)
	}
	return built, nil
}

// HelmOpBundle gives b, the Bundle that a HelmOp declares, the spec of an earlier entry.
func (s Store) HelmOpBundle(b *fleet.Bundle, to, from *history.Entry) (*fleet.Bundle, error) {
	earlier, err := s.Snapshot(to, b.Name)
	if err != nil {
		return nil, err
	}
	latest, err := s.Snapshot(from, b.Name)
	if earlier == nil || latest == nil {
		return nil, cmp.Or(err, fault.Permanent("the history is of another Bundle"))
	}
	earlier.Spec.Paused, earlier.Spec.KeepResources = b.Spec.Paused, earlier.Spec.KeepResources || b.Spec.KeepResources
	b = b.DeepCopy()
	b.Spec, b.Labels = earlier.Spec, latest.Labels
	b.Annotations[fleet.AnnotationOwnerRollback] = history.Request{To: to.Number, From: from.Number}.String()
	return b, nil
}

// WithCommit returns a copy of labels that names another commit, or none.
func WithCommit(labels map[string]string, commit string) map[string]string {
	out := map[string]string{}
	maps.Copy(out, labels)
	if delete(out, fleet.LabelCommit); commit != "" {
		out[fleet.LabelCommit] = commit
	}
	return out
}
