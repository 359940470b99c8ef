package web

import (
	"slices"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rotation"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

var (
	stateNewContent = state{toneOK, "New content"}
	stateOldContent = state{toneIdle, "Old content"}
)

func rotationTally(updated, all int) (t tally) {
	t.add(stateNewContent, updated)
	t.add(stateOldContent, all-updated)
	return t
}

// rotationWaves says of each of a source's clusters whether it still has older content.
func (r request) rotationWaves(s *source, acting *drover.Rotation) (waves []*wave) {
	status := acting.Status
	for i, reported := range status.Waves {
		w := &wave{Name: reported.Name, State: phaseState(reported.Phase)}
		if i < len(acting.Spec.Waves) {
			w.Gates = gates(acting.Spec.Waves[i].Approval, reported.Approved, string(acting.Spec.Waves[i].Soak))
		}
		if reported.Phase == drover.Soaking && reported.SoakUntil != nil {
			w.SoakUntil = &reported.SoakUntil.Time
		}
		waves = append(waves, w)
	}
	for id := range s.clusterIDs() {
		cluster := r.clusters.Get(id)
		if cluster == nil {
			continue
		}
		// A selector that is invalid is the Rotation's failure.
		i, _ := rotation.WaveOf(&acting.Spec, cluster, r.clusters.GroupsIn(cluster.Namespace))
		if i >= len(waves) {
			continue
		}
		content := stateOldContent
		switch reported := status.Waves[i]; reported.UpdatedClusters {
		case reported.Clusters:
			content = stateNewContent
		case 0:
		default:
			content = r.reportedContent(s.Ref, cluster, status.Version)
		}
		m := member{ID: id, State: content, Behind: content != stateNewContent}
		if slices.ContainsFunc(status.WaitingFor, func(w drover.WaitingCluster) bool { return w.Cluster == id }) {
			m.State.Tone = toneBusy
			if waves[i].State.Tone == toneBad {
				m.State.Tone = toneBad
			}
		}
		waves[i].add(m)
	}
	return waves
}

// reportedContent goes by a cluster's deployments, which not every user may read.
func (r request) reportedContent(source live.Ref, cluster *fleet.Cluster, version string) state {
	if cluster.Status.Namespace == "" {
		return stateOldContent
	}
	deployments, err := live.List[fleet.BundleDeployment](r.view, cluster.Status.Namespace)
	if err != nil {
		return stateUnknown
	}
	content := stateOldContent
	for _, bd := range deployments {
		for _, held := range bd.Status.Copies {
			from := desired.SourceOfHeld(bd.Labels[fleet.LabelBundleNamespace], held)
			if (live.Ref{Kind: from.Kind, Namespace: from.Namespace, Name: from.Name}) != source {
				continue
			}
			if held.Version != version {
				return stateOldContent
			}
			content = stateNewContent
		}
	}
	return content
}

// plainCopies is for a source without a Rotation, whose copies follow it wherever a deployer may write.
func (r request) plainCopies(s *source) *wave {
	troubled := map[string]bool{}
	for _, u := range s.Uses {
		bundle, _ := live.Get[fleet.Bundle](r.view, u.Bundle.Namespace, u.Bundle.Name)
		if bundle == nil {
			continue
		}
		for _, group := range bundle.Status.Running {
			if group.State == fleet.ErrApplied || group.NotInstalled || bundle.Status.Waits.Freeze != nil {
				for _, name := range group.Clusters {
					id := live.ClusterID(bundle.Namespace, name)
					_, gets := slices.BinarySearch(u.Clusters, id)
					troubled[id] = troubled[id] || gets
				}
			}
		}
	}
	w := &wave{Name: "All clusters"}
	for id := range s.clusterIDs() {
		m := member{ID: id, State: state{toneOK, "Follows the source"}}
		switch cluster := r.clusters.Get(id); {
		case cluster != nil && cluster.Unreachable() != "":
			m.State = stateUnreachable
		case cluster != nil && cluster.Status.Hold != nil:
			m.State = holdState(cluster.Status.Hold.Reason)
		case troubled[id]:
			m.State = state{toneIdle, "May be old or missing"}
		}
		m.Behind = m.State.Tone != toneOK
		w.add(m)
	}
	w.State = w.Tally.worst()
	return w
}
