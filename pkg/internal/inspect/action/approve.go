package action

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// Approvable are the kinds that Approve takes.
func Approvable() []string { return []string{"HelmOp", "GitRepo", "Bundle", "Rotation"} }

// AwaitsApproval reports whether an object's status names something to approve.
func AwaitsApproval(object metav1.Object) bool {
	if rotation, ok := object.(*drover.Rotation); ok {
		return rotation.Status.NextApproval != nil
	}
	return len(live.CommonOf(object).Waits.Approvals) > 0
}

// Approve approves the next partition or wave that needs it, for the present change and no later one.
// If partition is set, that must be the one. For a GitRepo it does so in every Bundle.
func Approve(view *live.View, object metav1.Object, partition string) (*Action, error) {
	if rotation, ok := object.(*drover.Rotation); ok {
		return approveRotation(view, rotation, partition)
	}
	ref, reported := live.RefOf(object), live.CommonOf(object)
	if reported.ObservedGeneration != object.GetGeneration() {
		return nil, fmt.Errorf("nothing was approved, since the status of %s is out of date: "+
			"the server has yet to see its latest edit, so try again in a moment", ref)
	}
	chosen, err := chooseApprovals(reported.Waits.Approvals, partition)
	if err != nil {
		return nil, fmt.Errorf("nothing was approved: %s %w", ref, err)
	}
	var tokens, names, details []string
	for _, approval := range chosen {
		tokens, names = append(tokens, approval.Token), append(names, approval.Partition)
		details = append(details, fmt.Sprintf("Bundle %s: partition %s", approval.Bundle, approval.Partition))
	}
	// A token that the status still lists has been given so recently that the server may not have noted it.
	for _, approval := range reported.Waits.Approvals {
		given := strings.Contains(object.GetAnnotations()[fleet.AnnotationApprove], approval.Token)
		if given && !slices.Contains(tokens, approval.Token) {
			tokens = append(tokens, approval.Token)
		}
	}
	slices.Sort(names)
	var args []string
	if names = slices.Compact(names); len(names) == 1 {
		args = []string{"--partition", names[0]}
	}
	a := newAction("approve", "ApprovalGiven", object, args...)
	a.annotate(fleet.AnnotationApprove, strings.Join(tokens, ","))
	listed := status.List(names, 10)
	a.Summary = fmt.Sprintf("Approve partition %s of %s for the present change, and for no later one.", listed, ref)
	a.Details, a.Result = details, fmt.Sprintf("partition %s is approved for the present change", listed)
	if len(chosen) > 1 {
		a.Result += fmt.Sprintf(" of %d Bundles", len(chosen))
	}
	if !chosen[0].Due {
		a.Result += ", and starts once the partitions before it are done"
	}
	return a, nil
}

// chooseApprovals returns what is to be approved. Its error continues a sentence about the object.
func chooseApprovals(next []fleet.Approval, partition string) ([]fleet.Approval, error) {
	if len(next) == 0 {
		return nil, errors.New("has no partition that awaits approval")
	}
	only := func(keep func(fleet.Approval) bool) []fleet.Approval {
		return slices.DeleteFunc(slices.Clone(next), func(a fleet.Approval) bool { return !keep(a) })
	}
	if partition != "" {
		if named := only(func(a fleet.Approval) bool { return a.Partition == partition }); len(named) > 0 {
			return named, nil
		}
		return nil, fmt.Errorf("needs approval for partition %s next, and --partition says %s", next[0].Partition,
			partition)
	}
	// Otherwise a command that is run twice would approve two partitions.
	if safe := only(func(a fleet.Approval) bool { return a.Due || a.After == "" }); len(safe) > 0 {
		return safe, nil
	}
	return nil, fmt.Errorf("has partition %s approved already; to approve partition %s before that is done, "+
		"add --partition %[2]s", next[0].After, next[0].Partition)
}

// approveRotation approves the next wave that needs it, for the content that the source has now.
// If wave is set, that must be the one.
func approveRotation(view *live.View, rotation *drover.Rotation, wave string) (*Action, error) {
	ref := live.RefOf(rotation)
	var warnings []string
	source, err := view.Client.Metadata(view.Context(), live.SourceOf(rotation))
	if apierrors.IsForbidden(err) {
		// The token is bound to the content in the status, so newer content would not be approved by it.
		warnings = append(warnings, fmt.Sprintf(
			"you may not get %s, so this is for the content that the server last saw", live.SourceOf(rotation)))
		source = overview.LastSeenSource(rotation)
	} else if err != nil {
		return nil, err
	}
	if behind := overview.Behind(rotation, source); behind != "" {
		return nil, fmt.Errorf("nothing was approved, since the status of %s is out of date: %s", ref, behind)
	}
	approval, err := nextApproval(rotation.Status, wave)
	if err != nil {
		return nil, fmt.Errorf("nothing was approved: %s %w", ref, err)
	}
	a := newAction("approve", "ApprovalGiven", rotation, "--wave", approval.Wave)
	a.annotate(drover.AnnotationApprove, approval.Token)
	a.Warnings = warnings
	a.Summary = fmt.Sprintf("Approve wave %s of %s for the present content, and for no later one.", approval.Wave, ref)
	a.Result = fmt.Sprintf("wave %s is approved for the present content", approval.Wave)
	if rotation.Status.Phase != drover.AwaitingApproval {
		a.Result += ", and starts once the waves before it are done"
	}
	return a, nil
}

// nextApproval returns what is to be approved. Its error continues a sentence about the Rotation.
func nextApproval(status drover.RotationStatus, wave string) (*drover.Approval, error) {
	next := status.NextApproval
	underWay := slices.IndexFunc(status.Waves, func(w drover.WaveStatus) bool {
		return w.Approved && w.Phase != drover.Complete
	})
	switch {
	case status.Phase == drover.Halted || status.Phase == drover.RolledBack:
		return nil, fmt.Errorf("is %s; mend the source, or start again by setting the annotation %s to a new value",
			status.Phase, drover.AnnotationRetry)
	case next == nil:
		return nil, fmt.Errorf("is %s, and no wave awaits approval", cmp.Or(status.Phase, "not accepted"))
	case wave != "" && wave != next.Wave:
		return nil, fmt.Errorf("needs approval for wave %s next, and --wave says %s", next.Wave, wave)
	case wave == "" && underWay >= 0 && status.Phase != drover.AwaitingApproval:
		// Otherwise a command that is run twice would approve two waves.
		return nil, fmt.Errorf("has wave %s approved already; to approve wave %s before that is done, add --wave %[2]s",
			status.Waves[underWay].Name, next.Wave)
	}
	return next, nil
}
