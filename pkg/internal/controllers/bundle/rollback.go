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

// All that wave rollback must know is stored, so that it survives a restart:
//
//   - AnnotationLastReady on a deployment names the last revision that was Ready there.
//   - AnnotationReleasedAt marks the deployments that an unfinished rollout has updated.
//   - Their values Secrets hold that last revision, under KeyLastReady.
//   - AnnotationStandingError marks those whose error no change of the spec has brought.
//   - The Bundle's condition RolledBack stops its generation. It is written before anything is restored.

// fallback is a revision with what its chart is downloaded with, since the update may have changed that too.
type fallback struct {
	desired.Revision
	Download *fleet.BundleHelmOptions `json:"download,omitempty"`
	Access   map[string][]byte        `json:"access,omitempty"`
}

func underWay(s *site) bool {
	return s.bd != nil && !s.deleting() && s.bd.Annotations[fleet.AnnotationReleasedAt] != ""
}

// rolledBack returns the stored condition if it stops this generation.
func (p *pass) rolledBack() *fleet.Condition {
	c := status.Find(p.bundle.Status.Conditions, fleet.ConditionRolledBack)
	if c == nil || c.ObservedGeneration != p.bundle.Generation || !p.waves.On {
		return nil
	}
	return c
}

// judgeWaves reports whether the rollout is stopped.
func (p *pass) judgeWaves() bool {
	if !p.waves.On {
		return false
	}
	p.thorough = true
	if c := p.rolledBack(); c != nil {
		p.notes[fleet.ConditionRolledBack] = status.Note{Reason: c.Reason, Message: c.Message}
		return true
	}
	verdict := p.waves.Judge(append(p.runningUpdates(), p.impossibleUpdates()...), p.now)
	if verdict.Cause == "" {
		if verdict.Recheck > 0 {
			p.again(verdict.Recheck)
		}
		return false
	}
	note := status.Note{Reason: "UpdateFailed", Message: "the rollout is stopped and rolled back until the spec changes, because " + verdict.Cause}
	if verdict.Late {
		note.Reason = "ProgressDeadlineExceeded"
	}
	p.notes[fleet.ConditionRolledBack] = note
	return true
}

// frozen says that the deployer is not to act, because of a pause or a move of objects.
func (p *pass) frozen(s *site) bool {
	return p.paused(s) || p.bundle.Annotations[fleet.AnnotationRetiring] != ""
}

// wasFrozen is frozen as the stored deployment has it.
func wasFrozen(s *site) bool {
	return s.bd.Spec.Paused || s.bd.Annotations[fleet.AnnotationRetiring] != ""
}

// runningUpdates are those that have been released, and whose clock runs.
func (p *pass) runningUpdates() (updates []rollout.Update) {
	erring := map[string]time.Time{}
	for _, s := range p.targeted {
		// One that is about to get a newer revision is judged by that.
		if !underWay(s) || !s.current() || isReady(s.bd) || p.frozen(s) || wasFrozen(s) || s.restored() {
			continue
		}
		if hasFailedWorkload(s.bd) {
			erring[s.namespace] = cmp.Or(p.memory.erringSince[s.namespace], p.now)
		}
		updates = append(updates, updateOf(s, erring[s.namespace]))
	}
	p.memory.erringSince = erring
	return updates
}

// hasFailedWorkload leaves out the kinds that report errors while they start up, which so get the whole deadline.
func hasFailedWorkload(bd *fleet.BundleDeployment) bool {
	return slices.ContainsFunc(status.Of(bd, nil).NonReady, func(n fleet.NonReadyStatus) bool {
		return n.Summary.Error && (n.Kind == "Deployment" || n.Kind == "Job")
	})
}

// impossibleUpdates are those that fail before they can be released, as when a cluster's values
// do not render. They count only while other clusters change, which would leave the fleet split.
func (p *pass) impossibleUpdates() (updates []rollout.Update) {
	changes := func(s *site) bool {
		return underWay(s) || (s.bd != nil && !s.deleting() && s.want.err == nil && !s.current() && !p.paused(s))
	}
	if !p.newGeneration() || !slices.ContainsFunc(p.targeted, changes) {
		return nil
	}
	for _, s := range p.targeted {
		if s.want.err != nil && s.bd != nil && !hasStandingError(s) && !s.deleting() && !s.restored() && !p.paused(s) && p.lastReady(s) != nil {
			updates = append(updates, rollout.Update{Cluster: s.id(), Since: p.now, Failed: true, Message: s.want.err.Error()})
		}
	}
	return updates
}

// newGeneration says that no pass has yet planned this spec and reported it. An error that
// appears later comes from the cluster or from a Policy, and is that cluster's alone.
func (p *pass) newGeneration() bool {
	stopped := status.Find(p.bundle.Status.Conditions, fleet.ConditionProcessed)
	return p.bundle.Status.ObservedGeneration != p.bundle.Generation || (stopped != nil && stopped.Status == corev1.ConditionFalse)
}

func hasStandingError(s *site) bool { return s.bd.Annotations[rollout.AnnotationStandingError] != "" }

