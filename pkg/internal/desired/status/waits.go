package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

const (
	maxWaiting   = 20
	maxApprovals = 500
	// maxReportedWaiting bounds what is taken from one deployer.
	maxReportedWaiting = 10
)

// WaitingOf returns the writes that a hold keeps back: the deployment's own, or that of a release with which it
// shares a copy.
func WaitingOf(bd *fleet.BundleDeployment) (writes []fleet.WaitingWrite) {
	add := func(write fleet.Write, object string, h fleet.Hold) {
		h.Reason = fleet.HoldReason(Clip(string(h.Reason), maxObjectText))
		h.By, h.Message = Clip(h.By, 2*maxObjectText), Clip(h.Message, hold.MaxReason)
		writes = append(writes, fleet.WaitingWrite{
			Cluster: ClusterID(bd), Bundle: bd.Labels[fleet.LabelBundleName],
			Write: fleet.Write(Clip(string(write), maxObjectText)), Object: Clip(object, maxObjectText), Hold: h,
		})
	}
	spec, s := &bd.Spec, &bd.Status
	if spec.Hold != nil {
		correction := cmp.Or(spec.CorrectDrift, spec.Options.CorrectDrift, &fleet.CorrectDrift{})
		switch {
		case bd.DeletionTimestamp != nil || bd.Annotations[hold.AnnotationRemovalWaits] != "":
			add(fleet.WriteRemoval, "", *spec.Hold)
			return writes
		case bd.IsRollingBack():
		case s.AppliedDeploymentID == "":
			add(fleet.WriteInstall, "", *spec.Hold)
		case s.AppliedDeploymentID != spec.DeploymentID || spec.StagedDeploymentID != spec.DeploymentID:
			add(fleet.WriteUpdate, "", *spec.Hold)
		}
		if correction.Enabled && len(s.ModifiedStatus) > 0 {
			add(fleet.WriteCorrection, "", *spec.Hold)
		}
	}
	for _, w := range s.Waiting[:min(len(s.Waiting), maxReportedWaiting)] {
		add(w.Write, w.Object, w.Hold)
	}
	return writes
}

// Waits collects the holds of some deployments and the writes that wait. Its zero value is ready for use.
type Waits struct {
	fleet.WaitStatus
	// frozenBy and closedBy are the holds that the conditions name.
	frozenBy, closedBy *fleet.Hold
}

// AddHold counts deployments that have a hold, which may be nil.
func (w *Waits) AddHold(h *fleet.Hold, deployments int) {
	switch {
	case h == nil:
	case h.Reason == fleet.HoldFrozen:
		if w.Frozen += deployments; w.frozenBy == nil || h.By < w.frozenBy.By {
			w.frozenBy = h
		}
	default:
		if w.OffSchedule += deployments; w.closedBy == nil || opensBefore(h, w.closedBy) {
			w.closedBy, w.NextWindow = h, h.Until
		}
	}
}

func opensBefore(a, b *fleet.Hold) bool {
	if a.Until.Equal(b.Until) {
		return a.By < b.By
	}
	return b.Until == nil || a.Until.Before(b.Until)
}

// AddWrites counts writes that wait, and lists those that come first, in whatever order they are added.
func (w *Waits) AddWrites(writes ...fleet.WaitingWrite) {
	for _, write := range writes {
		w.WaitingCount++
		if i, _ := slices.BinarySearchFunc(w.Waiting, write, compareWrites); i < maxWaiting {
			w.Waiting = slices.Insert(w.Waiting, i, write)
			w.Waiting = w.Waiting[:min(len(w.Waiting), maxWaiting)]
		}
	}
}

// compareWrites puts last what only waits for its turn in a rollout.
func compareWrites(a, b fleet.WaitingWrite) int {
	ordinary := func(w fleet.WaitingWrite) int {
		if w.Reason == fleet.HoldRollout {
			return 1
		}
		return 0
	}
	return cmp.Or(ordinary(a)-ordinary(b), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Bundle, b.Bundle),
		cmp.Compare(a.Write, b.Write), cmp.Compare(a.Object, b.Object))
}

