package cluster

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/naming"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/kube/applyset"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/work"
)

const purposeStaged = "staged-copies"

// stager copies the Secrets and ConfigMaps that a cluster's deployments list into its cluster namespace.
type stager struct {
	*clients.Management
	// queue is keyed by cluster namespace.
	queue *work.Queue[string]
	// synced is set once every cache has been filled.
	synced atomic.Bool
}

func newStager(ctx context.Context, m *clients.Management) *stager {
	s := &stager{Management: m}
	s.queue = work.New(ctx, m.QueueOptions("staging", workers), s.stage)
	return s
}

// enqueue does nothing before the caches are filled. Each Cluster is reconciled after that, which stages too.
func (s *stager) enqueue(clusterNamespace string) {
	if s.synced.Load() {
		s.queue.Add(clusterNamespace)
	}
}

func (s *stager) sourceChanged(source applyset.Key) {
	for _, bd := range s.DeploymentsCopying(source.Kind, source.Namespace, source.Name) {
		s.enqueue(bd.Namespace)
	}
}

// use is one deployment's need of a source.
type use struct {
	source applyset.Key
	// listed is false for a source that only the deployment's status names. An agent
	// writes that, so it can keep a copy staged, but never have a new one staged.
	listed bool
}

func sourcesOf(bd *fleet.BundleDeployment) (uses []use) {
	if bd == nil {
		return nil
	}
	add := func(kind, name string, listed bool) {
		if kind, known := desired.CopyKind(kind); known {
			source := applyset.Key{Kind: kind, Namespace: bd.Labels[fleet.LabelBundleNamespace], Name: name}
			uses = append(uses, use{source, listed})
		}
	}
	for _, entry := range desired.StagedEntries(bd) {
		add(entry.Kind, entry.Name, true)
	}
	for _, held := range bd.Status.Copies {
		add(held.Kind, held.Name, false)
	}
	return uses
}

// stage applies the set that holds one copy of each source that the cluster's deployments need.
func (s *stager) stage(ctx context.Context, clusterNamespace string) error {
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
	listed := map[applyset.Key]bool{}
	for _, bd := range s.Deployments.In(clusterNamespace) {
		for _, u := range sourcesOf(bd) {
			listed[u.source] = listed[u.source] || u.listed
		}
	}

	var members []applyset.Member
	sources := map[applyset.Key]applyset.Key{}
	for key, isListed := range listed {
		blank := desired.BlankCopy(key.Kind, clusterNamespace, naming.StagedCopy(key.Kind, key.Namespace, key.Name))
		sources[applyset.KeyOf(blank)] = key
		staged := live[applyset.KeyOf(blank)]
		// The Bundle reports a source that is missing or refused.
		switch source, err := desired.ReadCopySource(s.Reader(), key.Kind, key.Namespace, key.Name); {
		case staged == nil && (err != nil || !isListed):
			members = append(members, applyset.Member{Object: blank, Hold: true})
		case err != nil:
			members = append(members, applyset.Member{Object: desired.WithdrawnCopy(staged)})
		default:
			always := func(applyset.Object) bool { return true }
			members = append(members, applyset.Member{Object: desired.StagedCopy(source, clusterNamespace), Exact: true, Adopt: always})
		}
	}
	result, err := s.Sets.Apply(ctx, set, members)
	if err == nil {
		err = result.Err()
	}
	if ctx.Err() == nil {
		failures := map[applyset.Key]string{}
		for key, failure := range result.Failed {
			if source, needed := sources[key]; needed {
				failures[source] = failure.Error()
			}
		}
		s.Unstaged.Set(clusterNamespace, failures)
	}
	if err != nil && ctx.Err() == nil {
		s.Recorder.Eventf(cluster, corev1.EventTypeWarning, "StagingFailed", "Staging copies failed, and is retried: %v", err)
	}
	return err
}
