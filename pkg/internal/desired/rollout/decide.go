// Package rollout decides which clusters may receive a change now: partitions
// with their caps and gates, the removal limit, and when a wave is rolled back.
package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const defaultMaxNew = 50

// Member is one targeted cluster.
type Member struct {
	// Cluster is the cluster's ID, for messages.
	Cluster string
	// Partition is the index of the first listed partition that matches, or Unlisted.
	Partition int
	// Exists says that the cluster has a deployment.
	Exists bool
	// Current says that the desired revision has been released to it.
	Current bool
	// Available says that what was released is applied and ready. Drift does not count.
	Available bool
	// Ready is Available without drift.
	Ready bool
	// Paused members get a deployment, but nothing is released to it.
	Paused bool
	// Empty says that nothing has been released to it. Idle is such a member that waits for a window or the end of
	// a freeze, which takes up no place in maxUnavailable.
	Empty, Idle bool
	// ReadyAt is when it last became Ready, if that is known.
	ReadyAt time.Time
	// Held members cannot be written at all, as when their values do not render.
	Held bool
}

type Action int

const (
	// Keep leaves the released revision, or the lack of a deployment, as it is.
	Keep Action = iota
	// Stage creates a deployment with nothing released.
	Stage
	// Release gives the member the desired revision, creating its deployment if need be.
	Release
)

// Decision is one step of a rollout.
type Decision struct {
	// Actions has one entry per member.
	Actions    []Action
	Partitions []Partition

	NewlyCreated             int
	Unavailable              int
	MaxUnavailable           int
	UnavailablePartitions    int
	MaxUnavailablePartitions int

	// More says that only maxNew kept a deployment from being created.
	More bool
	// Waiting says what the first member that the strategy held back waits for.
	Waiting string
}

// Plan is the order and the pace in which clusters get a change, for a Bundle's partitions or a Rotation's waves.
type Plan struct {
	// Strategy may be nil.
	Strategy *fleet.RolloutStrategy
	// WhollyReady lets a partition start only when all before it are wholly Ready.
	WhollyReady bool
	// Gates belong to the listed partitions, in order. Those at the end may be left out.
	Gates []Gate
	// Now matters only to a gate with a soak.
	Now time.Time
}

// Decide takes one step of a plan without gates.
// With waves, a partition starts only when all before it are wholly Ready.
func Decide(strategy *fleet.RolloutStrategy, members []Member, waves bool) (Decision, error) {
	return Plan{Strategy: strategy, WhollyReady: waves}.Decide(members)
}

// Decide takes one step. Members are in the order of their clusters' names.
func (plan Plan) Decide(members []Member) (Decision, error) {
	s := step{members: members}
	if err := s.prepare(cmp.Or(plan.Strategy, &fleet.RolloutStrategy{})); err != nil {
		return Decision{}, err
	}
	// unready says which partition so far is not wholly Ready.
	var blocker, unready string
	for i := range s.Partitions {
		p := &s.Partitions[i]
		var gate Gate
		if i < len(plan.Gates) {
			gate = plan.Gates[i]
		}
		behind := s.lagging(p, func(m Member) bool { return m.Available })
		p.Unavailable = len(behind)
		if blocker == "" && gate.AfterReady && s.anyOutdated(s.Partitions[i:]) {
			blocker = unready
		}
		// A gate stays shut even if its own partition is empty, or a mistyped selector would let the change past it.
		if blocker == "" && gate.shut() && s.anyOutdated(s.Partitions[i:]) {
			blocker = gate.stop(p)
		}
		if blocker != "" {
			s.holdBack(p, blocker)
			continue
		}
		s.advance(p)
		exceeded := p.Unavailable > p.MaxUnavailable
		if exceeded {
			s.UnavailablePartitions++
		}
		notReady := s.lagging(p, func(m Member) bool { return m.Ready })
		if len(notReady) > 0 && unready == "" {
			unready = fmt.Sprintf("partition %q is not wholly Ready yet: %s", p.Name, status.List(notReady, 5))
		}
		switch {
		case len(notReady) == 0:
			blocker = gate.soak(p, plan.Now)
		case plan.WhollyReady || gate.Soak > 0:
			blocker = unready
		case exceeded && s.UnavailablePartitions > s.MaxUnavailablePartitions:
			blocker = fmt.Sprintf("partition %q has more than %d unavailable or outdated clusters: %s",
				p.Name, p.MaxUnavailable, status.List(behind, 5))
		}
	}
	return s.Decision, nil
}

