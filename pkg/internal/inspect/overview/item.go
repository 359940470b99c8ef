// Package overview is "drover status": what is declared, and how far it has come.
package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	helmv1 "github.com/drover-io/drover/pkg/apis/helm/v1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Item is one HelmOp, GitRepo, HelmChart, Bundle, Rotation or Notifier.
type Item struct {
	live.Ref
	// Ready is true only if the status is about the present generation, and a Rotation's present content.
	// Outside a wait, a Rotation whose source may not be read goes by its status, with a warning.
	Ready bool `json:"ready"`
	// Deployments counts ready and desired deployments, or a Rotation's updated and all clusters, as 2/3.
	Deployments string `json:"deployments"`
	State       string `json:"state"`
	// Marks say what is paused, held, frozen or rolled back.
	Marks []Mark `json:"marks,omitempty"`
	// Version is the chart's, or a GitRepo's commit.
	// In a Report it is what runs, with commas if that differs by cluster.
	Version string `json:"version,omitempty"`
	// DeclaredVersion is what the spec asks for, if that is not Version.
	DeclaredVersion string `json:"declaredVersion,omitempty"`
	// ConfigGeneration is the generation of a HelmChart's Config that is deployed.
	ConfigGeneration int64 `json:"configGeneration,omitempty"`
	// Message is the first cause of trouble.
	Message string `json:"message,omitempty"`
	// Notes are the other conditions that have something to say.
	Notes []Note `json:"notes,omitempty"`
	// Groups are filled in only for an object that was asked for by name.
	Groups []Group `json:"groups,omitempty"`
	// Rotation is nil for other kinds, and while the status is about earlier content.
	Rotation *Rotation `json:"rotation,omitempty"`
	// Failed tells a failure from mere progress.
	Failed bool `json:"failed,omitempty"`

	// clusters counts those that it is deployed to, or is to be.
	clusters int
	// final says that waiting cannot make it Ready.
	final bool
	// atCommit says that it has the commit that was asked for.
	atCommit bool
	// aboutClusters says that Message is that of Ready, which lists the trouble of all clusters.
	aboutClusters bool
	// unread is a Rotation's source if that could not be compared with its status.
	unread *live.Ref
}

// notDeployed is the number of clusters of a kind that has none.
const notDeployed = -1

// Note is a condition's message.
type Note struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

const notObserved = "the server has not yet handled this generation; is \"drover server\" running?"

// ReadItem sums up an object, given those of its Bundles that could be read.
// With an error, the item goes by the object's own status alone.
func ReadItem(view *live.View, object metav1.Object, bundles []*fleet.Bundle) (item Item, err error) {
	if rotation, isRotation := object.(*drover.Rotation); isRotation {
		return readRotation(view, rotation)
	}
	if item = ItemOf(object); item.aboutClusters {
		item.Message = cmp.Or(firstCause(object, bundles), item.Message)
	}
	if chart, isChart := object.(*helmv1.HelmChart); isChart && item.Ready {
		err = item.awaitConfig(view, chart)
	}
	if item.State == fleet.ConditionRolledBack {
		err = item.awaitRetry(view, object)
	}
	return item, err
}

