package bundle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/base/fault"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
	"github.com/drover-io/drover/pkg/internal/kube/controller"
)

const (
	maxEventMessage     = 2 << 10
	maxUnmatchedPatches = 10
	// waitingGrace is how long an input that is written just before the Bundle may be missing without being an error.
	waitingGrace = 10 * time.Second
)

// rolloutStatus is the status of a Bundle that could be targeted.
func rolloutStatus(clusters *clusterReader, decision decided, out *report) *fleet.BundleStatus {
	b, st := clusters.bundle, clusters.state
	targeted := st.summaries.sorted
	untargeted := slices.DeleteFunc(slices.Clone(clusters.placements), func(p *placement) bool { return p.want != nil })
	waits := waitsOf(b.Name, clusters.freeze, untargeted)
	deployments := make([]status.Deployment, len(targeted))
	running := make([]status.RunningOn, len(targeted), len(targeted)+len(untargeted))
	for i, s := range targeted {
		deployments[i], running[i] = s.deployment, s.running
		waits.AddHold(s.hold, 1)
		waits.AddWrites(s.waiting...)
		if wait := decision.waits[i]; wait != nil {
			noteWait(s, *wait, b.Name, &deployments[i], &waits, out.notes)
		} else if decision.stopped && !s.member.Held && s.member.Empty {
			deployments[i].Message = cmp.Or(s.deployment.Message, "the rollout is stopped, "+
				"and this cluster has no earlier revision: it gets the release when the spec changes")
		}
	}
	for _, p := range untargeted {
		if p.bd != nil && !p.clusterGone() {
			on := runningOn(b, p, status.State(p.bd))
			on.Leaving, on.Behind = true, false
			running = append(running, on)
		}
	}
	waits.Approvals = out.approvals
	next := fleet.BundleStatus{
		Conditions:               b.Status.Conditions,
		BoundUID:                 b.Status.BoundUID,
		ClusterGroups:            knownGroups(clusters.m, b, st.targeting.namespaces),
		GatedChange:              st.gates.Change,
		ObservedSync:             b.Annotations[fleet.AnnotationSync],
		HeldRemoval:              out.heldRemoval,
		Running:                  status.GroupRunning(running),
		NewlyCreated:             decision.NewlyCreated,
		Unavailable:              decision.Unavailable,
		MaxUnavailable:           decision.MaxUnavailable,
		UnavailablePartitions:    decision.UnavailablePartitions,
		MaxUnavailablePartitions: decision.MaxUnavailablePartitions,
	}
	if access := clusters.access; access != nil && access.Storage != nil {
		next.OCIReference = access.Storage.Address(b.Spec.ContentsID)
	}
	if files := st.targeting.files; files != nil {
		next.ResourcesSHA256Sum = files.sha256sum
	}
	for n, partition := range decision.Partitions[:min(len(decision.Partitions), rollout.MaxListed)] {
		members := make([]status.Deployment, len(partition.Members))
		for i, member := range partition.Members {
			members[i] = deployments[member]
		}
		next.Partitions = append(next.Partitions, fleet.PartitionStatus{
			Name: partition.Name, Count: len(members), Summary: status.PartitionSummary(members),
			MaxUnavailable: partition.MaxUnavailable, Unavailable: partition.Unavailable,
		})
		if n < len(st.gates.Partitions) {
			next.Partitions[n].GateStatus = st.gates.Partitions[n].GateStatus
		}
	}
	unsupported := strings.Join(slices.Concat(st.targeting.unsupported, withoutEffect(b, targeted)), "; ")
	out.notes[fleet.ConditionUnsupported] = status.Note{Reason: fleet.ReasonIgnored, Message: unsupported}
	out.notes[fleet.ConditionRemoving] = removalNote(b, untargeted)
	out.notes[fleet.ConditionTargetsMatched] = noMatchNote(clusters.m, b, st)
	out.notes[fleet.ConditionProgressDeadlineExceeded] = overdueNote(b, st, deployments, out)
	return completeStatus(b, st, next, deployments, waits, out.notes)
}

