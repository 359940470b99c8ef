package controllers

import (
	"context"
	"errors"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/drover-io/drover/pkg/internal/base/metrics"
	"github.com/drover-io/drover/pkg/internal/controllers/cluster"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
)

// ReplicaOptions say where, and how often, replicas write their Leases. All replicas need the same namespace.
type ReplicaOptions struct {
	LeaseNamespace string
	// LeaseDuration, in whole seconds, is how long after its last renewal a replica loses its clusters.
	LeaseDuration time.Duration
	// RenewEvery has to be well below that.
	RenewEvery time.Duration
}

// Replica is one process's share of the pushed clusters. A host that has none pushes to all from its leader.
//
// A host that has one gives it to Register while it leads, and to RegisterFollower while it does not. It must not
// call RegisterFollower while a process leads that has no Replica, since that one pushes to every cluster.
type Replica struct{ member *replicas.Member }

// NewReplica follows the other replicas until ctx ends. It takes no cluster until it is registered.
func NewReplica(ctx context.Context, options Options, leases ReplicaOptions) (*Replica, error) {
	if leases.LeaseNamespace == "" || leases.RenewEvery <= 0 || leases.LeaseDuration < max(leases.RenewEvery, time.Second) ||
		leases.LeaseDuration%time.Second != 0 {
		return nil, errors.New("a Replica needs a LeaseNamespace, a RenewEvery, and a longer LeaseDuration in whole seconds")
	}
	config := clients.Unthrottled(options.Config)
	config.Timeout = min(leases.LeaseDuration/3, 5*time.Second)
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	member := replicas.New(replicas.Options{
		Leases: client.Leases(leases.LeaseNamespace), Log: options.log(),
		LeaseDuration: leases.LeaseDuration, RenewEvery: leases.RenewEvery,
	})
	instruments, err := metrics.New(options.Metrics)
	if err != nil {
		return nil, err
	}
	err = instruments.Gauge("drover_slices", "The slices of the pushed clusters, of 16, that this replica serves.", nil,
		func(report func(float64, ...string)) { report(float64(member.Slices())) })
	if err != nil {
		return nil, err
	}
	go member.Run(ctx)
	return &Replica{member}, nil
}

// Leave gives the replica's clusters to the others at once. Call it after its registration has ended.
// Without it they stay with the replica, for its next registration.
func (r *Replica) Leave(ctx context.Context) { r.member.Leave(ctx) }

func (r *Replica) memberOrNil() *replicas.Member {
	if r == nil {
		return nil
	}
	return r.member
}

// RegisterFollower is Register for a process that does not lead: it only pushes to the clusters of options.Replica.
// End ctx, and let the Tasks finish, before the same process calls Register with a new Factory.
func RegisterFollower(ctx context.Context, options Options) error {
	if options.Config == nil || options.Factory == nil || options.Replica == nil {
		return errors.New("the options need a Config, a Factory and a Replica")
	}
	if err := checkFactory(options.Factory, []API{Fleet}); err != nil {
		return err
	}
	s, err := newShared(ctx, options)
	if err != nil {
		return err
	}
	m, err := clients.NewManagement(s.core, options.systemNamespace())
	if err != nil {
		return err
	}
	setGate(ctx, m, s.local)
	return cluster.RegisterFollower(ctx, m, cluster.Options{
		Connections: s.connections, Charts: s.charts, Providers: s.providers, Replica: options.Replica.member,
	})
}

// MayPush reports whether the replica's Lease certainly lasts.
func (r *Replica) MayPush() bool { return r.member.Fence() }
