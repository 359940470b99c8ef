package rotation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

const (
	// maxWaitingFor bounds status.waitingFor.
	maxWaitingFor = 20
	// reasonNotListed is that of Ready and TargetsMatched while nothing lists the source.
	reasonNotListed = "NotListed"
)

// StatusFor reports a state. s is nil for a Rotation that has none, and in.Refusal then says why. source may be nil.
func StatusFor(s *State, in Inputs, source metav1.Object) *drover.RotationStatus {
	r := in.Rotation
	next := &drover.RotationStatus{
		ObservedGeneration: r.Generation, ObservedRetry: r.Annotations[drover.AnnotationRetry],
		Conditions: r.Status.Conditions,
	}
	if source != nil {
		next.SourceUID, next.SourceResourceVersion = source.GetUID(), source.GetResourceVersion()
	}
	ready := fleet.Condition{Type: fleet.ConditionReady, Status: corev1.ConditionFalse, ObservedGeneration: r.Generation}
	var notListed string
	if s != nil {
		next.Version, next.CompleteVersion = s.Target, s.Complete
		troubled := count(next, s, in)
		next.Phase, ready.Message, ready.Reason = phaseOf(next, s, in)
		if troubled && ready.Reason == "" {
			ready.Reason = fleet.ReasonError
		}
		if lost := lostContents(s, in); lost != "" && s.Stop == nil {
			ready.Reason, ready.Message = fleet.ReasonError, ready.Message+"; "+lost
		}
		if len(in.Members) == 0 {
			notListed = fmt.Sprintf("nothing lists %s %q in downstreamResources for any cluster: "+
				"list it in a HelmOp, GitRepo or Bundle of this namespace, or correct spec.source",
				s.Source.Kind, s.Source.Name)
		}
	}
	var refusal error
	switch {
	case in.Refusal != nil:
		refusal = errors.New(strings.ReplaceAll(in.Refusal.Error(), "\n", "; "))
		next.Phase, ready.Reason, ready.Message = drover.Halted, fleet.ReasonError, refusal.Error()
	case next.Phase == drover.Complete && notListed != "":
		// A script must not take the Rotation of a mistyped source for one that has finished.
		ready.Reason, ready.Message = reasonNotListed, notListed
	case next.Phase == drover.Complete:
		ready.Status = corev1.ConditionTrue
	default:
		ready.Reason = cmp.Or(ready.Reason, string(next.Phase))
	}
	status.SetCondition(&next.Conditions, ready)
	status.SetError(&next.Conditions, fleet.ConditionAccepted, r.Generation, refusal)
	status.SetWhile(&next.Conditions, fleet.Condition{
		Type: fleet.ConditionTargetsMatched, Status: corev1.ConditionFalse, ObservedGeneration: r.Generation,
		Reason: reasonNotListed, Message: notListed,
	})
	return next
}

// Stalled is the status of a Rotation that could take no step. It still describes the source as it last was.
func Stalled(r *drover.Rotation, reason, message string) *drover.RotationStatus {
	next := r.Status
	if next.Phase == "" || next.Phase == drover.Complete {
		next.Phase = drover.Progressing
	}
	status.SetCondition(&next.Conditions, fleet.Condition{
		Type: fleet.ConditionReady, Status: corev1.ConditionFalse, ObservedGeneration: r.Generation,
		Reason: reason, Message: message,
	})
	return &next
}

// lostContents says if a content that is still needed is in no Secret and no staged copy any more.
func lostContents(s *State, in Inputs) string {
	for _, version := range s.Versions() {
		if _, kept := in.Contents[version]; !kept {
			return fmt.Sprintf("the Secret with version %s of the content was deleted, so no cluster can be given it "+
				"any more: let the rotation finish, or put that content back into the source", version)
		}
	}
	return ""
}

// count fills in the counts, the waves and the clusters that hold things up.
// It reports whether one of those has failed or is late where that stops nothing, as on the way back.
func count(next *drover.RotationStatus, s *State, in Inputs) (troubled bool) {
	names, listed := WaveNames(&in.Rotation.Spec), in.Rotation.Spec.Waves
	waves := make([]drover.WaveStatus, len(names))
	for _, m := range in.Members {
		cluster, tracked := s.Clusters[m.Namespace]
		cluster.Version = s.VersionFor(m.Namespace)
		next.Clusters++
		waves[m.Wave].Clusters++
		if cluster.Version == s.Target && m.has(s.Target) {
			next.UpdatedClusters++
			waves[m.Wave].UpdatedClusters++
		}
		updating := tracked && !cluster.Passed && (s.returning() || cluster.Version == s.Target)
		held, whollyHeld := m.hold()
		var h health
		switch {
		case updating || !m.has(cluster.Version):
			h = m.health(cluster, s.Target)
		case whollyHeld && cluster.Version != s.Target && s.Stop == nil &&
			s.Waves[names[m.Wave]].Phase == drover.Progressing:
			h.message = hold.Describe(*held)
		}
		if h.ready() {
			continue
		}
		if updating && held == nil && (s.returning() || s.Stop == nil && !h.counts) {
			troubled = troubled || h.failed || in.Now.Sub(cluster.Since) >= in.deadline()
		}
		waiting := drover.WaitingCluster{Cluster: m.ID(), Message: h.message, Hold: held}
		if h.failed {
			next.WaitingFor = slices.Insert(next.WaitingFor, 0, waiting)
		} else {
			next.WaitingFor = append(next.WaitingFor, waiting)
		}
		next.WaitingFor = next.WaitingFor[:min(len(next.WaitingFor), maxWaitingFor)]
	}
	next.OutdatedClusters = next.Clusters - next.UpdatedClusters

	outdated := next.OutdatedClusters
	for i, name := range names {
		wave, state := &waves[i], s.Waves[name]
		wave.Name, wave.Phase, wave.Approved = name, wavePhase(s, name), state.Approved
		if s.Target == s.Complete && wave.UpdatedClusters < wave.Clusters {
			wave.Phase = drover.Progressing
		}
		if i == len(listed) {
			break
		}
		if soak, _ := listed[i].Soak.Parse(); wave.Phase == drover.Soaking {
			wave.SoakUntil = new(metav1.NewTime(state.ReadySince.Add(soak)).Rfc3339Copy())
		}
		needed := listed[i].Approval && !state.Approved && outdated > 0 && !s.returning() && s.Stop == nil
		if needed && next.NextApproval == nil {
			next.NextApproval = &drover.Approval{Wave: name, Token: s.approvalToken(name)}
		}
		outdated -= wave.Clusters - wave.UpdatedClusters
	}
	if last := len(listed); last > 0 && waves[last].Clusters == 0 {
		waves = waves[:last]
	}
	next.Waves = waves
	return troubled
}

