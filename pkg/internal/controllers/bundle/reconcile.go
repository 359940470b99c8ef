package bundle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// reconcile takes a Bundle's rollout one step further.
func (r *reconciler) reconcile(ctx context.Context, b *fleet.Bundle, st *state) (next *fleet.BundleStatus, err error) {
	if isFleetAgent(b) {
		return fleetAgentStatus(b), nil
	}
	m, key, changed := r.Management, cache.MetaObjectToName(b), st.takeChanges(b)
	out := &report{now: time.Now(), notes: status.Notes{}}
	defer func() {
		if err != nil {
			st.compared.Store(false)
		}
		if !out.recheckAt.IsZero() {
			r.queue.AddAfter(key, time.Until(out.recheckAt))
		}
	}()

	placements, err := readPlacements(ctx, m, key)
	if err != nil {
		return nil, err
	}
	if b, err = r.endOrphaning(b, placements); err != nil {
		return nil, err
	}
	// After an error of the whole Bundle, nothing may be written or removed.
	freeze := m.Holds.FreezeOf(b.Namespace, b.Name, b.Labels)
	stop := func(err error) (*fleet.BundleStatus, error) {
		readHolds(m, freeze, placements, out.now)
		// A failure to mark them is returned alone, since a permanent error beside it would stop the retry.
		markErr := markHolds(m, placements)
		return stoppedStatus(b, st, freeze, placements, err, out), cmp.Or(markErr, retryable(err))
	}
	stored := b
	deployed, readErr := r.readDeployed(ctx, stored, &st.history)
	defer func() { next, err = deployed.withHistory(stored, next), errors.Join(err, deployed.recordErr) }()
	if b = deployed.bundle; deployed.history != nil {
		maps.Copy(out.notes, deployed.history.Notes(deployed.ownRollback()))
	}
	waves, err := validate(b, ownerOf(m, b))
	if err = cmp.Or(err, readErr); err != nil {
		return stop(err)
	}
	// Wave rollback would undo a rollback that is slow to become Ready.
	waves.On = waves.On && b.RollbackRequest() == ""

	// Build what each cluster should have, and find the clusters that cannot be given it.
	retargeted, err := r.target(ctx, b, deployed.inputs, st, placements, out)
	if err != nil {
		return stop(err)
	}
	t := st.targeting
	if placements, err = t.place(m, b, placements); err != nil {
		return stop(err)
	}
	st.size.Store(int64(len(placements)))
	targeted := slices.DeleteFunc(slices.Clone(placements), func(p *placement) bool { return p.want == nil })
	if err := ensureContents(m, b, t.files, targeted); err != nil {
		return stop(err)
	}
	readHolds(m, freeze, placements, out.now)
	access := checkInputs(m, b, targeted)
	if access != nil && access.Storage != nil {
		out.ociReference = access.Storage.Address(b.Spec.ContentsID)
	}
	groups := checkGroups(m, b, t.namespaces, targeted)

	// Decide who is updated, rolled back or removed.
	back := rollback{Waves: waves, bundle: b, now: out.now, secret: m.Secrets.Cached}
	back.stopped = back.judge(targeted, st, out)
	decision, err := decideRollout(b, ownerOf(m, b), st, targeted, back, out)
	if err != nil {
		return stop(err)
	}
	braking := r.decideRemovals(b, st, placements, out)
	st.waitingSince = time.Time{}

	// Apply. Wave rollback keeps its records on the deployments, so for it a status is a change too.
	if changed || retargeted || waves.On || slices.ContainsFunc(placements, (*placement).needsWrite) {
		// A login that cannot be read holds every cluster, and the fallbacks are still needed afterwards.
		back.finished = access != nil && back.allUpdated(targeted)
		d := declarer{
			bundle: b, inputs: t.inputs, access: access, braking: braking,
			rollback: back, deployment: m.Deployments.Cached, storage: newStorageSecrets(m, b),
		}
		err = apply(ctx, m, key, placements, d.declare)
	}
	err = errors.Join(err, markHolds(m, placements), deleteFleetLeftovers(m, b, targeted))

	out.leaving = leavingClusters(b, placements)
	out.waits = waitsOf(b.Name, freeze, placements, out.notes)
	out.notes[fleet.ConditionRemoving] = removalNote(b, placements)
	out.notes[fleet.ConditionTargetsMatched] = noMatchNote(m, b, t.namespaces, targeted)
	return rolloutStatus(b, st, targeted, decision, groups, out), err
}

// validate checks what a Bundle needs before any cluster is looked at, and returns its setting for wave rollback.
func validate(b *fleet.Bundle, owner desired.Object) (rollout.Waves, error) {
	if len(b.Name) > validation.LabelValueMaxLength {
		return rollout.Waves{}, fault.Permanent("the name has %d characters, and labels that hold it allow %d: "+
			"give the Bundle a shorter one", len(b.Name), validation.LabelValueMaxLength)
	}
	if err := waitForHelmOp(b, owner); err != nil {
		return rollout.Waves{}, err
	}
	waves, err := rollout.ParseWaves(b.Annotations)
	if err != nil {
		return waves, fault.Permanent("%w", err)
	}
	return waves, nil
}

// retryable drops the errors that a watched change will mend.
func retryable(err error) error {
	if fault.IsPermanent(err) || fault.IsWaiting(err) {
		return nil
	}
	return err
}

// report collects what the steps of one reconcile have found.
type report struct {
	now   time.Time
	notes status.Notes
	// leaving is what the clusters that are no longer targeted still have.
	leaving []status.RunningOn
	// heldRemoval is set while the brake holds.
	heldRemoval *fleet.HeldRemoval
	waits       fleet.WaitStatus
	// approvals has the next one that the change needs, if it needs one.
	approvals []fleet.Approval
	// ociReference is where the files are, if that is a registry.
	ociReference string
	// recheckAt is when time alone can change the outcome, or is zero.
	recheckAt time.Time
}

func (r *report) recheckIn(delay time.Duration) {
	if at := r.now.Add(delay); r.recheckAt.IsZero() || at.Before(r.recheckAt) {
		r.recheckAt = at
	}
}
