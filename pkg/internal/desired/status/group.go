package status

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/desired/target"
)

const maxNonReadyClusters = 10

// Group returns a ClusterGroup's status from its members, or from the error in its selector.
func Group(group *fleet.ClusterGroup, members []*fleet.Cluster, selectorErr error) *fleet.ClusterGroupStatus {
	s := &fleet.ClusterGroupStatus{Conditions: group.Status.Conditions, ClusterCount: len(members)}
	var waits Waits
	var entries []fleet.NonReadyResource
	var lagging []string
	failed := selectorErr != nil
	for _, c := range target.SortedByName(members) {
		addCounts(&s.Summary, c.Status.Summary)
		waits.add(&c.Status.Waits)
		s.ResourceCounts = addResources(s.ResourceCounts, c.Status.ResourceCounts, 1)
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
	text := message(s.Summary, "Bundle", s.Summary.NonReadyResources, nil)
	if len(lagging) > 0 {
		names := strings.Join(s.NonReadyClusters, ",")
		s.Display.ReadyClusters += " (" + names + ")"
		s.Display.State = cmp.Or(s.Display.State, string(fleet.NotReady))
		text = cmp.Or(text, "clusters that are not ready: "+names)
	}
	if selectorErr != nil {
		text = selectorErr.Error()
	}
	SetError(&s.Conditions, fleet.ConditionProcessed, group.Generation, selectorErr)
	setReady(&s.Conditions, group.Generation, s.Display.State, failed, text)

	var frozen Note
	if waits.Freeze = hold.Freeze("ClusterGroup", group); waits.Freeze != nil {
		frozen = waits.note(fleet.HoldFrozen, waits.Freeze, func(w fleet.WaitingWrite) string {
			return "for Bundle " + w.Bundle + " on " + w.Cluster
		})
	}
	s.Waits = waits.WaitStatus
	SetWhile(&s.Conditions, Abnormal(fleet.ConditionFrozen, group.Generation, frozen.Reason, frozen.Message))
	return s
}

// SameForGroup reports whether two versions of a Cluster add the same to the status of a ClusterGroup.
func SameForGroup(a, b *fleet.Cluster) bool {
	return a.Status.ResourceCounts == b.Status.ResourceCounts &&
		equality.Semantic.DeepEqual(a.Status.Summary, b.Status.Summary) &&
		equality.Semantic.DeepEqual(a.Status.Waits, b.Status.Waits) &&
		equality.Semantic.DeepEqual(
			Find(a.Status.Conditions, fleet.ConditionReady), Find(b.Status.Conditions, fleet.ConditionReady))
}