// noteWait reports that the rollout keeps the change from a cluster. The condition RolloutHeld is about the first such.
func noteWait(s *summary, wait fleet.Hold, bundle string, d *status.Deployment, waits *status.Waits,
	notes status.Notes,
) {
	if d.Message == "" {
		d.Message = hold.WithRemedy(wait)
	}
	if _, noted := notes[fleet.ConditionRolloutHeld]; !noted {
		notes[fleet.ConditionRolloutHeld] = status.Note{Reason: string(wait.Reason), Message: hold.WithRemedy(wait)}
	}
	write := fleet.WaitingWrite{Cluster: s.member.Cluster, Bundle: bundle, Write: fleet.WriteUpdate, Hold: wait}
	if s.member.Empty {
		write.Write = fleet.WriteInstall
	}
	if !s.marked {
		waits.AddWrites(write)
	}
}

// withoutEffect returns a sentence for each thing that does nothing on some clusters. They deploy all the same.
func withoutEffect(b *fleet.Bundle, targeted []*summary) (sentences []string) {
	restarts := b.Annotations[fleet.AnnotationRestartOnChange] == "true"
	var notRestarted, partlyFrozen []string
	unmatched := map[string][]string{}
	for _, s := range targeted {
		if restarts && s.format < fleet.AgentFormatCopies {
			notRestarted = append(notRestarted, s.member.Cluster)
		}
		if s.hold != nil && s.hold.Reason == fleet.HoldFrozen && s.format < fleet.AgentFormatHolds {
			partlyFrozen = append(partlyFrozen, s.member.Cluster)
		}
		for _, patch := range s.unmatchedPatches {
			unmatched[patch] = append(unmatched[patch], s.member.Cluster)
		}
	}
	if len(notRestarted) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s restarts nothing on %s: upgrade the agent there",
			fleet.AnnotationRestartOnChange, status.List(notRestarted, 10)))
	}
	if len(partlyFrozen) > 0 {
		sentences = append(sentences, fmt.Sprintf("the agent on %s is too old for a full freeze: it deploys nothing "+
			"and gets no new content, but still repairs a copy that someone changes there; upgrade the agent",
			status.List(partlyFrozen, 10)))
	}
	for _, patch := range slices.Sorted(maps.Keys(unmatched))[:min(len(unmatched), maxUnmatchedPatches)] {
		// An agent wrote the text.
		sentences = append(sentences, fmt.Sprintf("%s on %s: correct its target, or remove it",
			status.Clip(patch, 256), status.List(unmatched[patch], 3)))
	}
	return sentences
}

// describe judges a targeted cluster against the desired revision, whatever has been released to it.
func describe(p *placement) status.Deployment {
	d := status.Deployment{State: fleet.Pending}
	if p.bd != nil {
		d = status.Of(p.bd, p.cluster)
		if (!p.current() || p.held || p.fromBackup()) && d.State != fleet.ErrApplied {
			d.State = fleet.WaitApplied
		}
	}
	d.Cluster, d.Message = p.id(), cmp.Or(d.Message, p.waiting)
	if p.failure != nil {
		d.State, d.Message, d.Failed = fleet.ErrApplied, p.failure.Error(), true
	}
	return d
}

func noMatchNote(m *clients.Management, b *fleet.Bundle, st *state) status.Note {
	if len(st.summaries.sorted) > 0 {
		return status.Note{}
	}
	message := "no cluster in namespace " + status.List(st.targeting.namespaces, 10) + " matches the targets"
	if len(b.Spec.Targets) == 0 {
		message = "no cluster matches, since the Bundle has no targets"
	} else if missing := missingGroups(m, b, b.Namespace); len(missing) > 0 {
		message += fmt.Sprintf("; namespace %s has no ClusterGroup %s", b.Namespace, status.List(missing, 10))
	}
	return status.Note{Reason: "NoClusterMatches", Message: message}
}

