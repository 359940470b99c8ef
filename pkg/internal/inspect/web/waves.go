package web

import (
	"cmp"
	"slices"
	"strings"
	"time"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/inspect/inventory"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// wave is a partition of a Bundle, or a wave of a Rotation.
type wave struct {
	Name  string
	State state
	// Gates say what it waits for, besides the waves before it.
	Gates     []string
	SoakUntil *time.Time
	Tally     tally
	// Members have the most urgent first.
	Members []member
}

// member is one cluster of a wave.
type member struct {
	// ID is namespace/name.
	ID      string
	State   state
	Wave    string
	Version string
	Behind  bool

	leaving bool
}

func (m member) compare(other member) int {
	return cmp.Or(m.State.compare(other.State), cmp.Compare(m.ID, other.ID))
}

type rolloutPicture struct {
	// Bundle is set if the release has several.
	Bundle link
	Waves  []*wave
}

// Dots is how many clusters each wave may draw.
func (p rolloutPicture) Dots() int { return max(12, 600/max(1, len(p.Waves))) }

// versionText is the commit and the chart's version that a cluster runs. Whether that lags is shown apart.
func versionText(running fleet.Running) string {
	running.Behind, running.Leaving = false, false
	return inventory.Describe(running)
}

func membersOf(bundle *fleet.Bundle, clusters *live.ClusterIndex) (members []member) {
	for _, group := range bundle.Status.Running {
		s, version := runningState(bundle, group, clusters), versionText(group.Running)
		for _, name := range group.Clusters {
			id := live.ClusterID(bundle.Namespace, name)
			members = append(members, member{
				ID: id, State: onCluster(s, clusters.Get(id)), Version: version,
				Behind: group.Behind, leaving: group.Leaving,
			})
		}
	}
	return members
}

// wavesOf sorts a Bundle's clusters into its partitions, as the server does.
func wavesOf(bundle *fleet.Bundle, clusters *live.ClusterIndex) []*wave {
	var members []member
	leaving := &wave{Name: "No longer targeted"}
	for _, m := range membersOf(bundle, clusters) {
		if m.leaving {
			leaving.add(m)
		} else {
			members = append(members, m)
		}
	}
	waves := partitionWaves(bundle)
	if strategy := bundle.Spec.RolloutStrategy; strategy != nil && len(strategy.Partitions) > 0 {
		for _, m := range members {
			waves[min(partitionOf(strategy, m.ID, clusters), len(waves)-1)].add(m)
		}
	} else {
		// Automatic partitions are runs of the clusters in the order of their names.
		slices.SortFunc(members, func(a, b member) int { return cmp.Compare(nameOf(a.ID), nameOf(b.ID)) })
		i := 0
		for _, m := range members {
			for i < len(waves)-1 && len(waves[i].Members) >= bundle.Status.Partitions[i].Count {
				i++
			}
			waves[i].add(m)
		}
	}
	for _, w := range waves {
		w.State = w.overall()
	}
	if leaving.State = leaving.Tally.worst(); len(leaving.Members) > 0 {
		waves = append(waves, leaving)
	}
	for _, w := range waves {
		slices.SortFunc(w.Members, member.compare)
	}
	return waves
}

func nameOf(id string) string { return id[strings.IndexByte(id, '/')+1:] }

// partitionWaves returns at least one wave, and no members.
func partitionWaves(bundle *fleet.Bundle) (waves []*wave) {
	listed := cmp.Or(bundle.Spec.RolloutStrategy, &fleet.RolloutStrategy{}).Partitions
	for i, partition := range bundle.Status.Partitions {
		w := &wave{Name: partition.Name}
		if partition.Phase != "" {
			w.State = phaseState(drover.Phase(partition.Phase))
		}
		if i < len(listed) {
			w.Gates = gates(listed[i].Approval, partition.Approved, listed[i].Soak)
		}
		if partition.Phase == fleet.PartitionSoaking && partition.SoakUntil != nil {
			w.SoakUntil = &partition.SoakUntil.Time
		}
		waves = append(waves, w)
	}
	if len(waves) == 0 || len(waves) == 1 && len(listed) == 0 {
		return []*wave{{Name: "All clusters"}}
	}
	return waves
}

func gates(approval, approved bool, soak string) (texts []string) {
	if approved {
		texts = append(texts, "approved")
	} else if approval {
		texts = append(texts, "needs approval")
	}
	if soak != "" {
		texts = append(texts, "soaks for "+soak)
	}
	return texts
}

// partitionOf returns an index past the listed partitions for a cluster that is in none, or is not known.
func partitionOf(strategy *fleet.RolloutStrategy, id string, clusters *live.ClusterIndex) int {
	if cluster := clusters.Get(id); cluster != nil {
		// A selector that is invalid is among the Bundle's failures.
		i, _ := desired.PartitionOf(strategy, desired.ClusterInputs{
			Cluster: cluster, Groups: clusters.GroupsIn(cluster.Namespace),
		})
		if i != rollout.Unlisted {
			return i
		}
	}
	return len(strategy.Partitions)
}

func (w *wave) add(m member) {
	m.Wave = w.Name
	w.Members = append(w.Members, m)
	w.Tally.add(m.State, 1)
}

// overall lets a failure outweigh the phase, and goes by the clusters where there is none.
func (w *wave) overall() state {
	switch worst := w.Tally.worst(); {
	case worst.Tone == toneBad:
		return worst
	case w.State != state{} && len(w.Members) > 0, w.State == stateApproval:
		return w.State
	case worst.Tone == toneBusy:
		return stateRollingOut
	case worst.Tone == toneAway:
		return stateOutOfReach(w.Tally.with(toneAway))
	default:
		return worst
	}
}
