package status

import (
	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// noteKinds are the conditions that a Bundle has only while there is cause, and
// that its owner repeats. Those that block keep both from being Ready.
var noteKinds = []struct {
	conditionType string
	status        corev1.ConditionStatus
	blocks        bool
}{
	{fleet.ConditionProcessed, corev1.ConditionFalse, true},
	{fleet.ConditionRolledBack, corev1.ConditionTrue, true},
	{fleet.ConditionRemoving, corev1.ConditionTrue, true},
	{fleet.ConditionRemovalHeld, corev1.ConditionTrue, true},
	{fleet.ConditionRollbackActive, corev1.ConditionTrue, false},
	{fleet.ConditionHistory, corev1.ConditionFalse, false},
	{fleet.ConditionFrozen, corev1.ConditionTrue, false},
	{fleet.ConditionOffSchedule, corev1.ConditionTrue, false},
	{fleet.ConditionRolloutHeld, corev1.ConditionTrue, false},
	{fleet.ConditionProgressDeadlineExceeded, corev1.ConditionTrue, false},
	{fleet.ConditionTargetsMatched, corev1.ConditionFalse, false},
	{fleet.ConditionLeftovers, corev1.ConditionTrue, false},
	{fleet.ConditionUnsupported, corev1.ConditionTrue, false},
}

// Note is the cause of a condition that exists only while it has one.
type Note struct{ Reason, Message string }

// Notes are by condition type.
type Notes map[string]Note

// apply sets and removes conditions, and returns the messages that stand in the way of Ready.
func (n Notes) apply(conditions *[]fleet.Condition, generation int64) (blocking []string, failed bool) {
	for _, kind := range noteKinds {
		note := n[kind.conditionType]
		c := fleet.Condition{
			Type: kind.conditionType, Status: kind.status, ObservedGeneration: generation,
			Reason: note.Reason, Message: note.Message,
		}
		SetWhile(conditions, c)
		if kind.blocks && note.Message != "" {
			blocking, failed = append(blocking, note.Message), failed || reportsProblem(c)
		}
	}
	return blocking, failed
}

// Bundle fills in the summary, display and conditions of a Bundle's status.
func Bundle(s *fleet.BundleStatus, generation int64, deployments []Deployment, n Notes) {
	s.ObservedGeneration = generation
	s.Summary = summarize(deployments, clusterOf)
	s.Display = fleet.BundleDisplay{ReadyClusters: Ratio(s.Summary), State: Worst(s.Summary)}
	blocking, failed := n.apply(&s.Conditions, generation)
	messages := append([]string{message(s.Summary, "Cluster", s.Summary.NonReadyResources, nil)}, blocking...)
	setReady(&s.Conditions, generation, s.Display.State, failed || anyFailed(deployments), messages...)
}

// BundleReady returns a Bundle's condition Ready, or nil while its status is about an earlier spec or rollback.
func BundleReady(b *fleet.Bundle) *fleet.Condition {
	if b.Status.ObservedRollback != b.RollbackRequest() {
		return nil
	}
	return Current(b.Status.Conditions, fleet.ConditionReady, b.Generation)
}

// PartitionSummary is a summary small enough to be one of many.
func PartitionSummary(deployments []Deployment) fleet.BundleSummary {
	summary := summarize(deployments, clusterOf)
	summary.NonReadyResources = summary.NonReadyResources[:min(len(summary.NonReadyResources), 2)]
	for i, e := range summary.NonReadyResources {
		summary.NonReadyResources[i] = fleet.NonReadyResource{Name: e.Name, State: e.State, Message: Clip(e.Message, 200)}
	}
	return summary
}
