package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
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
)

// A leader that cannot renew stops after renewDeadline, which is well before another may take over.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// Work runs while the process leads. When stop ends it should wind down and return. When
// lease ends it has to stop at once: everything that writes must run under that context.
type Work func(stop, lease context.Context) error

// Lead runs work once it holds every one of the Leases, and gives them up after work has returned.
// With no Lease it just runs work. It returns nil if ctx ends first.
func Lead(ctx context.Context, config *rest.Config, leases []types.NamespacedName, log *logrus.Entry, work Work) error {
	held, lose := context.WithCancelCause(context.WithoutCancel(ctx))
	defer lose(nil)
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	identity := host + "_" + rand.String(8)

	var candidates []*candidate
	var electors sync.WaitGroup
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	// The elector's own release comes before it cancels the work, and takes seconds when the API server is away.
	defer func() {
		resign()
		electors.Wait()
		if ctx.Err() != nil {
			for _, c := range slices.Backward(candidates) {
				giveUp(c.LeaseLock)
			}
		}
	}()
	for _, name := range leases {
		c := &candidate{turn: make(chan struct{}), won: make(chan context.Context, 1), LeaseLock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
			Client:     client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
		}}
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: c, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(lease context.Context) { c.won <- lease }, OnStoppedLeading: func() {}},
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

// A candidate stands for one Lease. Leases are taken in turn, so that two processes never hold one
// each. But all are read from the start: an elector counts a Lease's duration from when it first
// saw it, and would otherwise wait out a dead leader's Leases one after the other.
type candidate struct {
	*resourcelock.LeaseLock
	turn chan struct{}
	won  chan context.Context
}

func (c *candidate) awaitTurn(ctx context.Context) error {
	select {
	case <-c.turn:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryPeriod):
		return errNotItsTurn
	}
}

func (c *candidate) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := c.awaitTurn(ctx); err != nil {
		return err
	}
	return c.LeaseLock.Create(ctx, record)
}

func (c *candidate) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if err := c.awaitTurn(ctx); err != nil {
		return err
	}
	return c.LeaseLock.Update(ctx, record)
}

// giveUp frees a Lease that is still ours, so that a successor need not wait for it to run out.
func giveUp(lock *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(context.Background(), retryPeriod)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record)
	}
}

// Grace is how long work under way may take to end when the process is told to stop.
const Grace = 5 * time.Second

// WindDown waits until the process is to stop or has lost its Lease. It then lets finish
// wait for the work under way, cuts off what remains with cancel, and waits for that to return.
func WindDown(stop, lease context.Context, cancel func(), finish func(context.Context)) {
	select {
	case <-stop.Done():
	case <-lease.Done():
	}
	grace, done := context.WithTimeout(lease, Grace)
	defer done()
	finish(grace)
	cancel()
	last, done := context.WithTimeout(context.Background(), retryPeriod)
	defer done()
	finish(last)
}
