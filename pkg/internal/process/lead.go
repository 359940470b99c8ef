package process

import (
	"context"
	"errors"
	"fmt"
	"os"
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
	return lead(ctx, context.WithoutCancel(ctx), config, leases, log, work)
}

func lead(stop, held context.Context, config *rest.Config, leases []types.NamespacedName, log *logrus.Entry, work Work) error {
	if len(leases) == 0 {
		return work(stop, held)
	}
	config = rest.CopyConfig(config)
	config.Timeout = renewDeadline / 2
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: leases[0].Namespace, Name: leases[0].Name},
		Client:     client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.String(8)},
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(lease context.Context) { won <- lease }, OnStoppedLeading: func() {}},
	})
	if err != nil {
		return err
	}
	electing, resign := context.WithCancel(held)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(electing)
	}()
	// The elector's own release comes before it cancels the work, and takes seconds when the API server is away.
	defer func() {
		resign()
		<-ended
		if stop.Err() != nil {
			giveUp(lock)
		}
	}()

	log.Infof("Waiting for the Lease %s", leases[0])
	select {
	case <-stop.Done():
		return nil
	case <-held.Done():
		return nil
	case lease := <-won:
		log.Infof("Leading, with the Lease %s", leases[0])
		err := lead(stop, lease, config, leases[1:], log, work)
		if lease.Err() != nil && stop.Err() == nil && held.Err() == nil {
			return errors.Join(fmt.Errorf("lost the Lease %s", leases[0]), err)
		}
		return err
	}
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