// stoppedStatus is the status of a Bundle for which nothing could be decided.
func stoppedStatus(b *fleet.Bundle, st *state, freeze *fleet.Hold, placements []*placement, err error,
	out *report,
) *fleet.BundleStatus {
	note := status.Note{Reason: fleet.ReasonError, Message: err.Error()}
	each := status.Deployment{State: fleet.ErrApplied, Message: note.Message}
	if fault.IsWaiting(err) {
		st.waitingSince = cmp.Or(st.waitingSince, out.now)
		if left := waitingGrace - out.now.Sub(st.waitingSince); left > 0 {
			note.Reason, each = fleet.ReasonWaiting, status.Deployment{State: fleet.WaitApplied}
			out.recheckIn(left)
		}
	}
	notes := status.Notes{fleet.ConditionProcessed: note}
	if c := status.Current(b.Status.Conditions, fleet.ConditionRolledBack, b.Generation); c != nil {
		// Forgetting it would release the failed revision again.
		notes[c.Type] = status.Note{Reason: c.Reason, Message: c.Message}
	}
	var deployments []status.Deployment
	var running []status.RunningOn
	for _, p := range placements {
		if (p.bd != nil || p.want != nil) && !p.clusterGone() {
			each.Cluster = p.id()
			deployments, running = append(deployments, each), append(running, runningOn(b, p, each.State))
		}
	}
	next := b.Status
	next.Running = status.GroupRunning(running)
	return completeStatus(b, st, next, deployments, waitsOf(b.Name, freeze, placements), notes)
}

// completeStatus adds the summary, the waits and the conditions to next.
func completeStatus(b *fleet.Bundle, st *state, next fleet.BundleStatus, deployments []status.Deployment,
	waits status.Waits, notes status.Notes,
) *fleet.BundleStatus {
	if st.sawOwner {
		next.BoundUID = b.UID
	}
	next.HistoryStatus, next.Waits = b.Status.HistoryStatus, waits.WaitStatus
	waits.SetNotes(notes)
	status.Bundle(&next, b.Generation, deployments, notes)
	// NewlyCreated describes one step, and is not worth a write of its own.
	if stored := b.Status; stored.NewlyCreated != next.NewlyCreated {
		if stored.NewlyCreated = next.NewlyCreated; equality.Semantic.DeepEqual(stored, next) {
			return &b.Status
		}
	}
	return &next
}

// recordEvents records the Events for a status that has been written. An owner repeats the Bundle's conditions,
// and records its own Events for them.
func (r *reconciler) recordEvents(old, written *fleet.Bundle) {
	before, after := old.Status.Conditions, written.Status.Conditions
	owner := ownerOf(r.Management, written)
	// This one gets one Event for as long as it lasts, however its clusters and objects change.
	if c := status.Find(after, fleet.ConditionProgressDeadlineExceeded); c != nil && !status.IsTrue(before, c.Type) {
		subject, message := desired.Object(written), c.Message
		if owner != nil {
			subject, message = owner, "Bundle "+written.Name+" is "+message
		}
		r.Recorder.Event(subject, corev1.EventTypeWarning, c.Type, status.Clip(message, maxEventMessage))
	}
	if owner == nil {
		controller.RecordWarnings(r.Recorder, written, before, after)
	}
}

// warnAfter is how long objects may be not ready without a Warning, unless the Bundle has a progress deadline.
const warnAfter = 45 * time.Second

// overdueNote reports the clusters whose objects have been not ready for too long.
func overdueNote(b *fleet.Bundle, st *state, deployments []status.Deployment, out *report) status.Note {
	deadline, err := time.ParseDuration(strings.TrimSpace(b.Annotations[fleet.AnnotationProgressDeadline]))
	if err != nil || deadline <= 0 {
		deadline = warnAfter
	}
	before, reported := st.notReadySince, status.IsTrue(b.Status.Conditions, fleet.ConditionProgressDeadlineExceeded)
	st.notReadySince = map[string]time.Time{}
	var clusters []string
	var objects string
	for _, d := range deployments {
		// A failure has a Warning of its own.
		if d.State != fleet.NotReady || len(d.NonReady) == 0 || d.Failed && !reported {
			continue
		}
		since, known := before[d.Cluster]
		// What was reported before a restart stays so, and gets no second Event.
		if !known && (before != nil || !reported) {
			since = out.now
		}
		st.notReadySince[d.Cluster] = since
		if waited := out.now.Sub(since); waited < deadline {
			out.recheckIn(deadline - waited)
		} else if clusters = append(clusters, d.Cluster); objects == "" {
			objects = status.ObjectsMessage(nil, d.NonReady)
		}
	}
	if len(clusters) == 0 {
		return status.Note{}
	}
	return status.Note{Reason: string(fleet.NotReady), Message: fmt.Sprintf(
		"not ready after %s on %s: %s; see the Events and pods there, or allow more time with the annotation %s",
		deadline, status.List(clusters, 10), objects, fleet.AnnotationProgressDeadline)}
}
