package deployer

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/deployer/copies"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/work"
	"github.com/drover-io/drover/pkg/internal/release"
)

// waitForOwner is how long an owner is watched before those who wanted something of it are asked whether they still do.
const waitForOwner = 5 * time.Minute

// otherOwner is what is known of the Cluster behind another identity.
type otherOwner struct {
	// cluster names it, if it exists in this installation.
	cluster string
	// unanswered says that the server has yet to say whether it does.
	unanswered bool
	// installation says whether another installation still serves it.
	installation liveness
	// deleted marks a Cluster that this installation served, and no longer has.
	deleted bool
}

func (o otherOwner) isGone() bool {
	return o.cluster == "" && !o.unanswered && o.installation == stopped
}

// otherOwners holds the other identities from which something was to be adopted, by scope.
type otherOwners struct {
	*Options
	// ctx is the deployer's, since the release engine and the apply sets ask without one.
	ctx   context.Context
	tasks *work.Queue[task]
	// requeue queues all the cluster's work again.
	requeue func()

	mu      sync.Mutex
	watched map[string]*watchedOwner
}

type watchedOwner struct {
	liveness livenessCheck
	last     otherOwner
	// refused is when an adoption was last refused, and is zero if none waits.
	refused time.Time
}

func (o *otherOwners) read(ctx context.Context, scope string, check *livenessCheck) (otherOwner, error) {
	if cluster, answered, err := o.Inbox.AskFor(ctx, scope); cluster != "" || !answered {
		return otherOwner{cluster: cluster, unanswered: !answered}, err
	}
	lease, err := readLease(ctx, o.Connection.Leases, scope)
	switch {
	case err != nil:
		return otherOwner{installation: undecided}, err
	case lease == nil:
		return otherOwner{}, nil
	case o.isOurs(lease):
		return otherOwner{deleted: true}, nil
	}
	state, err := check.step(ctx, o.Connection.Leases, lease)
	return otherOwner{installation: state}, err
}

// lookUp looks up another identity. Unless that is gone, all work is queued again when the answer changes.
func (o *otherOwners) lookUp(scope string) (otherOwner, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.watched[scope] == nil {
		o.watched[scope] = &watchedOwner{}
	}
	w := o.watched[scope]
	owner, err := o.read(o.ctx, scope, &w.liveness)
	if !w.refused.IsZero() && owner != w.last {
		o.requeue()
	}
	if w.last, w.refused = owner, (time.Time{}); !owner.isGone() {
		w.refused = time.Now()
		o.tasks.AddAfter(checkOwnersTask, readLeaseEvery)
	}
	return owner, err
}

// check reads the identities again whose end an adoption is waiting for.
func (o *otherOwners) check(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	var errs []error
	for scope, w := range o.watched {
		if w.refused.IsZero() {
			continue
		}
		switch owner, err := o.read(ctx, scope, &w.liveness); {
		case err != nil:
			errs = append(errs, err)
		case owner != w.last || time.Since(w.refused) > waitForOwner:
			w.last, w.refused = owner, time.Time{}
			o.requeue()
		default:
			o.tasks.AddAfter(checkOwnersTask, readLeaseEvery)
		}
	}
	return errors.Join(errs...)
}

// mayTakeRelease decides about a release of another identity, as release.Handle.MayTake.
func (o *otherOwners) mayTakeRelease(deployment string, theirs release.Marks, ownerName string) (inherit bool, err error) {
	bd := o.Inbox.Deployment(deployment)
	if bd == nil {
		return false, errNotYet
	}
	bd = desired.WithEffectiveOptions(bd)
	helm := bd.Spec.Options.Helm
	sameName := strings.HasPrefix(ownerName, ownerKind+" ") && strings.HasSuffix(ownerName, "/"+bundleOf(bd).Name)
	if theirs.Owner != o.ownerOf(bd).Marks().Owner && !sameName && (helm == nil || !helm.TakeOwnership) {
		return false, nil
	}
	ref := releaseRef(o.releasedAs(bd), bd.Spec.Options)
	switch owner, err := o.lookUp(theirs.Scope); {
	case err != nil:
		return false, err
	case owner.cluster != "":
		return false, fault.Waiting("release %s belongs to Cluster %s, which still exists: check this Cluster's kubeconfig, "+
			"choose another release name, or delete that Cluster, which leaves its workloads to be adopted", ref, owner.cluster)
	case owner.unanswered:
		return false, fault.Waiting("release %s belongs to another Cluster: "+
			"waiting for Drover's server to say whether that still exists", ref)
	case owner.installation == alive:
		return false, fault.Waiting("release %s belongs to another Drover installation, which is still running: "+
			"it is adopted once that has stopped, or has deleted its Cluster", ref)
	case owner.installation == undecided:
		return false, fault.Waiting("release %s belongs to another Drover installation: "+
			"it is adopted unless that answers within %s", ref, answerWithin)
	default:
		// Moving a Cluster to another workspace deletes it, and makes one there.
		return sameName && owner.deleted, nil
	}
}

func (o *otherOwners) mayTakeCopy(c copies.ForeignCopy) bool {
	if !c.MadeForUs && !c.TakeOwnership {
		return false
	}
	owner, err := o.lookUp(ScopeOf(c.Identity))
	if !c.MadeForUs {
		// Someone asks for this very copy, whereas a second management cluster has takeOwnership only because the first has.
		return err == nil && owner.cluster == "" && !owner.unanswered
	}
	// Installations share workspace names, so the source alone does not show a restored backup.
	return err == nil && owner.isGone() && (c.TakeOwnership || c.SameSource || owner.deleted)
}