func updateOf(s *site, erringSince time.Time) rollout.Update {
	d := status.Of(s.bd, s.cluster)
	u := rollout.Update{
		Cluster:       s.id(),
		Since:         parseTime(s.bd.Annotations[fleet.AnnotationReleasedAt]),
		Message:       cmp.Or(d.Message, status.ObjectsMessage(d.Modified, d.NonReady), string(d.State)),
		RetryingSince: erringSince,
	}
	applied := s.bd.Status.AppliedDeploymentID == s.bd.Spec.DeploymentID
	if c := status.Failing(s.bd, fleet.ConditionInstalled); c != nil {
		// One that Fleet left has no generation, and may be about an earlier revision.
		u.Failed = applied || c.ObservedGeneration != 0
	}
	if applied {
		// It may have been Ready in between, while later partitions were updated.
		if c := status.Failing(s.bd, fleet.ConditionReady); c != nil && parseTime(c.LastTransitionTime).After(u.Since) {
			u.Since = parseTime(c.LastTransitionTime)
		}
	}
	if c := status.Failing(s.bd, fleet.ConditionDeployed); c != nil && c.Reason == fleet.ReasonError {
		u.RetryingSince = parseTime(c.LastTransitionTime)
	}
	return u
}

func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

// wavesFinished says that every update has proved itself, and no further one can be released.
func (p *pass) wavesFinished() bool {
	// Each of these holds every cluster, and the fallbacks are still needed afterwards.
	if p.bundle.Spec.Paused || p.accessErr != nil || p.notes[fleet.ConditionRolledBack].Message != "" {
		return false
	}
	return !slices.ContainsFunc(p.targeted, func(s *site) bool {
		return (underWay(s) && !isReady(s.bd)) || (!s.current() && !s.held && !p.paused(s))
	})
}

// waveRecord is what wave rollback keeps on one deployment.
type waveRecord struct {
	lastReady, releasedAt, standingError string
	fallback                             []byte
}

func (p *pass) waveRecord(s *site, finished bool) waveRecord {
	if !p.waves.On || s.bd == nil {
		return waveRecord{}
	}
	now := p.now.UTC().Format(time.RFC3339Nano)
	r := waveRecord{lastReady: s.bd.Annotations[fleet.AnnotationLastReady]}
	// An error that has stopped a rollout, or comes with a paused change, counts against the next spec too.
	undecided := p.bundle.Spec.Paused || p.notes[fleet.ConditionRolledBack].Message != ""
	if s.want.err != nil && (hasStandingError(s) || !undecided) {
		r.standingError = "true"
	}
	switch {
	case s.fate == release:
		if to := p.lastReady(s); to != nil {
			if r.lastReady = to.ID; to.ID != s.want.revision.ID {
				r.releasedAt = now
				r.fallback, _ = json.Marshal(to) // it was decoded from JSON, or is made of what was
			}
		}
	case s.fate == restore:
		// The fallback stays, in case the Secret is written and the deployment is not.
		r.fallback = storedFallback(s)
	case underWay(s) && !finished:
		r.releasedAt, r.fallback = s.bd.Annotations[fleet.AnnotationReleasedAt], storedFallback(s)
		if s.restored() || (wasFrozen(s) && !p.frozen(s)) {
			r.releasedAt = now
		}
	case isReady(s.bd):
		r.lastReady = s.bd.Spec.DeploymentID
	}
	return r
}

func storedFallback(s *site) []byte {
	if secret := s.secret(naming.ValuesSecret(s.bd.Name)); secret != nil {
		return secret.Data[fleet.KeyLastReady]
	}
	return nil
}

func decodeFallback(s *site) *fallback {
	var stored fallback
	if json.Unmarshal(storedFallback(s), &stored) != nil || stored.ID == "" {
		return nil
	}
	return &stored
}

// lastReady returns the revision to go back to if the one that is being released fails, or nil if none was ever Ready.
func (p *pass) lastReady(s *site) *fallback {
	bd, stored := s.bd, decodeFallback(s)
	switch {
	case underWay(s) && !isReady(bd):
		return stored
	case !status.Available(bd) && (bd.Spec.DeploymentID == "" || bd.Annotations[fleet.AnnotationLastReady] != bd.Spec.DeploymentID):
		return nil
	case s.fromFleet():
		return p.fleetRevision(s)
	}
	running := &fallback{Revision: desired.Revision{ID: bd.Spec.DeploymentID, Options: bd.Spec.Options, ValuesHash: bd.Spec.ValuesHash}, Download: bd.Spec.HelmChartOptions}
	if secret := s.secret(naming.AccessSecret(bd.Name)); secret != nil {
		running.Access = secret.Data
	}
	if secret := s.secret(naming.ValuesSecret(bd.Name)); secret != nil && running.ValuesHash != "" {
		running.Values, running.Salt = secret.Data[fleet.KeyValues], secret.Data[fleet.KeySalt]
	}
	if running.ValuesHash != "" && naming.KeyedDigest(running.Salt, running.Values) != running.ValuesHash {
		// An earlier try wrote the Secret, with the fallback in it, and did not get to the deployment.
		return stored
	}
	return running
}