// add adds the counts and the list of a status that has been summed up before.
func (w *Waits) add(other *fleet.WaitStatus) {
	w.Frozen += other.Frozen
	if other.OffSchedule > 0 {
		w.AddHold(&fleet.Hold{Reason: fleet.HoldOffSchedule, Until: other.NextWindow}, other.OffSchedule)
	}
	w.AddWrites(other.Waiting...)
	w.WaitingCount += other.WaitingCount - len(other.Waiting)
}

// addBundle adds what a Bundle's status says to its owner's.
func (w *Waits) addBundle(b *fleet.Bundle, current bool) {
	other := &b.Status.Waits
	if other.Freeze != nil && other.Freeze.By != hold.By("Bundle", b) {
		w.Freeze = other.Freeze
	}
	if w.add(other); current && len(w.Approvals) < maxApprovals {
		w.Approvals = append(w.Approvals, other.Approvals...)
	}
}

// SetNotes adds the causes of a Bundle's conditions Frozen and OffSchedule.
func (w *Waits) SetNotes(notes Notes) {
	place := func(write fleet.WaitingWrite) string { return "on " + write.Cluster }
	notes[fleet.ConditionFrozen] = w.note(fleet.HoldFrozen, cmp.Or(w.Freeze, w.frozenBy), place)
	notes[fleet.ConditionOffSchedule] = w.note(fleet.HoldOffSchedule, w.closedBy, place)
}

// note names a hold, which may be nil, and the writes that wait for the same reason. place says where a write is for.
func (w *Waits) note(reason fleet.HoldReason, cause *fleet.Hold, place func(fleet.WaitingWrite) string) Note {
	var parts, waiting []string
	if cause != nil {
		parts = append(parts, hold.WithRemedy(*cause))
	}
	for _, write := range w.Waiting {
		if write.Reason != reason {
			continue
		}
		text := hold.DescribeWrite(write) + " " + place(write)
		if cause == nil || write.By != cause.By {
			text += ", because " + hold.Describe(write.Hold)
		}
		waiting = append(waiting, text)
	}
	if len(waiting) > 0 {
		if unlisted := w.WaitingCount - len(w.Waiting); unlisted > 0 {
			waiting = append(waiting, fmt.Sprintf("and up to %d more", unlisted))
		}
		parts = append(parts, "waiting: "+strings.Join(waiting, "; "))
	}
	return Note{Reason: string(reason), Message: strings.Join(parts, "; ")}
}

// setClusterWaits fills in a Cluster's status.waits and its conditions Frozen and OffSchedule. It reads status.hold.
func setClusterWaits(c *fleet.Cluster, bds []*fleet.BundleDeployment) {
	var w Waits
	w.AddHold(c.Status.Hold, 0)
	for _, bd := range bds {
		w.AddHold(bd.Spec.Hold, 1)
		w.AddWrites(WaitingOf(bd)...)
	}
	// A release's own freeze is not the Cluster's.
	var frozen, closed Note
	place := func(write fleet.WaitingWrite) string { return "for Bundle " + write.Bundle }
	switch cmp.Or(c.Status.Hold, &fleet.Hold{}).Reason {
	case fleet.HoldFrozen:
		w.Freeze, frozen = c.Status.Hold, w.note(fleet.HoldFrozen, c.Status.Hold, place)
	case fleet.HoldOffSchedule:
		closed = w.note(fleet.HoldOffSchedule, w.closedBy, place)
	}
	w.NextWindow = c.Status.Waits.NextWindow
	c.Status.Waits = w.WaitStatus
	SetWhile(&c.Status.Conditions, Abnormal(fleet.ConditionFrozen, c.Generation, frozen.Reason, frozen.Message))
	SetWhile(&c.Status.Conditions, Abnormal(fleet.ConditionOffSchedule, c.Generation, closed.Reason, closed.Message))
}