// ItemOf is ReadItem by the object's own status alone: it knows of no newer HelmChartConfig, or source of a Rotation.
func ItemOf(object metav1.Object) Item {
	common := live.CommonOf(object)
	item := Item{Ref: live.RefOf(object), clusters: common.DesiredReadyClusters}
	conditions, summary := common.Conditions, common.Summary
	polled := false
	switch o := object.(type) {
	case *drover.Notifier:
		return notifierItem(o)
	case *drover.Rotation:
		return rotationItem(o, Behind(o, LastSeenSource(o)))
	case *fleet.HelmOp:
		item.Version, polled = o.Status.Version, true
	case *fleet.GitRepo:
		item.Version, polled = shortCommit(o.Status.Commit), true
	case *helmv1.HelmChart:
		conditions, item.Version, summary.DesiredReady = chartConditions(o), o.Status.Version, 1
		item.ConfigGeneration, item.clusters = o.Status.ConfigGeneration, 1
	}
	ready := cmp.Or(status.Find(conditions, fleet.ConditionReady), &fleet.Condition{})
	// The status may be from before the poll that "drover sync" has asked for.
	sync := object.GetAnnotations()[fleet.AnnotationSync]
	awaitsSync := polled && sync != "" && sync != common.ObservedSync
	// Fleet's conditions carry no generation, so what it left does not count.
	current := ready.ObservedGeneration == object.GetGeneration() && ready.Type != "" && !awaitsSync &&
		common.RollbackRequest == common.ObservedRollback
	item.Ready = current && ready.Status == corev1.ConditionTrue && object.GetDeletionTimestamp() == nil
	item.Failed = current && !item.Ready && (ready.Reason == fleet.ReasonError || status.IsTrue(conditions, "Failed"))
	if item.Kind == "HelmChart" && item.Ready {
		summary.Ready = 1
	}
	item.Deployments, item.Notes = status.Ratio(summary), notesOf(conditions)
	switch {
	case object.GetDeletionTimestamp() != nil:
		item.State, item.Message = "Deleting", ready.Message
	case !current:
		item.State, item.Message = string(fleet.Pending), notObserved
		if item.Kind == "HelmChart" && ready.ObservedGeneration == 0 {
			item.addUndated(ready, conditions)
		}
	case item.Ready:
		item.State = string(fleet.Ready)
		if len(item.Notes) > 0 {
			item.Message = item.Notes[0].Message
		}
	default:
		item.State = cmp.Or(status.Worst(summary), string(fleet.NotReady))
		item.Message, item.aboutClusters = ready.Message, !status.IsFalse(conditions, fleet.ConditionAccepted)
		// The object's own trouble comes first, since that of its clusters follows from it.
		repeated := func(n Note) bool { return strings.Contains(ready.Message, n.Message) }
		if i := slices.IndexFunc(item.Notes, repeated); i >= 0 {
			item.Message, item.aboutClusters = item.Notes[i].Message, false
		}
		if item.Failed && status.Worst(summary) == "" {
			item.State = "Failed"
		}
		item.final = isFinal(object, conditions)
		if c := status.Find(conditions, fleet.ConditionRolledBack); c != nil && item.final {
			item.State, item.Message, item.aboutClusters = c.Type, c.Message, false
		}
	}
	item.addHolds(common)
	return item
}

// addUndated is for a HelmChart whose conditions have no generation. Either helm-controller wrote them, which sets
// no Ready, or it has put its own CRD in the place of Drover's, and the API server drops the field.
func (item *Item) addUndated(ready *fleet.Condition, conditions []fleet.Condition) {
	switch {
	case status.IsTrue(conditions, "Failed"):
		item.State, item.Message, item.Failed = "Failed", status.Find(conditions, "Failed").Message, ready.Type != ""
	case ready.Status == corev1.ConditionTrue:
		item.Message = "its status does not say which generation is Ready, since another controller has replaced " +
			"the CRD: install Drover's CRDs again, as a restart of the server does"
	case ready.Type != "":
		item.Message = ready.Message
	}
}

// awaitRetry keeps a wave rollback from counting as final while "drover sync" has yet to reach the Bundles.
func (item *Item) awaitRetry(view *live.View, object metav1.Object) error {
	asked := object.GetAnnotations()[fleet.AnnotationSync]
	// What the source or the spec keeps from the Bundles never reaches them.
	blocked := slices.ContainsFunc(item.Notes, func(n Note) bool {
		return n.Type == fleet.ConditionPolled || n.Type == fleet.ConditionAccepted
	})
	repo, isRepo := object.(*fleet.GitRepo)
	if asked == "" || blocked || isRepo && repo.Status.GitJobStatus == status.JobFailed {
		return nil
	}
	bundles, err := view.Bundles(object)
	if err == nil && !slices.ContainsFunc(bundles, func(b *fleet.Bundle) bool {
		return b.Status.ObservedSync == asked && status.IsTrue(b.Status.Conditions, fleet.ConditionRolledBack)
	}) {
		item.Failed, item.final, item.State = false, false, string(fleet.Pending)
		item.Message = "the rollout was rolled back, and starts again after a sync"
	}
	return err
}

func shortCommit(commit string) string { return commit[:min(7, len(commit))] }

