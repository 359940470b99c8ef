// Package replicas splits the pushed clusters over the server's replicas.
//
// Each replica renews one Lease of its own. Each slice of the clusters has a Lease too, which names its holder and is
// written only when that changes. A slice is taken from a holder only after the holder's own Lease has been ended,
// with a precondition. So a replica whose renewal succeeds knows that it still has its slices.
package replicas

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

type Options struct {
	Leases coordinationclient.LeaseInterface
	// LeaseDuration is how long after its last renewal a replica loses its slices, and RenewEvery how often it renews.
	LeaseDuration, RenewEvery time.Duration
	Log                       *logrus.Entry
}

// Pusher is what works on a Member's slices.
type Pusher struct {
	// Installation returns the name under which it holds Leases downstream.
	Installation func(context.Context) (string, error)
	// Changed, which must not block, is called when a slice has come or gone, or Refused has changed.
	Changed func()
}

// Member is one replica's part. It only watches the others until it is given a Pusher.
type Member struct {
	Options
	deadline fence.Deadline
	pusher   atomic.Pointer[Pusher]
	wake     chan struct{}
	// siblings is the set of the installation names of the replicas that have been seen to renew.
	siblings sync.Map
	held     heldSlices
	refused  atomic.Bool

	// stepping guards the rest, and is held during requests.
	stepping sync.Mutex
	// identity is new for each Lease that the replica gets, so that it never counts on an earlier one's slices.
	identity string
	renewed  time.Time
	seen     map[string]sighting
	// claimed marks the slices whose Lease was written with an unknown outcome.
	claimed [Count]bool
	// doubted says since when a slice has had a holder of which nothing is known.
	doubted [Count]time.Time
}

// New returns a Member that does nothing until Run.
func New(options Options) *Member {
	m := &Member{Options: options, wake: make(chan struct{}, 1), seen: map[string]sighting{}}
	m.held.unused = m.stepSoon
	return m
}

// Serve has the replica take its share of the slices, for this Pusher in place of any earlier one.
func (m *Member) Serve(p Pusher) {
	m.pusher.Store(&p)
	m.stepSoon()
}

// Fence is open while the replica's Lease certainly lasts.
func (m *Member) Fence() bool { return m.deadline.Holds() }

// IsSibling reports whether a replica with this installation name has been seen at work on this management cluster.
// A Lease that merely exists shows nothing: a copy of the cluster has those of the original.
func (m *Member) IsSibling(installation string) bool {
	_, found := m.siblings.Load(installation)
	return found
}

// Refused reports whether the replica lacks the rights to its Leases. No replica then pushes, since they share a role.
func (m *Member) Refused() bool { return m.refused.Load() }

func (m *Member) stepSoon() { work.Wake(m.wake) }

// Run keeps the Leases until ctx ends.
func (m *Member) Run(ctx context.Context) {
	for failing := false; ; {
		err := m.step(ctx)
		raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
		if err != nil && !raced && !failing && ctx.Err() == nil {
			m.Log.Warnf("Sharing the pushed clusters among the replicas: %v", err)
		}
		failing = err != nil && !raced
		refused := apierrors.IsForbidden(err)
		if was, pusher := m.refused.Swap(refused), m.pusher.Load(); was != refused && pusher != nil {
			pusher.Changed()
		}
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-time.After(min(m.RenewEvery/2, 2*time.Second)):
		}
	}
}

// Leave frees the replica's slices with one write. Call it once the Pusher has stopped. A later Serve joins again.
func (m *Member) Leave(ctx context.Context) {
	m.pusher.Store(nil)
	m.stepping.Lock()
	defer m.stepping.Unlock()
	identity := m.identity
	if m.forget(); identity == "" {
		return
	}
	// After a failure, the Lease runs out by itself.
	if l, err := m.read(ctx); err == nil && l.heldBy(identity) >= 0 {
		own := l.heldBy(identity)
		_ = m.write(ctx, &l.replicas[own], replicaLease(own), "", nil)
	}
}

// forget stops all work, and gives up the identity.
func (m *Member) forget() {
	m.deadline.Clear()
	m.identity, m.renewed, m.claimed = "", time.Time{}, [Count]bool{}
	for i := range Count {
		m.held.lose(i)
	}
}

