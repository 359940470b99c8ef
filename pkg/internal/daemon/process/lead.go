package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/drover-io/drover/pkg/internal/kube/fence"
)

// Timings are those of an election.
type Timings struct {
	// LeaseDuration is how long after its last renewal a Lease may be taken over.
	LeaseDuration time.Duration
	// RenewDeadline is how long a leader tries to renew before it stops. It always stops before its Lease runs out.
	RenewDeadline time.Duration
	// RetryPeriod is how often a leader renews.
	RetryPeriod time.Duration
}

// DefaultTimings are Fleet's.
var DefaultTimings = Timings{LeaseDuration: 30 * time.Second, RenewDeadline: 25 * time.Second, RetryPeriod: 10 * time.Second}

// Validate applies client-go's rules, in the words of the flags.
func (t Timings) Validate() error {
	switch {
	case t.LeaseDuration < time.Second || t.LeaseDuration%time.Second != 0:
		return fmt.Errorf("--leader-elect-lease-duration is %s: a Lease holds whole seconds, such as 30s", t.LeaseDuration)
	case t.RenewDeadline >= t.LeaseDuration:
		return fmt.Errorf("--leader-elect-renew-deadline is %s, and must be below the lease duration of %s",
			t.RenewDeadline, t.LeaseDuration)
	case t.RetryPeriod <= 0 || float64(t.RenewDeadline) <= leaderelection.JitterFactor*float64(t.RetryPeriod):
		return fmt.Errorf("--leader-elect-retry-period is %s: "+
			"it must be above zero, and %v times it below the renew deadline of %s",
			t.RetryPeriod, leaderelection.JitterFactor, t.RenewDeadline)
	}
	return nil
}

// Poll is the elector's own period: how soon a failed renewal is tried again, and a freed Lease is taken.
// With RetryPeriod in its place, the third try would come after the Lease has run out.
func (t Timings) Poll() time.Duration { return min(t.RetryPeriod/2, 2*time.Second) }

// electorDeadline is counted from one poll after the last renewal.
func (t Timings) electorDeadline() time.Duration {
	return min(t.RetryPeriod+t.RenewDeadline, t.LeaseDuration-t.LeaseDuration/30) - t.Poll()
}

// finalWait bounds each step that the process takes as it ends.
const finalWait = 2 * time.Second

// Work runs while the process leads. When stop ends it should finish what is under way and return. When
// lease ends it has to stop at once: everything that writes must run under that context.
type Work func(stop, lease context.Context) error

// Election is one process's part in choosing a leader.
type Election struct {
	Config  *rest.Config
	Leases  []types.NamespacedName
	Timings Timings
	Log     *logrus.Entry
	// Mark, if set, ends the process's identity, so that others can tell what kind of leader they have.
	Mark string

	// deadlines has one entry for each Lease.
	deadlines []fence.Deadline
}

// Leads reports whether all the Leases certainly last. Only Lead's work may call it.
func (e *Election) Leads() bool {
	for i := range e.deadlines {
		if !e.deadlines[i].Holds() {
			return false
		}
	}
	return true
}

// Lead runs work once it holds every one of the Leases, and gives them up after work has returned.
// With no Lease it just runs work. It returns nil if ctx ends first.
func (e *Election) Lead(ctx context.Context, work Work) error {
	timings, log := e.Timings, e.Log
	e.deadlines = make([]fence.Deadline, len(e.Leases))
	held, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	defer lose(nil)
	config := rest.CopyConfig(e.Config)
	config.Timeout = min(timings.RenewDeadline/2, 5*time.Second)
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	identity := strings.TrimSuffix(host+"_"+rand.String(8)+"_"+e.Mark, "_")

	var candidates []*candidate
	var electors sync.WaitGroup
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	// The elector's own release comes before it cancels the work, and takes seconds when the API server is away.
	defer func() {
		resign()
		electors.Wait()
		if ctx.Err() != nil {
			for _, c := range slices.Backward(candidates) {
				releaseLease(c.LeaseLock)
			}
		}
	}()
	for i, name := range e.Leases {
		lock := &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			Client:     client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}
		c := &candidate{
			LeaseLock: lock, timings: timings, deadline: &e.deadlines[i],
			turn: make(chan struct{}), won: make(chan context.Context, 1),
		}
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: c, LeaseDuration: timings.LeaseDuration, RenewDeadline: timings.electorDeadline(), RetryPeriod: timings.Poll(),
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(lease context.Context) { c.won <- lease },
				OnStoppedLeading: func() {},
			},
		})
		if err != nil {
			return err
		}
		candidates = append(candidates, c)
		electors.Go(func() { elector.Run(electing) })
	}

	for _, c := range candidates {
		log.Infof("Waiting for the Lease %s", c.Describe())
		close(c.turn)
		select {
		case <-ctx.Done():
			return nil
		case <-held.Done():
			return context.Cause(held)
		case lease := <-c.won:
			log.Infof("Leading, with the Lease %s", c.Describe())
			context.AfterFunc(lease, func() { lose(fmt.Errorf("lost the Lease %s", c.Describe())) })
		}
	}
	err = work(ctx, held)
	if ctx.Err() == nil {
		return errors.Join(context.Cause(held), err)
	}
	return err
}

var errNotItsTurn = errors.New("another Lease comes first")

// A candidate competes for one Lease. Leases are taken in turn, so that two processes never hold one
// each. But all are read from the start: an elector counts a Lease's duration from when it first
// saw it, and would otherwise wait out a dead leader's Leases one after the other.
type candidate struct {
	*resourcelock.LeaseLock
	turn    chan struct{}
	won     chan context.Context
	timings Timings
	// renewed is when the candidate last wrote the Lease.
	renewed  time.Time
	deadline *fence.Deadline
}

func (c *candidate) awaitTurn(ctx context.Context) error {
	select {
	case <-c.turn:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(c.timings.Poll()):
		return errNotItsTurn
	}
}

func (c *candidate) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return c.write(ctx, record, c.LeaseLock.Create)
}

func (c *candidate) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return c.write(ctx, record, c.LeaseLock.Update)
}

type writeLease = func(context.Context, resourcelock.LeaderElectionRecord) error

// write holds a renewal back until it is due.
func (c *candidate) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send writeLease) error {
	if err := c.awaitTurn(ctx); err != nil {
		return err
	}
	select {
	case <-time.After(time.Until(c.renewed.Add(c.timings.RetryPeriod))):
	case <-ctx.Done():
		return ctx.Err()
	}
	record.RenewTime = metav1.Now()
	err := send(ctx, record)
	if err == nil {
		c.renewed = record.RenewTime.Time
		c.deadline.Renewed(c.renewed, c.timings.LeaseDuration)
	}
	return err
}

// releaseLease frees a Lease that is still ours, so that a successor need not wait for it to run out.
func releaseLease(lock *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(context.Background(), finalWait)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record)
	}
}

// Grace is how long work under way may take to end when the process is told to stop.
const Grace = 5 * time.Second

// Shutdown waits until the process is to stop or has lost its Lease. It then lets finish
// wait for the work under way, cuts off what remains with cancel, and waits for that to return.
func Shutdown(stop, lease context.Context, cancel func(), finish func(context.Context)) {
	select {
	case <-stop.Done():
	case <-lease.Done():
	}
	grace, done := context.WithTimeout(lease, Grace)
	defer done()
	finish(grace)
	cancel()
	last, done := context.WithTimeout(context.Background(), finalWait)
	defer done()
	finish(last)
}
