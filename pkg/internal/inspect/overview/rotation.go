package overview

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Rotation is how far the content of a Rotation's source has come.
type Rotation struct {
	Source live.Ref     `json:"source"`
	Phase  drover.Phase `json:"phase"`
	// Of the Clusters that have or are to get a copy, UpdatedClusters have only the new content,
	// and OutdatedClusters have, or may have, older content.
	Clusters         int                 `json:"clusters"`
	UpdatedClusters  int                 `json:"updatedClusters"`
	OutdatedClusters int                 `json:"outdatedClusters"`
	Waves            []drover.WaveStatus `json:"waves,omitempty"`
	// NextApproval is the next wave that needs "drover approve".
	NextApproval string                  `json:"nextApproval,omitempty"`
	WaitingFor   []drover.WaitingCluster `json:"waitingFor,omitempty"`
}

// readRotation reads the source after the Rotation, so that a status that matches is about the content of now.
func readRotation(view *live.View, r *drover.Rotation) (Item, error) {
	source, err := view.Client.Metadata(view.Context(), live.SourceOf(r))
	if err == nil {
		return rotationItem(r, Behind(r, source)), nil
	}
	item := ItemOf(r)
	item.unread = new(live.SourceOf(r))
	return item, fmt.Errorf("%s is as the server last saw it, since its source was not read: %w", item.Ref, err)
}

// refuseWait ends the wait for a Rotation whose status may be about earlier content, as far as the user can tell.
func (item *Item) refuseWait() {
	if item.Ready {
		item.State, item.Message = "Unknown", "it was Complete when the server last looked"
	}
	item.Ready, item.final = false, true
	item.Message += fmt.Sprintf("; without the right to get %s, which drover-view and drover-edit lack, "+
		"a wait cannot tell whether that is about the present content", item.unread)
}

// Behind says why a Rotation's status is not about its spec and its source as they are, and is empty if it is.
// A source that is missing is nil.
func Behind(r *drover.Rotation, source *metav1.PartialObjectMetadata) string {
	source = cmp.Or(source, &metav1.PartialObjectMetadata{})
	switch {
	case r.Status.ObservedGeneration != r.Generation:
		return notObserved
	case r.Status.SourceUID != source.UID || r.Status.SourceResourceVersion != source.ResourceVersion:
		return fmt.Sprintf("the server has not yet handled the last change of %s", live.SourceOf(r))
	case r.Status.ObservedRetry != r.Annotations[drover.AnnotationRetry]:
		return "the server has not yet handled the annotation " + drover.AnnotationRetry
	}
	return ""
}

// LastSeenSource stands in for a source that is not read.
func LastSeenSource(r *drover.Rotation) *metav1.PartialObjectMetadata {
	seen := metav1.ObjectMeta{UID: r.Status.SourceUID, ResourceVersion: r.Status.SourceResourceVersion}
	return &metav1.PartialObjectMetadata{ObjectMeta: seen}
}

func rotationItem(r *drover.Rotation, behind string) Item {
	s := r.Status
	item := Item{Ref: live.RefOf(r), Deployments: fmt.Sprintf("%d/%d", s.UpdatedClusters, s.Clusters)}
	item.clusters = s.Clusters
	ready := cmp.Or(status.Find(s.Conditions, fleet.ConditionReady), &fleet.Condition{})
	switch {
	case r.DeletionTimestamp != nil:
		item.State, item.Message = "Deleting", "every cluster gets the source's content, without waves"
		return item
	case behind != "":
		item.State, item.Message, item.Deployments = string(fleet.Pending), behind, fmt.Sprintf("0/%d", s.Clusters)
		return item
	}
	item.Ready = s.Phase == drover.Complete && ready.Status == corev1.ConditionTrue
	item.final = hasFailed(s.Phase)
	item.Failed = item.final || ready.Reason == fleet.ReasonError
	item.State, item.Message, item.Notes = string(s.Phase), ready.Message, notesOf(s.Conditions)
	switch {
	case item.Ready && len(item.Notes) > 0:
		item.Message = item.Notes[0].Message
	case item.Ready:
	case item.Failed && !item.final:
		item.State = "Failed"
	case s.Phase == "" || s.Phase == drover.Complete:
		item.State = string(fleet.NotReady)
	}
	item.Rotation = &Rotation{
		Source: live.SourceOf(r), Phase: s.Phase, Waves: s.Waves, WaitingFor: s.WaitingFor,
		Clusters: s.Clusters, UpdatedClusters: s.UpdatedClusters, OutdatedClusters: s.OutdatedClusters,
	}
	if s.NextApproval != nil {
		item.Rotation.NextApproval = s.NextApproval.Wave
	}
	return item
}

func hasFailed(phase drover.Phase) bool { return phase == drover.Halted || phase == drover.RolledBack }

func (r *Rotation) tree() []console.Node {
	var root console.Node
	root.Add(console.Plain, "%s: %s on the new content, %d on the old",
		r.Source, console.Count(r.UpdatedClusters, "cluster"), r.OutdatedClusters)
	for _, wave := range r.Waves {
		text := fmt.Sprintf("wave %s: %s, %d/%d", wave.Name, wave.Phase, wave.UpdatedClusters, wave.Clusters)
		switch {
		case wave.SoakUntil != nil && wave.Phase == drover.Soaking:
			text += ", until " + wave.SoakUntil.UTC().Format(time.RFC3339)
		case wave.Approved && wave.Phase == drover.Pending:
			text += ", approved"
		}
		root.Add(colourOf(wave.Phase == drover.Complete, hasFailed(wave.Phase)), "%s", text)
	}
	var messages []string
	clusters := map[string][]string{}
	for _, waiting := range r.WaitingFor {
		messages = status.AppendNew(messages, waiting.Message)
		clusters[waiting.Message] = append(clusters[waiting.Message], waiting.Cluster)
	}
	for _, message := range messages {
		names := console.Clusters(clusters[message], r.Source.Namespace, len(r.WaitingFor))
		root.Add(colourOf(false, hasFailed(r.Phase)), "held up by %s: %s", names, message)
	}
	return root.Children
}
