package rotation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/window"
)

// Inputs are all that one step of a Rotation depends on, beside its state.
type Inputs struct {
	Rotation *drover.Rotation
	// Version is that of the source's content, and is empty if the source cannot be read.
	Version string
	// Refusal says what is wrong with the spec or the source. With it, no cluster is given other content than it has.
	Refusal error
	// Members are in the order of their clusters' names.
	Members []Member
	// Holds says, by the index of a wave, why it cannot start.
	Holds map[int]string
	// Contents are those at hand. One that is lost cannot be returned to.
	Contents Contents

	Now time.Time
	// Since is when this server first saw the Rotation. Until its deployers have reported again, nobody is late.
	Since time.Time
}

func (in *Inputs) deadline() time.Duration {
	deadline, _ := in.Rotation.Spec.ProgressDeadline.Parse() // Validate reports the error.
	return cmp.Or(deadline, rollout.DefaultDeadline)
}

// Advance returns the next state, and when time alone can change that. The time is zero if it cannot.
func Advance(before *State, in Inputs) (next *State, recheck time.Time) {
	s := *before
	s.Restart, s.Waves, s.Clusters = in.Rotation.Spec.Restart, map[string]WaveState{}, map[string]ClusterState{}
	maps.Copy(s.Waves, before.Waves)
	for _, m := range in.Members {
		if cluster, known := before.Clusters[m.Namespace]; known {
			s.Clusters[m.Namespace] = cluster
		}
	}
	retry := in.Rotation.Annotations[drover.AnnotationRetry]
	if in.Version != "" {
		if in.Version != s.Target || s.Stop != nil && retry != s.Retry && retry != "" {
			start(&s, in)
		}
		s.Retry = retry
	}

	if !s.returning() && in.Refusal == nil {
		resume(&s, in)
		if s.Stop == nil {
			recheck = judge(&s, in)
		}
		if s.Stop == nil {
			recheck = window.Earlier(recheck, release(&s, in))
		} else if _, kept := in.Contents[s.Complete]; kept && in.Rotation.Spec.OnFailure == drover.Rollback {
			s.Stop = &Stop{RolledBack: true, Wave: s.Stop.Wave, Cause: s.Stop.Cause, Generation: s.Stop.Generation}
		}
	}
	if s.returning() {
		return &s, goBack(&s, in)
	}
	admit(&s, in)
	return &s, recheck
}

// start begins at the first wave. Every cluster keeps what it has until its turn comes.
func start(s *State, in Inputs) {
	for _, m := range in.Members {
		if version := s.VersionFor(m.Namespace); version != "" {
			s.Clusters[m.Namespace] = ClusterState{Version: version, Checked: s.Clusters[m.Namespace].Checked}
		}
	}
	s.Target, s.Stop, s.Waves = in.Version, nil, map[string]WaveState{}
	s.Attempt++
}

// resume lifts a halt once the spec has been edited, as to allow more time. A failure that lasts halts it again.
func resume(s *State, in Inputs) {
	if s.Stop == nil || s.Stop.Generation == in.Rotation.Generation || in.Rotation.Spec.OnFailure == drover.Rollback {
		return
	}
	s.Stop = nil
	for namespace, cluster := range s.Clusters {
		cluster.Since = time.Time{}
		s.Clusters[namespace] = cluster
	}
}