func chartConditions(chart *helmv1.HelmChart) []fleet.Condition {
	var conditions []fleet.Condition
	for _, c := range chart.Status.Conditions {
		conditions = append(conditions, fleet.Condition{
			Type: c.Type, Status: c.Status, Reason: c.Reason, Message: c.Message, ObservedGeneration: c.ObservedGeneration,
		})
	}
	return conditions
}

// notesOf drops conditions that only repeat another.
func notesOf(conditions []fleet.Condition) []Note {
	var notes []Note
	for _, c := range conditions {
		quiet := c.Message == "" || slices.Contains([]string{fleet.ConditionReady, "Failed", "JobCreated"}, c.Type)
		if !quiet && !slices.ContainsFunc(notes, func(n Note) bool { return n.Message == c.Message }) {
			notes = append(notes, Note{Type: c.Type, Message: c.Message})
		}
	}
	return notes
}

// firstCause is the message of the first cluster that has one, in the Bundle that is worst off, or is empty.
// It is taken from the Bundle, since an owner's summary has the cluster's name and the cause as one text.
func firstCause(object metav1.Object, bundles []*fleet.Bundle) string {
	summary := live.CommonOf(object).Summary
	entries := summary.NonReadyResources
	if _, isBundle := object.(*fleet.Bundle); !isBundle {
		entries = nil
		for _, counted := range summary.NonReadyResources {
			// An owner gives no message for a Bundle whose status is about an earlier spec.
			i := slices.IndexFunc(bundles, func(b *fleet.Bundle) bool { return b.Name == counted.Name })
			if i >= 0 && counted.Message != "" {
				entries = append(entries, bundles[i].Status.Summary.NonReadyResources...)
			}
		}
	}
	for _, entry := range entries {
		switch others := summary.DesiredReady - summary.Ready - 1; {
		case entry.Message == "":
		case others > 0:
			return fmt.Sprintf("%s (cluster %s, and %d more not Ready)", entry.Message, entry.Name, others)
		default:
			return fmt.Sprintf("cluster %s: %s", entry.Name, entry.Message)
		}
	}
	return ""
}

// awaitConfig withdraws Ready from a HelmChart's item while its status is not about the present HelmChartConfig.
// An edit of the Config changes nothing in the HelmChart until the server has seen it.
func (item *Item) awaitConfig(view *live.View, chart *helmv1.HelmChart) error {
	config, err := live.Get[helmv1.HelmChartConfig](view, chart.Namespace, chart.Name)
	switch exists := config != nil && config.DeletionTimestamp == nil; {
	case err != nil:
		return err
	case exists && (config.UID != chart.Status.ConfigUID || config.Generation != chart.Status.ConfigGeneration):
		item.Message = fmt.Sprintf("generation %d of its HelmChartConfig is not deployed yet", config.Generation)
	case !exists && chart.Status.ConfigUID != "":
		item.Message = "the deletion of its HelmChartConfig is not deployed yet"
	default:
		return nil
	}
	item.Ready, item.State, item.Deployments = false, string(fleet.Pending), "0/1"
	return nil
}

func notifierItem(n *drover.Notifier) Item {
	item := Item{Ref: live.RefOf(n), Deployments: "0/1", clusters: notDeployed}
	switch ready := cmp.Or(status.Find(n.Status.Conditions, fleet.ConditionReady), &fleet.Condition{}); {
	case ready.ObservedGeneration != n.Generation:
		item.State, item.Message = string(fleet.Pending), notObserved
	case ready.Status == corev1.ConditionTrue:
		item.Ready, item.State, item.Deployments = true, string(fleet.Ready), "1/1"
	default:
		item.Failed, item.State, item.Message = true, "Failed", ready.Message
	}
	if n.Status.Pending > 0 {
		item.Marks = append(item.Marks, Mark{Text: console.Count(n.Status.Pending, "message") + " pending"})
	}
	if last := n.Status.LastDelivery; last != nil {
		item.Notes = append(item.Notes, Note{Type: "LastDelivery", Message: last.UTC().Format(time.RFC3339)})
	}
	if n.Status.Dropped > 0 {
		item.Notes = append(item.Notes, Note{Type: "Dropped", Message: fmt.Sprint(n.Status.Dropped)})
	}
	return item
}
