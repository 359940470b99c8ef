package bundle

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

// reconcile takes a Bundle's rollout one step further.
func (r *reconciler) reconcile(ctx context.Context, b *fleet.Bundle, st *state) (next *fleet.BundleStatus, err error) {
	if isFleetAgent(b) {
		return fleetAgentStatus(b), nil
	}
	m, key := r.Management, cache.MetaObjectToName(b)
	if b, err = r.endOrphaning(b); err != nil {
		return nil, err
	}
	changed, last := st.take(b)
	out := &report{now: time.Now(), notes: status.Notes{}}
	defer func() { r.queue.AddAt(key, out.recheckAt) }()

	stored := b
	deployed, readErr := r.readDeployed(ctx, stored, &st.history)
	defer func() { next, err = deployed.withHistory(stored, next), errors.Join(err, deployed.recordErr) }()
	if b = deployed.bundle; deployed.history != nil {
		maps.Copy(out.notes, deployed.history.Notes(deployed.ownRollback()))
	}
	clusters := &clusterReader{
		m: m, bundle: b, state: st, freeze: m.ReleaseOf(b).Freeze(), now: out.now,
	}
	waves, err := validate(b, ownerOf(m, b))
	if err = cmp.Or(err, readErr); err != nil {
		return stop(ctx, clusters, err, out)
	}
	// Wave rollback would undo a rollback that is slow to become Ready.
	waves.On = waves.On && b.RollbackRequest() == ""
	back := rollback{Waves: waves, bundle: b, now: out.now, secret: m.Secrets.Cached}

	// Build what the changed clusters should have, and find those that cannot be given it.
	renewed, err := r.renewTargeting(ctx, b, deployed.inputs, st)
	if err != nil {
		return stop(ctx, clusters, err, out)
	}
	// Wave rollback judges a new spec by what it gives every cluster.
	if renewed || waves.On && isNewGeneration(b) {
		changed = nil
	}
	clusters.access, clusters.accessErr = readAccess(m.Reader(), b)
	if err := clusters.read(ctx, changed); err != nil {
		return stop(ctx, clusters, err, out)
	}
	st.waitingSince = time.Time{}
	if !last.stands(clusters, back) {
		return r.advance(ctx, clusters, back, out)
	}
	if next, err = last.repeat(ctx, clusters, back, out); next != nil {
		last.stored = equality.Semantic.DeepEqual(deployed.withHistory(stored, next), &stored.Status)
	}
	st.last = last
	return next, err
}

// advance decides who is updated, rolled back or removed, writes that, and returns the status.
func (r *reconciler) advance(ctx context.Context, clusters *clusterReader, back rollback, out *report) (
	*fleet.BundleStatus, error,
) {
	b, st := clusters.bundle, clusters.state
	back.stopped = back.judge(targetedOf(clusters.placements), st, out)
	removalsHeld := r.decideRemovals(b, st, clusters.placements, out)
	decided, err := decideRollout(ctx, clusters, &back, removalsHeld, out)
	if err != nil {
		return stop(ctx, clusters, err, out)
	}
	revisit, err := write(ctx, clusters, back, removalsHeld)

	st.size.Store(int64(len(st.summaries.sorted)))
	if slices.ContainsFunc(clusters.placements, (*placement).lacksKey) {
		out.recheckIn(keyRetry)
	}
	next := rolloutStatus(clusters, decided, out)
	st.last = &lastStep{
		version: b.ResourceVersion, recheckAt: out.recheckAt, stopped: back.stopped, finished: back.finished,
		revisit: revisit, status: *next,
	}
	return next, err
}

// write carries out the actions of the clusters that have been read, and returns which of them to read again.
func write(ctx context.Context, clusters *clusterReader, back rollback, removalsHeld bool) (sets.Set[string], error) {
	m, b, st, placements := clusters.m, clusters.bundle, clusters.state, clusters.placements
	d := declarer{
		m: m, bundle: b, inputs: st.targeting.inputs, access: clusters.access,
		removalsHeld: removalsHeld, rollback: back, firstWithFiles: isFirstWithItsFiles(m, b),
	}
	err := errors.Join(
		adoptOrphans(m, placements),
		apply(ctx, m, cache.MetaObjectToName(b), clusters.namespaces, placements, d.declare),
		markHolds(m, placements),
		deleteFleetLeftovers(m, b, targetedOf(placements)),
	)
	st.summaries.update(b, placements)
	revisit := sets.New[string]()
	for _, p := range placements {
		if p.needsRevisit(back) {
			revisit.Insert(p.namespace)
		}
	}
	return revisit, err
}

// stop reports an error of the whole Bundle, after which nothing may be released or removed.
func stop(ctx context.Context, clusters *clusterReader, cause error, out *report) (*fleet.BundleStatus, error) {
	m, b, placements := clusters.m, clusters.bundle, clusters.placements
	if clusters.namespaces != nil || len(placements) == 0 {
		var err error
		if placements, err = readPlacements(ctx, m, cache.MetaObjectToName(b), nil); err != nil {
			return nil, err
		}
	}
	clusters.state.size.Store(int64(len(placements)))
	readHolds(m, clusters.freeze, placements, out.now)
	// Such a failure is returned alone, since a permanent error beside it would stop the retry.
	err := errors.Join(adoptOrphans(m, placements), markHolds(m, placements))
	return stoppedStatus(b, clusters.state, clusters.freeze, placements, cause, out), cmp.Or(err, retryable(cause))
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
	// heldRemoval is set while the removal limit holds.
	heldRemoval *fleet.HeldRemoval
	// approvals has the next one that the change needs, if it needs one.
	approvals []fleet.Approval
	// recheckAt is when time alone can change the outcome, or is zero.
	recheckAt time.Time
}

func (r *report) recheckIn(delay time.Duration) {
	r.recheckAt = window.Earlier(r.recheckAt, r.now.Add(delay))
}