func (m *Member) step(ctx context.Context) error {
	m.stepping.Lock()
	defer m.stepping.Unlock()
	l, err := m.read(ctx)
	pusher := m.pusher.Load()
	if err != nil || pusher == nil {
		return err
	}
	before := m.held.serving()
	defer func() {
		if now := m.held.serving(); !slices.Equal(before, now) {
			m.Log.Infof("Pushing to %d of the %d slices of the clusters", len(now), Count)
			pusher.Changed()
		}
	}()
	own, err := m.keepOwnLease(ctx, l, pusher)
	if err != nil || own < 0 {
		return err
	}
	for i, lease := range l.replicas {
		if holder := holderOf(lease); i != own && holder != "" && m.hasRunOut(lease) {
			m.Log.Infof("The replica %s has not renewed its Lease, and loses its slices", holder)
			err = errors.Join(err, m.write(ctx, &l.replicas[i], replicaLease(i), "", nil))
		}
	}
	return errors.Join(err, m.keepSlices(ctx, l, own))
}

// keepOwnLease takes or renews the replica's Lease, and returns its index, or -1 if there is none to be had yet.
func (m *Member) keepOwnLease(ctx context.Context, l *leases, pusher *Pusher) (int, error) {
	own := l.heldBy(m.identity)
	if own >= 0 && time.Since(m.renewed) < m.RenewEvery {
		return own, nil
	}
	if own < 0 {
		if !m.renewed.IsZero() {
			m.Log.Warn("This replica has lost its Lease, and with that its slices")
		}
		m.forget()
		own = slices.IndexFunc(l.replicas[:], func(lease *coordinationv1.Lease) bool {
			return holderOf(lease) == "" || m.hasRunOut(lease)
		})
		// A new Lease opens the fence again, so all earlier work has to be over.
		if own < 0 || m.held.inUse() {
			return -1, nil
		}
		host, _ := os.Hostname()
		m.identity = host + "_" + rand.String(8)
	}
	installation, err := pusher.Installation(ctx)
	if err != nil {
		return -1, err
	}
	sent := time.Now()
	err = m.write(ctx, &l.replicas[own], replicaLease(own), m.identity, func(lease *coordinationv1.Lease) {
		lease.Spec.RenewTime = new(metav1.NewMicroTime(sent))
		lease.Spec.LeaseDurationSeconds = new(int32(m.LeaseDuration.Seconds()))
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationInstallation, installation)
	})
	if err == nil {
		m.renewed = sent
		m.deadline.Renewed(sent, m.LeaseDuration)
	}
	return own, err
}

// keepSlices gives up the slices beyond the replica's share, and takes free ones up to it.
func (m *Member) keepSlices(ctx context.Context, l *leases, own int) error {
	var errs [Count]error
	var writes sync.WaitGroup
	var free []int
	for i, lease := range l.slices {
		named := holderOf(lease) == m.identity
		if !named {
			m.held.lose(i)
		} else if m.claimed[i] || m.held.state(i) == absent && m.hasWaitedFor(i) {
			m.held.add(i)
			m.doubted[i] = time.Time{}
		}
		m.claimed[i] = false
		switch state := m.held.state(i); {
		case state == finished && named:
			writes.Go(func() { errs[i] = m.write(ctx, &l.slices[i], sliceLease(i), "", nil) })
		case state == absent && !named && m.mayTake(l, i):
			free = append(free, i)
		}
	}

	serving, share := m.held.serving(), l.share(own)
	for _, i := range serving[min(share, len(serving)):] {
		m.held.stop(i)
	}
	// Replicas that take slices at the same moment should seldom want the same ones.
	shuffled := rand.Perm(len(free))
	for _, n := range shuffled[:max(0, min(len(free), share-len(serving)))] {
		i := free[n]
		writes.Go(func() {
			errs[i] = m.write(ctx, &l.slices[i], sliceLease(i), m.identity, func(lease *coordinationv1.Lease) {
				metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationReplicaUID, string(l.replicas[own].UID))
			})
			if m.claimed[i] = errs[i] != nil; errs[i] == nil {
				m.doubted[i] = time.Time{}
				m.held.add(i)
			}
		})
	}
	writes.Wait()
	return errors.Join(errs[:]...)
}

// mayTake reports whether nobody can be at work on a slice whose Lease does not name this replica.
func (m *Member) mayTake(l *leases, i int) bool {
	lease := l.slices[i]
	_, existed := m.seen[sliceLease(i)]
	free := lease == nil && !existed || lease != nil && l.isFree(lease)
	if free || l.heldBy(holderOf(lease)) >= 0 {
		m.doubted[i] = time.Time{}
		return free
	}
	return m.hasWaitedFor(i)
}

// hasWaitedFor is for a slice whose Leases were deleted, or restored from a backup. After a Lease's duration,
// whoever was at work on it has noticed, or is fenced off.
func (m *Member) hasWaitedFor(i int) bool {
	if m.doubted[i].IsZero() {
		m.doubted[i] = time.Now()
	}
	return time.Since(m.doubted[i]) > m.LeaseDuration
}