func wavePhase(s *State, name string) drover.Phase {
	phase := cmp.Or(s.Waves[name].Phase, drover.Pending)
	switch {
	case s.Target == s.Complete:
		return drover.Complete
	case s.Stop == nil:
		return phase
	case name != s.Stop.Wave && (phase == drover.Pending || phase == drover.AwaitingApproval):
		return drover.Pending
	case s.Stop.RolledBack:
		return drover.RolledBack
	case name != s.Stop.Wave && phase == drover.Complete:
		return phase
	}
	return drover.Halted
}

// phaseOf sets next.Wave, and returns the phase with the message of Ready.
// The reason is empty unless there is an error.
func phaseOf(next *drover.RotationStatus, s *State, in Inputs) (phase drover.Phase, message, reason string) {
	r := in.Rotation
	retry := fmt.Sprintf("change the %s, or set the annotation %s to a new value to try this content again",
		s.Source.Kind, drover.AnnotationRetry)
	switch {
	case s.Stop != nil && s.Stop.RolledBack:
		next.Wave = s.Stop.Wave
		return drover.RolledBack, fmt.Sprintf("rolled back in wave %q, because %s; %s%s",
			s.Stop.Wave, s.Stop.Cause, retry, waitingFor(next, "; the rollback waits for ")), ""
	case s.Stop != nil:
		next.Wave = s.Stop.Wave
		if r.Spec.OnFailure == drover.Rollback {
			retry = "the last complete content is lost, so there is no rollback; " + retry
		}
		return drover.Halted, fmt.Sprintf("halted in wave %q, because %s; %s", s.Stop.Wave, s.Stop.Cause, retry), ""
	case s.Target == s.Complete && len(next.WaitingFor) == 0 && next.OutdatedClusters == 0:
		return drover.Complete, "", ""
	case s.Target == s.Complete:
		return drover.Progressing, updated(next) + waitingFor(next, "; waiting for "), ""
	}

	i := slices.IndexFunc(next.Waves, func(w drover.WaveStatus) bool { return w.Phase != drover.Complete })
	if i < 0 {
		return drover.Progressing, updated(next), ""
	}
	wave := next.Waves[i]
	next.Wave = wave.Name
	switch {
	case wave.Phase == drover.AwaitingApproval:
		return drover.AwaitingApproval, fmt.Sprintf("wave %q needs approval: run drover approve -n %s rotation/%s",
			wave.Name, r.Namespace, r.Name), ""
	case wave.Phase == drover.Pending && in.Holds[i] != "":
		return drover.Progressing, fmt.Sprintf("wave %q cannot start: %s", wave.Name, in.Holds[i]), fleet.ReasonError
	case wave.SoakUntil != nil:
		return drover.Progressing, fmt.Sprintf("wave %q has to stay Ready until %s; %s",
			wave.Name, hold.FormatTime(wave.SoakUntil), updated(next)), ""
	}
	return drover.Progressing, fmt.Sprintf("updating wave %q; %s%s",
		wave.Name, updated(next), waitingFor(next, "; waiting for ")), ""
}

func updated(next *drover.RotationStatus) string {
	return fmt.Sprintf("%d of %d clusters have the new content", next.UpdatedClusters, next.Clusters)
}

// waitingFor names the clusters that hold things up after a prefix, or is empty if none does.
func waitingFor(next *drover.RotationStatus, prefix string) string {
	if len(next.WaitingFor) == 0 {
		return ""
	}
	var clusters []string
	for _, waiting := range next.WaitingFor {
		clusters = append(clusters, fmt.Sprintf("%s (%s)", waiting.Cluster, waiting.Message))
	}
	if len(clusters) == maxWaitingFor {
		// The list is cut, so it cannot say how many more there are.
		return prefix + strings.Join(clusters[:3], ", ") + " and others"
	}
	return prefix + status.List(clusters, 3)
}
