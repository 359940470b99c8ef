package historyset

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/target"
	"github.com/drover-io/drover/pkg/internal/desired/values"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

const (
	// annotationContent names, on a snapshot's Secret, the Content that it keeps from being collected.
	annotationContent = "drover.io/content"
	// repairAfter keeps a cache that lags behind our own writes from passing for a loss.
	repairAfter = 30 * time.Second
	maxText     = 200
)

// Change is the state of an object that may be a new entry.
type Change struct {
	// Version changes whenever the rest may have. While it stays, Bundles is not called.
	Version string
	// Source is as in history.Entry, before it is keyed. If it is empty, the Bundles stand for it.
	Source string
	// Fields are those of the owner's spec that no Bundle has, as JSON.
	Fields                  json.RawMessage
	Commit, Author, Subject string
	Incomplete              bool
	// Bundles returns the Bundles with their values and secret files inline, by name.
	Bundles func() (map[string]history.Snapshot, error)
}

// SnapshotOf returns a stored Bundle as Change.Bundles wants it.
func SnapshotOf(b *fleet.Bundle, in *desired.BundleInputs) history.Snapshot {
	snapshot := history.Snapshot{Spec: *in.Spec, Salt: in.Salt, SecretFiles: in.SecretFiles}
	snapshot.Spec.Paused, snapshot.Spec.Resources = false, b.Spec.Resources
	snapshot.Spec.Verified = in.Receipt()
	// A placeholder that is left makes the entry one that cannot be returned to.
	if whole, err := bundledir.WithSecretFiles(b.Spec.Resources, in.SecretFiles); err == nil {
		snapshot.Spec.Resources = whole
	}
	return snapshot
}

// version is one snapshot, ready to be stored.
type version struct {
	history.Snapshot
	// files are all of them, and resources have placeholders for those with Secret data.
	files, resources []fleet.BundleResource
	unavailable      string
}

// Record adds an entry unless the latest one is the same, and so ends a rollback. A failure
// also reaches the status. It is a reason to try again, and never one to hold a change back.
func (h *History) Record(ctx context.Context, c Change) error {
	s, latest := h.state, h.Latest()
	known := latest != nil && s.recorded == c.Version
	if h.unreadable != nil || latest == nil && h.Requested() ||
		known && (time.Since(s.checked) < repairAfter || latest.Unavailable != "" || h.intact(latest)) {
		return nil
	}
	if h.failure = h.record(ctx, c); h.failure == nil {
		s.recorded, s.checked = c.Version, time.Now()
	}
	return h.failure
}

func (h *History) record(ctx context.Context, c Change) error {
	if h.Requested() && c.Source != "" && h.Differs(c.Source) {
		// The change is deployed, so the rollback must not come back even if the rest fails.
		h.Latest().Outcome = fleet.OutcomeRolledBack
		if err := h.endRollback(); err != nil {
			return err
		}
	}
	bundles, err := c.Bundles()
	if err != nil {
		return err
	}
	entry := history.Entry{Snapshots: map[string]string{}, Incomplete: c.Incomplete, HistoryEntry: fleet.HistoryEntry{
		Time: metav1.Now().Rfc3339Copy(), Outcome: fleet.OutcomeProgressing,
		Commit: c.Commit, Author: status.Clip(c.Author, maxText), Subject: status.Clip(c.Subject, maxText),
	}}
	versions := map[string]version{}
	for name, snapshot := range bundles {
		versions[name], entry.Snapshots[name] = versionOf(h.index, name, snapshot)
		if chart := target.ChartOf(&snapshot.Spec.BundleDeploymentOptions); snapshot.Spec.HelmOpOptions != nil {
			entry.Chart, entry.Version = status.Clip(chartName(chart), maxText), status.Clip(chart.Version, maxText)
		}
	}
	if entry.Source = h.index.Sum(c.Source); c.Source == "" {
		entry.Source = h.index.Sum(slices.Sorted(maps.Values(entry.Snapshots))...)
	}

	latest, index := h.Latest(), h.state.index
	same := latest != nil && latest.Source == entry.Source && maps.Equal(latest.Snapshots, entry.Snapshots) &&
		(entry.Incomplete || !latest.Incomplete)
	if !same {
		if h.Requested() {
			latest.Outcome = fleet.OutcomeRolledBack
		}
		if err := errors.Join(h.endRollback(), h.describe(&entry, versions, c.Fields)); err != nil {
			return err
		}
	}
	members, unavailable, err := h.declare(entry, versions)
	if err != nil {
		return err
	}
	if !same {
		entry.Unavailable = unavailable
		index = h.index.With(entry, c.Fields)
	}
	return h.store(ctx, index, members)
}

