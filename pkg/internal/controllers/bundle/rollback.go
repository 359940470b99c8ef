package bundle

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// rollback is wave rollback for one reconcile. All that it must know is stored, so that it survives a restart:
//
//   - AnnotationLastReady on a deployment names the last revision that was Ready there.
//   - AnnotationReleasedAt marks the deployments that an unfinished rollout has updated.
//   - Their values Secrets hold that last revision, under KeyLastReady.
//   - AnnotationStandingError marks those whose error was not caused by a change of the spec.
//   - The Bundle's condition RolledBack stops its generation until a sync. It is written before anything is restored.
type rollback struct {
	rollout.Waves
	bundle *fleet.Bundle
	now    time.Time
	// secret reads the cache, for the Secrets that Fleet wrote.
	secret func(namespace, name string) *corev1.Secret
	// stopped is the result of judge, and finished says that the fallbacks may go.
	stopped, finished bool
}

// storedStop returns the Bundle's condition RolledBack if it stops this generation.
func (r rollback) storedStop() *fleet.Condition {
	c := status.Current(r.bundle.Status.Conditions, fleet.ConditionRolledBack, r.bundle.Generation)
	if c == nil || !r.On || isRetried(r.bundle) {
		return nil
	}
	return c
}

// isRetried says that "drover sync" has asked for a stopped rollout to start again, and no status has answered yet.
func isRetried(b *fleet.Bundle) bool {
	asked := b.Annotations[fleet.AnnotationSync]
	return asked != "" && asked != b.Status.ObservedSync && status.IsTrue(b.Status.Conditions, fleet.ConditionRolledBack)
}

// judge reports whether the rollout is stopped.
func (r rollback) judge(targeted []*placement, st *state, out *report) bool {
	if !r.On {
		return false
	}
	if c := r.storedStop(); c != nil {
		out.notes[fleet.ConditionRolledBack] = status.Note{Reason: c.Reason, Message: c.Message}
		return true
	}
	var updates []rollout.Update
	updates, st.failingSince = r.runningUpdates(targeted, st.failingSince)
	verdict := r.Judge(append(updates, r.impossibleUpdates(targeted)...), r.now)
	if verdict.Cause == "" {
		if verdict.Recheck > 0 {
			out.recheckIn(verdict.Recheck)
		}
		return false
	}
	note := status.Note{
		Reason:  "UpdateFailed",
		Message: "the rollout is stopped and rolled back until the spec changes or is synced, because " + verdict.Cause,
	}
	if verdict.Late {
		note.Reason = "ProgressDeadlineExceeded"
	}
	out.notes[fleet.ConditionRolledBack] = note
	return true
}

// wasSuspended is placement.suspended as the stored deployment has it.
func wasSuspended(bd *fleet.BundleDeployment) bool {
	return bd.IsSuspended() || bd.Annotations[fleet.AnnotationRetiring] != ""
}

// runningUpdates returns the updates that have been released and whose deadline is running.
// It also returns since when each has had a failed workload, given the same from the last call.
func (r rollback) runningUpdates(targeted []*placement, before map[string]time.Time) (
	updates []rollout.Update, failingSince map[string]time.Time,
) {
	failingSince = map[string]time.Time{}
	for _, p := range targeted {
		// One that is about to get a newer revision is judged by that.
		if !p.updating() || !p.current() || p.ready() || p.suspended(r.bundle) || wasSuspended(p.bd) || p.fromBackup() {
			continue
		}
		if hasFailedWorkload(p.bd) {
			failingSince[p.namespace] = cmp.Or(before[p.namespace], r.now)
		}
		updates = append(updates, updateOf(p, failingSince[p.namespace]))
	}
	return updates, failingSince
}

// hasFailedWorkload ignores the kinds that report errors while they start up, so that those get the whole deadline.
// A user's own rule is believed for any kind.
func hasFailedWorkload(bd *fleet.BundleDeployment) bool {
	return slices.ContainsFunc(status.Of(bd, nil).NonReady, func(n fleet.NonReadyStatus) bool {
		return n.Summary.Error && (n.Summary.ByRule || n.Kind == "Deployment" || n.Kind == "Job")
	})
}

// impossibleUpdates are those that fail before they can be released, as when a cluster's values
// do not render. They count only while other clusters change, which would leave the fleet split.
func (r rollback) impossibleUpdates(targeted []*placement) (updates []rollout.Update) {
	changes := func(p *placement) bool {
		return p.updating() || p.bd != nil && !p.deleting() && p.want.Err == nil && !p.current() && !p.paused(r.bundle)
	}
	if !isNewGeneration(r.bundle) || !slices.ContainsFunc(targeted, changes) {
		return nil
	}
	for _, p := range targeted {
		if p.want.Err == nil || p.bd == nil || hasStandingError(p.bd) || p.deleting() || p.fromBackup() {
			continue
		}
		if !p.paused(r.bundle) && r.lastReady(p) != nil {
			failed := rollout.Update{Cluster: p.id(), Since: r.now, Failed: true, Message: p.want.Err.Error()}
			updates = append(updates, failed)
		}
	}
	return updates
}

// isNewGeneration says that no reconcile has yet planned this spec and reported it. An error that
// appears later comes from the cluster or from a Policy, and is that cluster's alone. A retry counts as new.
func isNewGeneration(b *fleet.Bundle) bool {
	processed := status.Find(b.Status.Conditions, fleet.ConditionProcessed)
	return b.Status.ObservedGeneration != b.Generation || isRetried(b) ||
		processed != nil && processed.Status == corev1.ConditionFalse
}

