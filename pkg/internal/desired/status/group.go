package status

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

const maxNonReadyClusters = 10

// Group fills in a ClusterGroup's status from its members, or from the error in its selector.
func Group(s *fleet.ClusterGroupStatus, generation int64, members []*fleet.Cluster, selectorErr error) {
	*s = fleet.ClusterGroupStatus{Conditions: s.Conditions, ClusterCount: len(members)}
	var entries []fleet.NonReadyResource
	var lagging []string
	failed := selectorErr != nil
	for _, c := range sortedByName(members) {
		addCounts(&s.Summary, c.Status.Summary)
		s.ResourceCounts = addResources(s.ResourceCounts, c.Status.ResourceCounts)
		entries = append(entries, c.Status.Summary.NonReadyResources...)
		if !IsTrue(c.Status.Conditions, fleet.ConditionReady) {
			lagging = append(lagging, c.Name)
			ready := Find(c.Status.Conditions, fleet.ConditionReady)
			failed = failed || (ready != nil && reportsProblem(*ready))
		}
	}
	s.Summary.NonReadyResources = chooseEntries(entries)
	s.NonReadyClusterCount, s.NonReadyClusters = len(lagging), lagging[:min(len(lagging), maxNonReadyClusters)]
	s.Display = fleet.ClusterGroupDisplay{
		ReadyClusters: fmt.Sprintf("%d/%d", len(members)-len(lagging), len(members)),
		ReadyBundles:  Ratio(s.Summary),
		State:         Worst(s.Summary),
	}
	text := Message(s.Summary, "Bundle")
	if len(lagging) > 0 {
		names := strings.Join(s.NonReadyClusters, ",")
		s.Display.ReadyClusters += " (" + names + ")"
		s.Display.State = cmp.Or(s.Display.State, string(fleet.NotReady))
		text = cmp.Or(text, "clusters that are not ready: "+names)
	}
	if selectorErr != nil {
		text = selectorErr.Error()
	}
	SetError(&s.Conditions, fleet.ConditionProcessed, generation, selectorErr)
	setReady(&s.Conditions, generation, s.Display.State, failed, text)
}

// GroupWaits fills in a ClusterGroup's status.waits, and the condition Frozen if the group itself is.
func GroupWaits(s *fleet.ClusterGroupStatus, group *fleet.ClusterGroup, members []*fleet.Cluster) {
	var w Waits
	for _, c := range members {
		w.add(&c.Status.Waits)
	}
	var note Note
	if w.Freeze = hold.Freeze("ClusterGroup", group); w.Freeze != nil {
		note = w.note(fleet.HoldFrozen, w.Freeze, func(w fleet.WaitingWrite) string {
			return "for Bundle " + w.Bundle + " on " + w.Cluster
		})
	}
	s.Waits = w.WaitStatus
	SetWhile(&s.Conditions, fleet.Condition{
		Type: fleet.ConditionFrozen, Status: corev1.ConditionTrue, ObservedGeneration: group.Generation,
		Reason: note.Reason, Message: note.Message,
	})
}

// SameForGroup reports whether two versions of a Cluster add the same to the status of a ClusterGroup.
func SameForGroup(a, b *fleet.Cluster) bool {
	return a.Status.ResourceCounts == b.Status.ResourceCounts &&
		equality.Semantic.DeepEqual(a.Status.Summary, b.Status.Summary) &&
		equality.Semantic.DeepEqual(a.Status.Waits, b.Status.Waits) &&
		equality.Semantic.DeepEqual(
			Find(a.Status.Conditions, fleet.ConditionReady), Find(b.Status.Conditions, fleet.ConditionReady))
}