type step struct {
	Decision
	members []Member
	maxNew  int
}

func (s *step) prepare(strategy *fleet.RolloutStrategy) (err error) {
	if s.maxNew = ptr.Deref(strategy.MaxNew, defaultMaxNew); s.maxNew < 0 {
		return fmt.Errorf("rolloutStrategy.maxNew: %d is negative", s.maxNew)
	}
	if s.MaxUnavailable, err = limit("maxUnavailable", strategy.MaxUnavailable, "100%", len(s.members)); err != nil {
		return err
	}
	if s.Partitions, err = partition(strategy, s.members); err != nil {
		return err
	}
	s.MaxUnavailablePartitions, err = limit("maxUnavailablePartitions",
		strategy.MaxUnavailablePartitions, "0", len(s.Partitions))
	if err != nil {
		return err
	}
	s.Actions = make([]Action, len(s.members))
	for _, m := range s.members {
		if m.Exists && !m.Available && !m.Idle {
			s.Unavailable++
		}
	}
	return nil
}

func (s *step) lagging(p *Partition, good func(Member) bool) (clusters []string) {
	for _, i := range p.Members {
		if m := s.members[i]; !m.Current || !good(m) {
			clusters = append(clusters, m.Cluster)
		}
	}
	return clusters
}

func (s *step) anyOutdated(partitions []Partition) bool {
	return slices.ContainsFunc(partitions, func(p Partition) bool {
		return slices.ContainsFunc(p.Members, func(i int) bool { return !s.members[i].Current })
	})
}

func (s *step) holdBack(p *Partition, blocker string) {
	for _, i := range p.Members {
		if m := s.members[i]; !m.Current && !m.Paused && !m.Held {
			s.wait("partition %q waits, because %s", p.Name, blocker)
			return
		}
	}
}

func (s *step) advance(p *Partition) {
	p.Progress = Updating
	down := 0
	// New deployments come first: they are unavailable, and so use up the caps.
	for _, i := range p.Members {
		if m := s.members[i]; (m.Exists && !m.Available || !m.Exists && !m.Held && s.create(i)) && !m.Idle {
			down++
		}
	}
	for _, i := range p.Members {
		m := s.members[i]
		switch {
		case !m.Exists || m.Current || m.Paused || m.Held:
		case !m.Available:
			s.Actions[i] = Release
		case s.MaxUnavailable == 0 || p.MaxUnavailable == 0:
			s.wait("maxUnavailable is 0 for partition %q, so no healthy cluster may be updated; "+
				"set it to 1 or more", p.Name)
		case s.Unavailable >= s.MaxUnavailable:
			s.wait("%d clusters are unavailable, and maxUnavailable is %d", s.Unavailable, s.MaxUnavailable)
		case down >= p.MaxUnavailable:
			s.wait("%d clusters of partition %q are unavailable, and its maxUnavailable is %d",
				down, p.Name, p.MaxUnavailable)
		default:
			s.Actions[i] = Release
			s.Unavailable++
			down++
		}
	}
}

func (s *step) create(i int) bool {
	switch {
	case s.maxNew == 0:
		s.wait("maxNew is 0, so no deployment may be created; set it to 1 or more")
		return false
	case s.NewlyCreated >= s.maxNew:
		s.More = true
		return false
	}
	if s.NewlyCreated++; !s.members[i].Idle {
		s.Unavailable++
	}
	if s.Actions[i] = Release; s.members[i].Paused {
		s.Actions[i] = Stage
	}
	return true
}

func (s *step) wait(format string, args ...any) {
	if s.Waiting == "" {
		s.Waiting = fmt.Sprintf(format, args...)
	}
}
