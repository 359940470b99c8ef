// Package cluster gives each Cluster its namespace, its staged copies and, if it is pushed to, its deployer.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/credential"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/controllers/rotation"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/deployer/connection"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
	"github.com/drover-io/drover/pkg/internal/kube/replicas"
	"github.com/drover-io/drover/pkg/internal/source"
)

const workers = 16

type Options struct {
	Connections *connection.Pool
	// Management is the connection to the management cluster.
	Management *connection.Shared
	Charts     *source.Charts
	Rotations  *rotation.Gate
	// Replica, if set, says which clusters this process pushes to. Without it, that is all.
	Replica *replicas.Member
	// Providers are those that a Cluster may name.
	Providers *credential.Providers
	// SkipLocal leaves creating the local Cluster to the host.
	SkipLocal bool
	// LocalAgentNamespace is the agentNamespace that the local Cluster is created with.
	LocalAgentNamespace string
}

// state is what is kept of a Cluster between reconciles.
type state struct {
	agent agentState
	// stagedFor is what staging was last asked for with. The stager watches all else that it reads.
	stagedFor stagingInputs
}

// stagingInputs is what the stager reads of a Cluster.
type stagingInputs struct {
	identity     string
	pushed, held bool
	agentFormat  int
}

type reconciler struct {
	*clients.Management
	controller  *controller.Controller[fleet.Cluster, fleet.ClusterStatus, state]
	namespaces  *namespaces
	deployers   *deployers
	stager      *stager
	heartbeats  *heartbeats
	uninstalled uninstalled
	metadata    metadata.Interface
}

// Register adds the Cluster and Schedule controllers.
func Register(ctx context.Context, m *clients.Management, options Options) error {
	metadataClient, err := metadata.NewForConfig(m.Config)
	if err != nil {
		return err
	}
	heartbeats, err := newHeartbeats(ctx, m, options.Management)
	if err != nil {
		return err
	}
	r := &reconciler{
		heartbeats:  heartbeats,
		Management:  m,
		metadata:    metadataClient,
		namespaces:  newNamespaces(ctx, m, options),
		stager:      newStager(ctx, m, options.Rotations),
		uninstalled: newUninstalled(),
	}
	r.controller = controller.New(ctx, controller.Config[fleet.Cluster, fleet.ClusterStatus, state]{
		Client: m.Clusters,
		Queue:  m.QueueOptions("clusters", workers),
		Status: controller.StatusConfig[fleet.Cluster, fleet.ClusterStatus]{
			Of:         func(cluster *fleet.Cluster) *fleet.ClusterStatus { return &cluster.Status },
			Conditions: func(s *fleet.ClusterStatus) []fleet.Condition { return s.Conditions },
			// The watch on deployments collects their changes already.
			Delay:    controller.NoDelay[fleet.Cluster],
			Recorder: m.Recorder,
			Written:  r.recordChanges,
		},
		SetFinalizers:  m.Clusters.SetFinalizers,
		FleetFinalizer: fleet.FleetFinalizerCluster,
		Reconcile:      r.reconcile,
		Finalize:       r.finalize,
		Gone:           r.gone,
	})
	r.deployers = newDeployers(ctx, m, options)
	r.deployers.enqueue = r.controller.Add
	return errors.Join(registerSchedules(ctx, m), r.watch(ctx))
}

func keyOf(cluster *fleet.Cluster) cache.ObjectName { return cache.MetaObjectToName(cluster) }