// judge stops the rotation if a cluster has failed with the target, or is late. It returns the next deadline.
func judge(s *State, in Inputs) (recheck time.Time) {
	names := WaveNames(&in.Rotation.Spec)
	updates := make([][]rollout.Update, len(names))
	for _, m := range in.Members {
		cluster := s.Clusters[m.Namespace]
		if cluster.Version != s.Target || cluster.Passed {
			continue
		}
		if offline := m.Cluster.Unreachable() != ""; cluster.Since.IsZero() || cluster.Offline && !offline {
			cluster.Since, cluster.Offline = in.Now, offline
		}
		cluster.followHold(m, in.Now)
		health := m.health(cluster, s.Target)
		switch late := cluster.Since.Add(in.deadline()); {
		case health.ready():
			cluster.WasReady = true
		case !health.counts:
			// It is reported as late all the same.
			if late.After(in.Now) {
				recheck = window.Earlier(recheck, late)
			}
		default:
			if cluster.WasReady && !cluster.Relapsed {
				cluster.Since, cluster.Relapsed = in.Now, true
			}
			update := rollout.Update{Cluster: m.ID(), Since: cluster.Since, Failed: health.failed, Message: health.message}
			updates[m.Wave] = append(updates[m.Wave], update)
		}
		s.Clusters[m.Namespace] = cluster
	}

	graceEnds := in.Since.Add(min(rollout.RetryGrace, in.deadline()))
	for wave, name := range names {
		switch verdict := (rollout.Waves{Deadline: in.deadline()}).Judge(updates[wave], in.Now); {
		case verdict.Late && in.Now.Before(graceEnds):
			recheck = window.Earlier(recheck, graceEnds)
		case verdict.Cause != "":
			s.Stop = &Stop{Wave: name, Cause: verdict.Cause, Generation: in.Rotation.Generation}
			return time.Time{}
		case verdict.Recheck > 0:
			recheck = window.Earlier(recheck, in.Now.Add(verdict.Recheck))
		}
	}
	return recheck
}

// followHold notes whether the cluster is held, and starts its deadline again when that ends.
func (c *ClusterState) followHold(m Member, now time.Time) {
	held, _ := m.hold()
	if c.Held && held == nil {
		c.Since = now
	}
	c.Held = held != nil
}

var wavePhases = map[rollout.Progress]drover.Phase{
	rollout.Blocked: drover.Pending, rollout.Held: drover.Pending, rollout.AwaitingApproval: drover.AwaitingApproval,
	rollout.Updating: drover.Progressing, rollout.Soaking: drover.Soaking, rollout.Done: drover.Complete,
}

// release gives the target to the clusters whose turn it is, and makes it the complete content after the last wave.
// It returns when a soak or a new deadline ends.
func release(s *State, in Inputs) (recheck time.Time) {
	names := WaveNames(&in.Rotation.Spec)
	for _, name := range names {
		if in.Rotation.Annotations[drover.AnnotationApprove] == s.approvalToken(name) {
			wave := s.Waves[name]
			wave.Approved = true
			s.Waves[name] = wave
		}
	}
	// A new cluster has nothing to update. It gets what its wave has afterwards.
	known := slices.DeleteFunc(slices.Clone(in.Members), func(m Member) bool { return s.VersionFor(m.Namespace) == "" })
	members := make([]rollout.Member, len(known))
	for i, m := range known {
		cluster := s.Clusters[m.Namespace]
		current := cluster.Version == s.Target
		// What was broken before the rotation touched it takes up no place in maxUnavailable.
		ready := cluster.Passed || !current && len(cluster.Checked) == 0 || m.health(cluster, s.Target).ready()
		_, held := m.hold()
		members[i] = rollout.Member{
			Cluster: m.ID(), Partition: m.Wave, Exists: true, Current: current, Available: ready, Ready: ready,
			Paused: held,
		}
	}
	plan := planOf(s, in, known)
	decision, err := plan.Decide(members)
	if err != nil {
		// Validate has checked every limit.
		panic(fmt.Sprintf("planning the waves of a valid Rotation: %v", err))
	}

	for i, m := range known {
		if decision.Actions[i] == rollout.Release {
			s.Clusters[m.Namespace] = ClusterState{
				Version: s.Target, Checked: m.withReadyDeployments(s.Clusters[m.Namespace].Checked),
				Since: in.Now, Offline: m.Cluster.Unreachable() != "",
			}
			recheck = in.Now.Add(in.deadline())
		}
	}
	waves, done := map[string]WaveState{}, true
	for i, p := range decision.Partitions {
		waves[names[i]] = WaveState{
			Phase: wavePhases[p.Progress], Approved: s.Waves[names[i]].Approved, ReadySince: p.ReadySince,
		}
		if done = done && p.Progress == rollout.Done; p.Progress == rollout.Soaking {
			recheck = window.Earlier(recheck, p.ReadySince.Add(plan.Gates[i].Soak))
		}
		for _, member := range p.Members {
			if cluster := s.Clusters[known[member].Namespace]; p.Progress == rollout.Done {
				s.Clusters[known[member].Namespace] = ClusterState{Version: s.Target, Checked: cluster.Checked, Passed: true}
			}
		}
	}
	if s.Waves = waves; done {
		s.Complete, s.Waves, s.Clusters = s.Target, nil, nil
	}
	return recheck
}

