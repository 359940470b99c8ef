package server

import (
	"context"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-io/drover/pkg/controllers"
	"github.com/drover-io/drover/pkg/internal/daemon/process"
	"github.com/drover-io/drover/pkg/internal/kube/fence"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
)

const (
	leaveTimeout = 2 * time.Second
	// earlierLeaderWaits is the least time that a leader without slices waits for a follower's answer downstream.
	earlierLeaderWaits = 15 * time.Second
)

func leave(replica *controllers.Replica) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	replica.Leave(ctx)
}

// startFollowing gives the options a Replica, which pushes to its clusters until promote is called.
// The process then leads, and goes on with the same clusters. end gives them up.
func startFollowing(ctx context.Context, options *Options) (promote, end func(), err error) {
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	options.Replica, err = controllers.NewReplica(renewing, options.Options, controllers.ReplicaOptions{
		LeaseNamespace: options.LeaseNamespace,
		LeaseDuration:  options.Election.LeaseDuration, RenewEvery: options.Election.RetryPeriod,
	})
	if err != nil {
		stopRenewing()
		return nil, nil, err
	}
	following, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func(options Options) {
		defer close(stopped)
		if err := follow(following, options); err != nil {
			options.Log.Errorf("This replica only stands by, and pushes to no cluster: %v", err)
			leave(options.Replica)
		}
	}(*options)
	promote = func() {
		stop()
		<-stopped
	}
	return promote, sync.OnceFunc(func() {
		promote()
		stopRenewing()
		leave(options.Replica)
	}), nil
}

// follow pushes to the replica's clusters until stop ends, whenever the leader is of a version that has slices.
// Any other pushes to every cluster itself, as during an upgrade from it, or back to it.
func follow(stop context.Context, options Options) error {
	client, err := coordinationclient.NewForConfig(options.Config)
	if err != nil {
		return err
	}
	leader := &leaderWatch{
		leases: client.Leases(options.LeaseNamespace), name: options.leaseName(controllers.Fleet), timings: options.Election,
	}
	shared := options.Options
	shared.Fence = func() bool { return shared.Replica.MayPush() && leader.noneWithoutSlices.Holds() }
	for leader.awaitSlices(stop) == nil {
		allowed, disallow := context.WithCancel(context.WithoutCancel(stop))
		go func() {
			defer disallow()
			_ = leader.awaitNoSlices(allowed)
		}()
		options.Log.Info("Another replica leads: pushing to a share of the clusters")
		err := runControllers(stop, allowed, shared, controllers.RegisterFollower, func() {})
		wasAllowed := allowed.Err() == nil
		if disallow(); wasAllowed {
			return err
		}
		options.Log.Info("The leader is of a version without slices: leaving all clusters to it")
		leave(shared.Replica)
	}
	return nil
}

type leaderWatch struct {
	leases  coordinationclient.LeaseInterface
	name    string
	timings process.Timings
	// noneWithoutSlices lasts until a leader without slices, elected since the last reading, could have begun to push.
	noneWithoutSlices fence.Deadline
}

func hasSlices(holder string) bool { return strings.HasSuffix(holder, "_"+replicas.Format) }

// awaitSlices waits until one leader with slices has been seen to renew. So a server that is alone, and finds the
// Lease of its dead predecessor or takes the Lease itself, does not fill its caches twice.
func (w *leaderWatch) awaitSlices(ctx context.Context) error {
	var lastHolder, lastVersion string
	return w.poll(ctx, func(holder, version string) bool {
		renewed := holder == lastHolder && version != lastVersion
		lastHolder, lastVersion = holder, version
		return renewed && hasSlices(holder)
	})
}

func (w *leaderWatch) awaitNoSlices(ctx context.Context) error {
	return w.poll(ctx, func(holder, _ string) bool { return holder != "" && !hasSlices(holder) })
}

func (w *leaderWatch) poll(ctx context.Context, done func(holder, version string) bool) error {
	return wait.PollUntilContextCancel(ctx, w.timings.Poll(), true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, w.timings.RetryPeriod)
		defer cancel()
		sent := time.Now()
		lease, err := w.leases.Get(ctx, w.name, metav1.GetOptions{})
		if err != nil {
			// The election reads the same Lease, and reports what fails.
			return false, nil
		}
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		if holder == "" || hasSlices(holder) {
			w.noneWithoutSlices.Renewed(sent, earlierLeaderWaits)
		}
		return done(holder, lease.ResourceVersion), nil
	})
}