// reconcile provides the cluster namespace, runs the deployer or listens for the agent, and returns the Cluster's status.
func (r *reconciler) reconcile(ctx context.Context, cluster *fleet.Cluster, last *state) (*fleet.ClusterStatus, error) {
	seen := observed{namespace: naming.ClusterNamespace(cluster.Namespace, cluster.Name)}
	if seen.hold = r.HoldOfCluster(cluster, time.Now()); !seen.hold.Recheck.IsZero() {
		r.controller.AddAfter(keyOf(cluster), untilChange(seen.hold.Recheck))
	}
	seen.identity, seen.namespaceErr = r.namespaces.provide(ctx, cluster)
	// Deployments are stamped with the identity in the cache, and the deployer and the stager read it there too.
	cached := r.Clusters.Cached(cluster.Namespace, cluster.Name)
	identityStored := cluster.Identity() == seen.identity && cached != nil && cached.Identity() == seen.identity

	var heartbeatErr error
	if IsPushed(cluster) {
		installation, err := r.deployers.installation(ctx)
		if err != nil {
			return nil, err
		}
		switch {
		case !identityStored || seen.identity == "":
			r.deployers.stop(seen.namespace)
		case r.deployers.serves(cluster):
			seen.contact = r.deployers.run(cluster, installation)
		default:
			seen.push, seen.contact = cluster.Status.Push, r.deployers.contactElsewhere(cluster)
		}
	} else {
		r.deployers.stop(seen.namespace)
		var until time.Time
		seen.contact, until, heartbeatErr = r.heartbeats.contact(ctx, cluster, &last.agent)
		r.controller.AddAt(keyOf(cluster), until)
		seen.heartbeatSeconds = r.heartbeats.secondsFor(cluster)
		seen.otherClusters = lookUpOtherClusters(r.Management, cluster)
	}
	staging := stagingInputs{seen.identity, IsPushed(cluster), cluster.Status.Hold != nil, cluster.Status.Agent.Format}
	if !identityStored {
		last.stagedFor = stagingInputs{}
	} else if seen.identity == "" || last.stagedFor != staging {
		last.stagedFor = staging
		r.stager.queue.Add(seen.namespace)
	}

	// These are read first, so that none of them is among the deployments.
	seen.uninstalled = r.uninstalled.in(seen.namespace)
	seen.deployments = r.Deployments.In(seen.namespace)
	drainErr := drainStranded(r.Management, cluster, seen.deployments)
	var confirmErr error
	seen.unconfirmed, confirmErr = findUnconfirmed(ctx, r.metadata, cluster, seen)
	next := statusFor(cluster, seen, time.Now())
	r.uninstalled.forgetHandled(seen.uninstalled, cluster.Status.KnownBundles, next.KnownBundles)
	if IsPushed(cluster) && answers(seen.contact) {
		r.controller.AddAt(keyOf(cluster), next.Agent.LastSeen.Add(lastSeenEvery))
	}
	return next, cmp.Or(confirmErr, drainErr, heartbeatErr, seen.namespaceErr)
}

// finalize deletes the cluster namespace of a Cluster that is being deleted. Its workloads stay as they are.
func (r *reconciler) finalize(_ context.Context, cluster *fleet.Cluster, _ *state) (*fleet.ClusterStatus, bool, error) {
	clusterNamespace := naming.ClusterNamespace(cluster.Namespace, cluster.Name)
	r.stopServing(clusterNamespace)
	if err := r.namespaces.delete(r.Namespaces.Cached("", clusterNamespace), keyOf(cluster)); err != nil {
		next := cluster.Status
		status.SetError(&next.Conditions, fleet.ConditionReady, cluster.Generation,
			fmt.Errorf("deleting the cluster namespace %s failed, and is retried: %w", clusterNamespace, err))
		return &next, false, err
	}
	return nil, true, nil
}

// gone also has the cluster namespace deleted, if the Cluster went without its finalizer.
func (r *reconciler) gone(_ context.Context, key cache.ObjectName, _ *state) error {
	clusterNamespace := naming.ClusterNamespace(key.Namespace, key.Name)
	r.stopServing(clusterNamespace)
	r.namespaces.queue.Add(clusterNamespace)
	return nil
}

func (r *reconciler) stopServing(clusterNamespace string) {
	r.deployers.stop(clusterNamespace)
	r.Unstaged.Set(clusterNamespace, nil)
	r.uninstalled.forgetHandled(r.uninstalled.in(clusterNamespace), nil, nil)
}

// recordChanges records the Events that no failing condition stands for.
func (r *reconciler) recordChanges(old, now *fleet.Cluster) {
	if was, is := old.Status.ClusterUID, now.Status.ClusterUID; was != "" && was != is {
		r.Recorder.Eventf(now, corev1.EventTypeWarning, deployer.ReasonClusterReplaced,
			"The cluster has been rebuilt or replaced (the UID of kube-system is %s, and was %s): "+
				"its releases and copies are deployed again", is, was)
	}
	if held := now.Held(); held != "" && held != old.Held() {
		r.Recorder.Event(now, corev1.EventTypeWarning, fleet.ConditionHeld, held)
	}
}