func hasStandingError(bd *fleet.BundleDeployment) bool {
	return bd.Annotations[rollout.AnnotationStandingError] != ""
}

func updateOf(p *placement, failingSince time.Time) rollout.Update {
	d := status.Of(p.bd, p.cluster)
	u := rollout.Update{
		Cluster:       p.id(),
		Since:         parseTime(p.bd.Annotations[fleet.AnnotationReleasedAt]),
		Message:       cmp.Or(d.Cause(), string(d.State)),
		RetryingSince: failingSince,
	}
	applied := p.bd.Status.AppliedDeploymentID == p.bd.Spec.DeploymentID
	if c := status.Failing(p.bd, fleet.ConditionInstalled); c != nil {
		// A condition that Fleet left has no generation, and may be about an earlier revision.
		u.Failed = applied || c.ObservedGeneration != 0
	}
	// It may have been Ready in between, while later partitions were updated.
	notReady := status.Failing(p.bd, fleet.ConditionReady)
	if applied && notReady != nil && parseTime(notReady.LastTransitionTime).After(u.Since) {
		u.Since = parseTime(notReady.LastTransitionTime)
	}
	if c := status.Failing(p.bd, fleet.ConditionDeployed); c != nil && c.Reason == fleet.ReasonError {
		u.RetryingSince = parseTime(c.LastTransitionTime)
	}
	return u
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// allUpdated says that every update has become Ready, and no further one can be released.
func (r rollback) allUpdated(targeted []*summary) bool {
	// A pause or a stop holds every cluster, and the fallbacks are still needed afterwards.
	return r.On && !r.bundle.Spec.Paused && !r.stopped &&
		!slices.ContainsFunc(targeted, func(s *summary) bool { return s.unfinished })
}

// rollbackRecord is what wave rollback keeps on one deployment: three annotations, and a key of its values Secret.
type rollbackRecord struct {
	lastReady, releasedAt, standingError string
	fallback                             []byte
}

func (r rollback) record(p *placement) rollbackRecord {
	if !r.On || p.bd == nil {
		return rollbackRecord{}
	}
	now := r.now.UTC().Format(time.RFC3339Nano)
	record := rollbackRecord{lastReady: p.bd.Annotations[fleet.AnnotationLastReady]}
	// An error that has stopped a rollout, or comes with a paused change, counts against the next spec too.
	undecided := r.bundle.Spec.Paused || r.stopped
	if p.want.Err != nil && (hasStandingError(p.bd) || !undecided) {
		record.standingError = "true"
	}
	switch {
	case p.action == release:
		if to := r.lastReady(p); to != nil {
			if record.lastReady = to.ID; to.ID != p.want.Revision.ID {
				record.releasedAt = now
				record.fallback, _ = json.Marshal(to) // All of it was decoded from JSON.
			}
		}
	case p.action == restore:
		// The fallback stays, in case the Secret is written and the deployment is not.
		record.fallback = storedFallback(p)
	case p.updating() && !r.finished:
		record.releasedAt, record.fallback = p.bd.Annotations[fleet.AnnotationReleasedAt], storedFallback(p)
		if p.fromBackup() || wasSuspended(p.bd) && !p.suspended(r.bundle) {
			record.releasedAt = now
		}
	case p.ready():
		record.lastReady = p.bd.Spec.DeploymentID
	}
	return record
}

func storedFallback(p *placement) []byte {
	return p.secretData(naming.ValuesSecret(p.bd.Name))[fleet.KeyLastReady]
}

func decodeFallback(p *placement) *desired.Fallback {
	var stored desired.Fallback
	if json.Unmarshal(storedFallback(p), &stored) != nil || stored.ID == "" {
		return nil
	}
	return &stored
}

// lastReady returns the revision to go back to if the one that is being released fails, or nil if none was ever Ready.
func (r rollback) lastReady(p *placement) *desired.Fallback {
	spec := &p.bd.Spec
	wasReady := spec.DeploymentID != "" && p.bd.Annotations[fleet.AnnotationLastReady] == spec.DeploymentID
	switch {
	case p.updating() && !p.ready():
		return decodeFallback(p)
	case !status.Available(p.bd) && !wasReady:
		return nil
	case p.want != nil && desired.IsVerified(p.want.Revision.ID) && !desired.IsVerified(spec.DeploymentID):
		// Going back would deploy what nobody has checked.
		return nil
	case p.fromFleet():
		return fleetRevision(p.bd, r.secret)
	}
	login := p.secretData(naming.AccessSecret(p.bd.Name))
	running := &desired.Fallback{
		Revision:    desired.Revision{ID: spec.DeploymentID, Options: spec.Options, ValuesHash: spec.ValuesHash},
		ChartAccess: desired.ChartAccess{Download: spec.HelmChartOptions, Login: login},
	}
	if running.ValuesHash == "" {
		return running
	}
	data := p.secretData(naming.ValuesSecret(p.bd.Name))
	running.Values, running.Salt = data[fleet.KeyValues], data[fleet.KeySalt]
	if naming.KeyedDigest(running.Salt, running.Values) != running.ValuesHash {
		// An earlier try wrote the Secret, with the fallback in it, and did not get to the deployment.
		return decodeFallback(p)
	}
	return running
}
