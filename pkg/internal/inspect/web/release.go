package web

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// release is a HelmOp, GitRepo, HelmChart or Bundle, as every view describes it.
type release struct {
	overview.Item
	live.Common
	Link link
	// Status is what it is doing, and Holds are what a user has put in its way.
	Status state
	Holds  []state
	Tally  tally

	object   metav1.Object
	bundles  []*fleet.Bundle
	troubles []trouble
}

// stateForeign is that of a HelmChart which another controller, or none, looks after.
var stateForeign = state{toneIdle, "Not handled"}

func readRelease(view *live.View, object metav1.Object, clusters *live.ClusterIndex) *release {
	r := &release{Item: overview.ItemOf(object), Common: live.CommonOf(object), object: object}
	r.Link = linkTo(r.Ref)
	// Without the right to list Bundles, the object's own status still says how it is.
	r.bundles, _ = view.Bundles(object)
	if r.Kind == "GitRepo" && !live.IsFrozen(object) {
		// That of one of its Bundles is the Bundle's to show.
		r.Waits.Freeze = nil
	}
	if live.IsFrozen(object) || r.Waits.Freeze != nil {
		r.Holds = append(r.Holds, stateFrozen)
	}
	if r.Paused {
		r.Holds = append(r.Holds, statePaused)
	}
	if r.Rollback != nil {
		r.Holds = append(r.Holds, state{toneHeld, fmt.Sprintf("Rolled back to %d", r.Rollback.To)})
	}
	for _, bundle := range r.bundles {
		r.Tally.addDeployments(bundle, clusters)
	}
	if len(r.Tally) == 0 {
		r.Tally = tallyOf(r.Summary, r.Failed)
	}
	r.troubles = troublesOf(r, clusters)
	r.Status = r.state()
	return r
}

func (r request) releases() (releases []*release, warnings []string, err error) {
	objects, skipped, err := r.view.Declared(r.Namespace)
	for _, object := range objects {
		releases = append(releases, readRelease(r.view, object, r.clusters))
	}
	for _, err := range skipped {
		warnings = append(warnings, err.Error())
	}
	slices.SortStableFunc(releases, func(a, b *release) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	return releases, warnings, err
}

func (r *release) state() state {
	// A server takes a HelmChart up well within this time, if it serves it at all.
	const pickUp = time.Minute
	chart, isChart := r.object.(*helmv1.HelmChart)
	has := func(s state) bool {
		return slices.ContainsFunc(r.troubles, func(t trouble) bool { return t.state == s })
	}
	waiting := r.Tally.with(toneIdle) + r.Tally.with(toneHeld) + r.Tally.with(toneFrozen)
	moving := r.Tally.with(toneBusy) > 0 || slices.ContainsFunc(r.Waits.Waiting, endsByItself)
	switch away := r.Tally.with(toneAway); {
	case status.IsTrue(r.Conditions, fleet.ConditionRolledBack):
		return stateRolledBack
	case has(stateFailed):
		return stateFailed
	case r.Ready && len(r.Tally) == 0 && !isChart:
		return stateNoClusters
	case r.Ready:
		return stateReady
	case len(r.dueApprovals()) > 0:
		return stateApproval
	case status.IsTrue(r.Conditions, fleet.ConditionRemovalHeld):
		return stateRemovalHeld
	case r.object.GetDeletionTimestamp() != nil:
		return stateRemoving
	case isChart && chart.Status.ObservedGeneration == 0 && time.Since(chart.CreationTimestamp.Time) > pickUp:
		return stateForeign
	case moving:
		return stateRollingOut
	case waiting > 0 && len(r.Waits.Waiting) > 0:
		return stateWaiting
	case has(stateDrifted):
		return stateDrifted
	case away > 0 && waiting == 0:
		return stateOutOfReach(away)
	}
	return stateRollingOut
}

// endsByItself reports whether a wait is a normal part of a rollout.
func endsByItself(w fleet.WaitingWrite) bool {
	return w.Reason == fleet.HoldSoak || w.Reason == fleet.HoldRollout
}

func (r *release) dueApprovals() []fleet.Approval {
	return slices.DeleteFunc(slices.Clone(r.Waits.Approvals), func(a fleet.Approval) bool { return !a.Due })
}

// heldRemovals counts those that wait for a confirmation.
func (r *release) heldRemovals() (n int) {
	for _, bundle := range r.bundles {
		if held := bundle.Status.HeldRemoval; held != nil {
			n += held.Count
		}
	}
	return n
}
