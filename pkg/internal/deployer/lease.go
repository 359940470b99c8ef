package deployer

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/release"
)

// Each identity has a Lease downstream, whose holder is the installation that serves it. The holder does not
// renew it at rest. Whoever wants to take something over sets annotationRenewalRequest, and a holder that
// still runs removes that and renews the Lease.
const (
	annotationRenewalRequest = "drover.io/renewal-request"
	// annotationLeaseCluster names the Cluster, for people.
	annotationLeaseCluster = "drover.io/cluster"
	// annotationMovedFrom is the UID of the cluster that the Cluster stood for before this one.
	annotationMovedFrom = "drover.io/moved-from"
)

const (
	// A holder has stopped if a request has stood for answerWithin.
	answerWithin = 15 * time.Second
	// One that has answered before gets the time that a restart takes.
	answerAgainWithin = 45 * time.Second
	// requestEvery is the pause after an answer, and readLeaseEvery that between two checks for one.
	requestEvery   = 5 * time.Second
	readLeaseEvery = 2 * time.Second
	// longestGap is how long the cluster may be unreachable before the wait starts again:
	// the holder may have lost it too.
	longestGap = 10 * time.Second
)

// ScopeOf returns what stands for an identity in the labels of release records, and in its Lease's name.
func ScopeOf(identity string) string { return release.Owner{Scope: identity}.Marks().Scope }

func leaseName(scope string) string { return "drover-" + scope }

// liveness is what is known of the installation that holds a Lease.
type liveness int

const (
	stopped liveness = iota
	// undecided means that it has been asked, and has not answered yet.
	undecided
	alive
)

// livenessCheck finds out, over several reads of one Lease, whether its holder still runs.
type livenessCheck struct {
	// request is the one that stands, and since is when it was first seen.
	request                   string
	since, lastRead, answered time.Time
	timedOut                  bool
}

// observe takes in the Lease's present request, which is empty if there is none. With ask, the caller makes a new one.
func (q *livenessCheck) observe(request string, now time.Time) (state liveness, ask bool) {
	if request != q.request {
		if q.request != "" {
			q.answered = now
		}
		q.request, q.since, q.timedOut = request, now, false
	} else if now.Sub(q.lastRead) > longestGap {
		q.since = now
	}
	q.lastRead = now
	state, limit := undecided, answerWithin
	if !q.answered.IsZero() {
		state, limit = alive, answerAgainWithin
	}
	if q.timedOut = q.timedOut || request != "" && now.Sub(q.since) >= limit; q.timedOut {
		return stopped, false
	}
	return state, request == "" && now.Sub(q.answered) >= requestEvery
}

// readLease returns nil if the identity has no Lease, or if Drover may not read it.
func readLease(ctx context.Context, leases coordinationclient.LeaseInterface, scope string) (*coordinationv1.Lease, error) {
	lease, err := leases.Get(ctx, leaseName(scope), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading Lease %s/%s: %w", metav1.NamespaceSystem, leaseName(scope), err)
	}
	return lease, nil
}

// step takes the next step in asking another installation whether it still runs.
func (q *livenessCheck) step(
	ctx context.Context, leases coordinationclient.LeaseInterface, lease *coordinationv1.Lease,
) (liveness, error) {
	state, ask := q.observe(lease.Annotations[annotationRenewalRequest], time.Now())
	if !ask {
		return state, nil
	}
	request := rand.String(10)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationRenewalRequest, request)
	_, err := leases.Update(ctx, lease, metav1.UpdateOptions{})
	switch {
	case err == nil:
		q.request, q.since = request, time.Now()
	case !apierrors.IsConflict(err):
		return state, fmt.Errorf("asking whether the holder of Lease %s/%s still runs (delete the Lease if it does not): %w",
			lease.Namespace, lease.Name, err)
	}
	return state, nil
}

// holdLease takes this identity's Lease, or answers a request on it. It returns stopped unless another installation has
// the Lease: a management cluster that is restored from an etcd snapshot has the identities of the original.
func (c *clusterCheck) holdLease(ctx context.Context, movedFrom string) (other liveness, err error) {
	leases := c.Connection.Leases
	lease, err := readLease(ctx, leases, ScopeOf(c.Identity))
	if err != nil {
		return stopped, err
	}
	switch {
	case lease == nil:
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{
			Name:        leaseName(ScopeOf(c.Identity)),
			Labels:      map[string]string{connection.LabelClusterLease: "true"},
			Annotations: map[string]string{annotationLeaseCluster: c.Cluster.String()},
		}}
	case !c.isOurs(lease) && !c.Local:
		if other, err = c.otherHolder.step(ctx, leases, lease); other != stopped || err != nil {
			return other, err
		}
	case holderOf(lease) != c.Installation || movedFrom != "":
	case lease.Annotations[annotationRenewalRequest] == "":
		return stopped, nil
	case c.Connected != nil && !c.Connected():
		// An agent that has lost its management cluster must not keep a restored one waiting.
		c.tasks.AddAfter(checkContactTask, readLeaseEvery)
		return stopped, nil
	}
	c.otherHolder = livenessCheck{}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &c.Installation, new(metav1.NowMicro())
	delete(lease.Annotations, annotationRenewalRequest)
	if movedFrom != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationMovedFrom, movedFrom)
	}
	if lease.UID == "" {
		_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		return undecided, nil
	case err != nil:
		// Rights or an admission policy may keep Drover out of kube-system, and it can still deploy.
		c.Log.Debugf("Writing Lease %s/%s: %v", metav1.NamespaceSystem, lease.Name, err)
		if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			c.tasks.AddAfter(checkContactTask, requestEvery)
		}
	}
	return stopped, nil
}

// isOurs reports whether this installation holds a Lease. Its replicas need not ask each other whether they still run,
// since a Cluster is given to one at a time.
func (o *Options) isOurs(lease *coordinationv1.Lease) bool {
	return holderOf(lease) == o.Installation || o.IsSibling != nil && o.IsSibling(holderOf(lease))
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
