package deployer

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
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
	mu      sync.Mutex
	watched map[string]*watchedOwner
}

type watchedOwner struct {
	inquiry
	last otherOwner
	// refused is when an adoption was last refused, and is zero if none waits.
	refused time.Time
}

func (d *Deployer) findOwner(ctx context.Context, scope string, q *inquiry) (otherOwner, error) {
	if cluster, answered, err := d.Inbox.AskFor(ctx, scope); cluster != "" || !answered {
		return otherOwner{cluster: cluster, unanswered: !answered}, err
	}
	lease, err := d.readLease(ctx, scope)
	switch {
	case err != nil:
		return otherOwner{installation: undecided}, err
	case lease == nil:
		return otherOwner{}, nil
	case holderOf(lease) == d.Installation:
		return otherOwner{deleted: true}, nil
	}
	state, err := d.inquire(ctx, q, lease)
	return otherOwner{installation: state}, err
}

// ownerBehind looks up another identity. Unless that is gone, all work is queued again when the answer changes.
func (d *Deployer) ownerBehind(scope string) (otherOwner, error) {
	d.owners.mu.Lock()
	defer d.owners.mu.Unlock()
	if d.owners.watched[scope] == nil {
		d.owners.watched[scope] = &watchedOwner{}
	}
	w := d.owners.watched[scope]
	owner, err := d.findOwner(d.lifetime, scope, &w.inquiry)
	if !w.refused.IsZero() && owner != w.last {
		d.requeue()
	}
	if w.last, w.refused = owner, (time.Time{}); !owner.isGone() {
		w.refused = time.Now()
		d.chores.AddAfter(chore{do: checkOwners}, readLeaseEvery)
	}
	return owner, err
}

// checkOwners looks again at the identities for whose end something waits.
func (d *Deployer) checkOwners(ctx context.Context) error {
	d.owners.mu.Lock()
	defer d.owners.mu.Unlock()
	var errs []error
	for scope, w := range d.owners.watched {
		if w.refused.IsZero() {
			continue
		}
		switch owner, err := d.findOwner(ctx, scope, &w.inquiry); {
		case err != nil:
			errs = append(errs, err)
		case owner != w.last || time.Since(w.refused) > waitForOwner:
			w.last, w.refused = owner, time.Time{}
			d.requeue()
		default:
			d.chores.AddAfter(chore{do: checkOwners}, readLeaseEvery)
		}
	}
	return errors.Join(errs...)
}

// mayTakeRelease decides about a release of another identity, as release.Handle.MayTake.
func (d *Deployer) mayTakeRelease(bd *fleet.BundleDeployment, theirs release.Marks, ownerName string) (inherit bool, err error) {
	if bd == nil {
		return false, errNotYet
	}
	helm := desired.WithEffectiveOptions(bd).Spec.Options.Helm
	sameName := strings.HasPrefix(ownerName, ownerKind+" ") && strings.HasSuffix(ownerName, "/"+bundleOf(bd).Name)
	if theirs.Owner != d.ownerOf(bd).Marks().Owner && !sameName && (helm == nil || !helm.TakeOwnership) {
		return false, nil
	}
	ref := d.describe(desired.WithEffectiveOptions(bd)).Ref
	switch owner, err := d.ownerBehind(theirs.Scope); {
	case err != nil:
		return false, err
	case owner.cluster != "":
		return false, fault.Waiting("release %s belongs to Cluster %s, which still exists: check this Cluster's kubeconfig, "+
			"choose another release name, or delete that Cluster, which leaves its workloads to be adopted", ref, owner.cluster)
	case owner.unanswered:
		return false, fault.Waiting("release %s belongs to another Cluster: waiting for Drover's server to say whether that still exists", ref)
	case owner.installation == alive:
		return false, fault.Waiting("release %s belongs to another Drover installation, which is still running: "+
			"it is adopted once that has stopped, or has deleted its Cluster", ref)
	case owner.installation == undecided:
		return false, fault.Waiting("release %s belongs to another Drover installation: it is adopted unless that answers within %s", ref, answerWithin)
	default:
		// Moving a Cluster to another workspace deletes it, and makes one there.
		return sameName && owner.deleted, nil
	}
}

// mayTakeCopy decides about a copy of another identity. madeForUs says that it was delivered for a deployment whose name this Cluster has.
func (d *Deployer) mayTakeCopy(identity string, madeForUs, sameSource, takeOwnership bool) bool {
	if !madeForUs && !takeOwnership {
		return false
	}
	owner, err := d.ownerBehind(ScopeOf(identity))
	if !madeForUs {
		// Someone asks for this very copy, whereas a second management cluster has takeOwnership only because the first has.
		return err == nil && owner.cluster == "" && !owner.unanswered
	}
	// Installations share workspace names, so the source alone does not show a restored backup.
	return err == nil && owner.isGone() && (takeOwnership || sameSource || owner.deleted)
}
