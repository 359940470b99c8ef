package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/controllers/rotation"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const purposeStaged = "staged-copies"

// stager copies the Secrets and ConfigMaps that a cluster's deployments list into its cluster namespace.
type stager struct {
	*clients.Management
	rotations *rotation.Gate
	// queue is keyed by cluster namespace.
	queue *work.Queue[string]
	// started is set by the first run.
	started atomic.Bool
}

func newStager(ctx context.Context, m *clients.Management, rotations *rotation.Gate) *stager {
	s := &stager{Management: m, rotations: rotations}
	s.queue = work.New(ctx, m.QueueOptions("staging", workers), s.stage)
	return s
}

// enqueue does nothing before the first run. Each Cluster's first reconcile has it staged, at that time or later.
func (s *stager) enqueue(clusterNamespace string) {
	if s.started.Load() {
		s.queue.Add(clusterNamespace)
	}
}

// watch queues a cluster namespace when a source of its deployments, or one of its staged copies, changes.
func (s *stager) watch(ctx context.Context) error {
	copyChanged := func(old, now applyset.Object) {
		if obj := clients.Either(old, now); desired.IsStagedCopy(obj) {
			s.enqueue(obj.GetNamespace())
		}
	}
	return errors.Join(
		clients.Observe(ctx, s.Secrets.Informer(), copyChanged),
		clients.Observe(ctx, s.ConfigMaps.Informer(), copyChanged),
		s.ObserveCopySources(ctx, func(source desired.CopySource) {
			for _, bd := range s.DeploymentsCopying(source.Kind, source.Namespace, source.Name) {
				s.enqueue(bd.Namespace)
			}
		}),
		s.rotations.Watch(ctx, s.enqueue),
	)
}

// stage applies the set that holds one copy of each source and set of keys that the cluster's deployments need.
func (s *stager) stage(ctx context.Context, clusterNamespace string) error {
	s.started.Store(true)
	cluster := s.ClusterOf(clusterNamespace)
	if cluster == nil || cluster.Identity() == "" {
		s.Unstaged.Set(clusterNamespace, nil)
		return nil
	}
	set := applyset.Set{
		Purpose: purposeStaged, Owner: fleet.GroupVersion.WithKind("Cluster"), Namespace: cluster.Namespace, Name: cluster.Name,
	}
	live, err := s.Sets.Members(ctx, set)
	if err != nil {
		return err
	}
	keyOf := func(source desired.CopySource) applyset.Key {
		return applyset.Key{Kind: source.Kind, Namespace: clusterNamespace, Name: source.StagedName()}
	}
	deployments := s.Deployments.In(clusterNamespace)
	withheld, recheck := withheldSources(s.Management, cluster, deployments)
	if recheck {
		s.queue.AddAfter(clusterNamespace, unmarkedRecheck)
	}
	needed := desired.SourcesToStage(deployments, func(source desired.CopySource) bool {
		staged := live[keyOf(source)]
		return staged != nil && !desired.IsWithdrawnCopy(staged)
	})

	var members []applyset.Member
	sources, failures := map[applyset.Key]desired.CopySource{}, map[desired.CopySource]string{}
	for source, isListed := range needed {
		key := keyOf(source)
		sources[key] = source
		staged := live[key]
		hold := applyset.Member{Object: desired.BlankCopy(key.Kind, key.Namespace, key.Name), Hold: true}
		if staged == nil && !isListed || staged != nil && withheld[source] {
			members = append(members, hold)
			continue
		}
		staging, err := s.rotations.Stage(source, clusterNamespace, staged)
		if staging.Problem != nil {
			failures[source] = staging.Problem.Error()
		}
		if staging.Recheck > 0 {
			s.queue.AddAfter(clusterNamespace, staging.Recheck)
		}
		// The Bundle reports a source that is missing or refused, or lacks a key.
		switch {
		case err != nil && staged != nil:
			members = append(members, applyset.Member{Object: desired.WithdrawnCopy(staged)})
		case staging.Copy == nil:
			members = append(members, hold)
		default:
			always := func(applyset.Object) bool { return true }
			members = append(members, applyset.Member{Object: staging.Copy, Exact: true, Adopt: always})
		}
	}
	result, err := s.Sets.Apply(ctx, set, members)
	if err = cmp.Or(err, result.Err()); ctx.Err() != nil {
		return err
	}
	for key, failure := range result.Failed {
		if source, found := sources[key]; found {
			failures[source] = failure.Error()
		}
	}
	s.Unstaged.Set(clusterNamespace, failures)
	if err != nil {
		s.Recorder.Eventf(cluster, corev1.EventTypeWarning, "StagingFailed",
			"Staging copies failed, and is retried: %v", err)
	}
	return err
}

// unmarkedRecheck is how soon a hold that no spec shows is looked at again, since no event may say when it ends.
const unmarkedRecheck = 2 * time.Second

// withheldSources returns the sources whose staged copies have to stay as they are, and whether to ask again soon.
//
// It is the deployer that keeps new content from a held release, since only it knows who shares a copy. So content is
// withheld here only from a deployer that may not know of the hold: it has yet to report on it, or is too old to.
func withheldSources(m *clients.Management, cluster *fleet.Cluster, deployments []*fleet.BundleDeployment) (
	withheld map[desired.CopySource]bool, recheck bool,
) {
	if IsPushed(cluster) {
		// Its deployer reads the same caches.
		return nil, false
	}
	withheld = map[desired.CopySource]bool{}
	for _, bd := range deployments {
		uses := desired.CopyUses(bd)
		if len(uses) == 0 || m.HoldOf(bd) == nil ||
			knowsOfHold(bd) && cluster.Status.Agent.Format >= fleet.AgentFormatHolds {
			continue
		}
		recheck = recheck || bd.Spec.Hold == nil
		for _, use := range uses {
			withheld[use.Source] = true
		}
	}
	return withheld, recheck
}

// knowsOfHold reports whether a deployer has seen the spec's hold. It reports nothing on a deployment that is deleted.
func knowsOfHold(bd *fleet.BundleDeployment) bool {
	return bd.Spec.Hold != nil && (bd.Status.ObservedGeneration == bd.Generation || bd.DeletionTimestamp != nil)
}

// withholdingChanged reports whether a change of a deployment may change the result of withheldSources.
func withholdingChanged(old, now *fleet.BundleDeployment) bool {
	return old != nil && now != nil && len(desired.CopyUses(now)) > 0 &&
		((old.Spec.Hold == nil) != (now.Spec.Hold == nil) || knowsOfHold(old) != knowsOfHold(now))
}