// versionOf takes the files out of a snapshot, and returns its digest.
func versionOf(index *history.Index, name string, snapshot history.Snapshot) (version, string) {
	v := version{Snapshot: snapshot, files: snapshot.Spec.Resources}
	v.Spec.Resources = nil
	if v.Spec.HelmOpOptions == nil && v.Spec.ContentsID == "" {
		var err error
		if v.resources, v.SecretFiles, err = bundledir.SplitBundle(v.files); err != nil {
			// Nobody can tell which of them have Secret data. The Bundle's status has the cause.
			_, digest := bundledir.Digest(v.files)
			v.unavailable = "the files of Bundle " + name + " cannot be read"
			return v, index.Digest(name, v.Snapshot, []byte(digest))
		}
		v.Content, _ = bundledir.Digest(v.resources)
	}
	plain, _ := bundledir.PlainSecretFiles(v.SecretFiles) // They have been unpacked before.
	return v, index.Digest(name, v.Snapshot, plain)
}

// declare writes the Contents of an entry, and returns its Secrets. It also says why some cannot be stored.
func (h *History) declare(entry history.Entry, versions map[string]version) (
	members []applyset.Member, unavailable string, _ error,
) {
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		v := versions[name]
		unavailable = cmp.Or(v.unavailable, unavailable)
		if v.Content != "" && h.m.Contents.Cached("", v.Content) == nil {
			content, err := bundledir.Pack(v.resources)
			if err == nil {
				_, err = h.m.Contents.Create(content)
			}
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return nil, "", fmt.Errorf("storing the files of Bundle %s: %w", name, err)
			}
		}
		secret := newSecret(h.Namespace, naming.HistorySnapshot(entry.Snapshots[name]))
		if h.secrets[secret.Name] != nil {
			continue
		}
		if v.Content != "" {
			secret.Annotations = map[string]string{annotationContent: v.Content}
		}
		secret.Data = v.Data()
		if values.DataSize(secret.Data) > corev1.MaxSecretSize {
			unavailable = "the options, values and secret files of Bundle " + name + " exceed 1 MiB once compressed"
			continue
		}
		members = append(members, applyset.Member{Object: secret})
	}
	return members, unavailable, nil
}

// store writes new snapshots, then the index, and then prunes the snapshots that it no longer names.
func (h *History) store(ctx context.Context, index *history.Index, members []applyset.Member) error {
	secret := newSecret(h.Namespace, naming.HistoryIndex(h.set.Owner.Kind, h.set.Name))
	indexMember := applyset.Member{Object: secret, Hold: index == h.state.index}
	if !indexMember.Hold {
		secret.Data = index.Data()
		for _, member := range members {
			indexMember.After = append(indexMember.After, applyset.KeyOf(member.Object))
		}
	}
	result, err := h.m.Sets.Write(ctx, h.set, append(members, indexMember))
	for key, live := range result.Live {
		h.secrets[key.Name] = live.(*corev1.Secret)
	}
	if err = errors.Join(err, result.Err()); err != nil {
		// It is not wrapped, since a permanent one would stop the retry.
		return errors.New(err.Error())
	}
	if !indexMember.Hold {
		h.index, h.state.index, h.state.version = index.WithOutcomes(nil), index, h.secrets[secret.Name].ResourceVersion
	}

	needed := sets.New(secret.Name)
	for _, e := range index.Entries {
		for _, digest := range e.Snapshots {
			needed.Insert(naming.HistorySnapshot(digest))
		}
	}
	var held []applyset.Member
	for name := range needed {
		held = append(held, applyset.Member{Object: newSecret(h.Namespace, name), Hold: true})
	}
	return applyset.Err(h.m.Sets.Apply(ctx, h.set, held))
}

func newSecret(namespace, name string) *corev1.Secret {
	// Rancher's backups take the Secrets that have this label.
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{fleet.LabelManaged: "true"}}
	return &corev1.Secret{ObjectMeta: meta, Type: fleet.SecretTypeHistory}
}

// endRollback removes the request, unless another has taken its place.
func (h *History) endRollback() (err error) {
	if !h.Requested() {
		return nil
	}
	const path = "/metadata/annotations/drover.io~1rollback"
	value, _ := json.Marshal(h.request) // A string always encodes.
	patch := fmt.Appendf(nil, `[{"op":"test","path":%q,"value":%s},{"op":"remove","path":%[1]q}]`, path, value)
	switch name := h.owner.GetName(); h.owner.(type) {
	case *fleet.HelmOp:
		_, err = h.m.HelmOps.Patch(h.Namespace, name, types.JSONPatchType, patch)
	case *fleet.GitRepo:
		_, err = h.m.GitRepos.Patch(h.Namespace, name, types.JSONPatchType, patch)
	default:
		_, err = h.m.Bundles.Patch(h.Namespace, name, types.JSONPatchType, patch)
	}
	if h.request = ""; err == nil {
		h.m.Recorder.Event(h.owner, corev1.EventTypeNormal, "RollbackEnded",
			"the rollback has ended, since the spec or the commit has changed")
	} else if !apierrors.IsInvalid(err) {
		return controller.IgnoreStale(err)
	}
	return nil
}
