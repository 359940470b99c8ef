package action

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
	"github.com/drover-io/drover/pkg/internal/inspect/overview"
)

// ApproveRotation approves the next wave that needs it, for the content that the source has now.
// If wave is set, that must be the one.
func ApproveRotation(view *live.View, rotation *drover.Rotation, wave string) (*Action, error) {
	ref := live.RefOf(rotation)
	var warnings []string
	source, err := view.Client.Metadata(view.Context(), live.SourceOf(rotation))
	if apierrors.IsForbidden(err) {
		// The token is bound to the content in the status, so newer content would not be approved by it.
		warnings = append(warnings, fmt.Sprintf(
			"you may not get %s, so this is for the content that the server last saw", live.SourceOf(rotation)))
		source, err = &metav1.PartialObjectMetadata{}, nil
		source.UID, source.ResourceVersion = rotation.Status.SourceUID, rotation.Status.SourceResourceVersion
	}
	if err != nil {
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
