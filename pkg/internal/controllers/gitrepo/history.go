package gitrepo

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/bundleset"
	"github.com/drover-io/drover/pkg/internal/controllers/historyset"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/history"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/source/bundledir"
)

// fieldsOf is the spec without the pause, which is no change: it neither makes an entry nor ends a rollback.
func fieldsOf(repo *fleet.GitRepo) []byte {
	spec := repo.Spec
	spec.Paused = false
	fields, _ := json.Marshal(spec) // It was decoded from JSON.
	return fields
}

func sourceOf(repo *fleet.GitRepo, head string) string {
	return naming.Hash(string(fieldsOf(repo)), head)
}

// staying returns the Bundles that are not on their way out.
func staying(live bundleset.Live) []*fleet.Bundle {
	return slices.DeleteFunc(live.Sorted(), func(b *fleet.Bundle) bool {
		return b.DeletionTimestamp != nil || bundleset.Retiring(b)
	})
}

// setReader reads the values Secrets from the set, which unlike the cache has our own writes.
type setReader struct {
	desired.Reader
	live bundleset.Live
}

func (r setReader) Secret(namespace, name string) (*corev1.Secret, error) {
	if secret := r.live.Secrets[name]; secret != nil {
		return secret, nil
	}
	return r.Reader.Secret(namespace, name)
}

// changeOf describes the Bundles that a build has left, for the history.
func changeOf(r desired.Reader, repo *fleet.GitRepo, built storedBuild, live bundleset.Live) historyset.Change {
	c := historyset.Change{
		Source: sourceOf(repo, built.head), Fields: fieldsOf(repo), Incomplete: built.incomplete,
		Commit: built.commit, Author: built.Author, Subject: built.Subject,
	}
	c.Version = fmt.Sprint(c.Source, c.Incomplete, live.Digest())
	c.Bundles = func() (map[string]history.Snapshot, error) {
		own, snapshots := bundledir.ForGitRepo(repo), map[string]history.Snapshot{}
		for _, b := range staying(live) {
			// The cache may not show yet that a Bundle which has left the repository is being deleted.
			isThis := func(other bundledir.Built) bool { return other.Bundle.Name == b.Name }
			if built.bundles != nil && !built.incomplete && !slices.ContainsFunc(built.bundles, isThis) {
				continue
			}
			in, err := desired.ReadBundle(setReader{r, live}, b, nil)
			if err != nil {
				return nil, err
			}
			snapshot := historyset.SnapshotOf(b, in)
			// What the GitRepo passes on is not part of an entry: it is passed on anew when one is restored.
			snapshot.Spec.Paused = b.Spec.Paused && !own.Paused
			snapshot.Labels, snapshot.Annotations = applyset.Declared(b)
			delete(snapshot.Labels, fleet.LabelCommit)
			maps.DeleteFunc(snapshot.Annotations, func(key, value string) bool {
				_, passedOn := own.Annotations[key]
				return passedOn || bundledir.Reserved(key, value)
			})
			snapshots[b.Name] = snapshot
		}
		return snapshots, nil
	}
	return c
}

// syncBundles brings the Bundles to the latest commit, and records that, or to an earlier entry while a rollback holds.
// in is nil for a spec that is refused. The error is for a set that cannot be read.
func (r *reconciler) syncBundles(ctx context.Context, repo *fleet.GitRepo, in *inputs, s *state, out *outcome) error {
	h, set := out.history, r.bundlesOf(cache.MetaObjectToName(repo))
	if !h.Requested() {
		s.restored, out.writeErr = "", r.resume(ctx, h, set, repo)
	}
	// The commit that is known may be of another branch or repository.
	answered := in != nil && s.poll.answers(repo)
	rolledBack := h.Requested() && (!answered || !h.Differs(sourceOf(repo, s.poll.head)))
	var err error
	if answered && !rolledBack {
		// A change ends a rollback only once all of it can be deployed.
		s.build.onlyWhole = h.Requested()
		if out.buildProgress, err = s.build.advance(ctx, r.tasks, set, in, s.poll.head); err != nil {
			return err
		}
	} else if in != nil {
		s.build.discard()
	}

	if out.stored == nil && h.Requested() {
		err := r.restore(ctx, h, set, repo, s)
		out.rolledBack, out.current = err == nil, rolledBack && answered
		if out.refusal = cmp.Or(out.refusal, err); !fault.IsPermanent(err) {
			out.writeErr = err
		}
	}
	live, err := set.Read(ctx)
	if err != nil {
		return err
	}
	built := out.stored
	if built != nil && (built.incomplete || built.bundles != nil || live.Digest() == s.build.written.bundles) {
		out.writeErr = errors.Join(out.writeErr, h.Record(ctx, changeOf(r.Reader(), repo, *built, live)))
		out.seen = history.OutcomeOf(staying(live)...)
	} else if out.rolledBack {
		out.seen = history.OutcomeOf(staying(live)...)
	}
	return nil
}

// restore writes the Bundles of the entry that a rollback asks for, without Git. Those that were added since stay.
func (r *reconciler) restore(
	ctx context.Context, h *historyset.History, set bundleset.Set, repo *fleet.GitRepo, s *state,
) error {
	to, from, err := h.Rollback()
	if err != nil {
		return historyset.Refusal(fleet.AnnotationRollback, err)
	}
	request, own := repo.Annotations[fleet.AnnotationRollback], bundledir.ForGitRepo(repo)
	version := func() (string, error) {
		live, err := set.Read(ctx)
		return fmt.Sprint(request, own.Paused, own.KeepResources, own.Annotations, live.Digest()), err
	}
	if now, err := version(); err != nil || now == s.restored {
		return err
	}
	built, err := h.GitBundles(to, from, request, own, desired.ReadVerification(r.Reader(), repo))
	if err != nil {
		return historyset.Refusal(fleet.AnnotationRollback, err)
	}
	outcome, err := set.Write(ctx, built, bundleset.Some)
	if err = errors.Join(err, errors.Join(outcome.Errors...)); err != nil || len(outcome.Waiting) > 0 {
		// The deletion of a Bundle that is in the way brings the next run.
		return err
	}
	s.restored, err = version()
	return err
}

// resume returns the Bundles to the latest entry once a rollback has been withdrawn, since Git may still be away.
func (r *reconciler) resume(ctx context.Context, h *historyset.History, set bundleset.Set, repo *fleet.GitRepo) error {
	live, err := set.Read(ctx)
	if err != nil || h.Latest() == nil || !slices.ContainsFunc(staying(live), isRolledBack) {
		return err
	}
	verification := desired.ReadVerification(r.Reader(), repo)
	built, err := h.GitBundles(h.Latest(), h.Latest(), "", bundledir.ForGitRepo(repo), verification)
	if err != nil {
		// The next build writes them.
		return nil
	}
	outcome, err := set.Write(ctx, built, bundleset.Whole)
	return cmp.Or(err, errors.Join(outcome.Errors...))
}

func isRolledBack(b *fleet.Bundle) bool { return b.Annotations[fleet.AnnotationOwnerRollback] != "" }
