package overview

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	drover "github.com/drover-io/drover/pkg/apis/drover/v1alpha1"
	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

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