// planOf turns the waves into the partitions and gates of the engine that Bundles use.
func planOf(s *State, in Inputs, members []Member) rollout.Plan {
	strategy := &fleet.RolloutStrategy{AutoPartitionSize: new(intstr.FromInt32(0))}
	plan := rollout.Plan{Strategy: strategy, WhollyReady: true, Now: in.Now}
	names := WaveNames(&in.Rotation.Spec)
	for i, wave := range in.Rotation.Spec.Waves {
		partition := fleet.Partition{Name: names[i], MaxUnavailable: wave.MaxUnavailable}
		strategy.Partitions = append(strategy.Partitions, partition)
		state := s.Waves[names[i]]
		gate := rollout.Gate{Hold: in.Holds[i], NeedsApproval: wave.Approval && !state.Approved, ReadySince: state.ReadySince}
		// A wave soaks once, and again only for a cluster that has moved into it.
		if slices.ContainsFunc(members, func(m Member) bool { return m.Wave == i && !s.Clusters[m.Namespace].Passed }) {
			gate.Soak, _ = wave.Soak.Parse()
		}
		plan.Gates = append(plan.Gates, gate)
	}
	return plan
}

// goBack follows the clusters that return to the complete content, all at once, until each is Ready with it.
// It returns when the next of them is late.
func goBack(s *State, in Inputs) (recheck time.Time) {
	for _, m := range in.Members {
		cluster, known := s.Clusters[m.Namespace]
		if !known {
			continue
		}
		untouched := cluster.Version == s.Complete && cluster.Since.IsZero() && len(cluster.Checked) == 0
		if cluster.Version != s.Complete || cluster.Since.IsZero() {
			cluster = ClusterState{Version: s.Complete, Checked: cluster.Checked, Since: in.Now}
		}
		cluster.followHold(m, in.Now)
		if untouched || m.health(cluster, s.Target).ready() {
			delete(s.Clusters, m.Namespace)
			continue
		}
		s.Clusters[m.Namespace] = cluster
		if late := cluster.Since.Add(in.deadline()); late.After(in.Now) {
			recheck = window.Earlier(recheck, late)
		}
	}
	return recheck
}

// admit gives each new cluster what its wave has.
func admit(s *State, in Inputs) {
	names := WaveNames(&in.Rotation.Spec)
	counts := map[int]map[string]int{}
	for _, m := range in.Members {
		if counts[m.Wave] == nil {
			counts[m.Wave] = map[string]int{}
		}
		if version := s.VersionFor(m.Namespace); version != "" {
			counts[m.Wave][version]++
		}
	}
	versions := s.Versions()
	for _, m := range in.Members {
		if s.VersionFor(m.Namespace) != "" {
			continue
		}
		cluster := ClusterState{Version: s.Complete}
		switch phase := s.Waves[names[m.Wave]].Phase; {
		case phase == drover.Complete, s.Stop == nil && (phase == drover.Progressing || phase == drover.Soaking):
			// It had nothing that could break, so it neither holds its wave up nor fails it.
			cluster = ClusterState{Version: s.Target, Passed: true}
		default:
			for _, version := range versions {
				if counts[m.Wave][version] > counts[m.Wave][cluster.Version] {
					cluster.Version = version
				}
			}
		}
		s.Clusters[m.Namespace] = cluster
	}
}
