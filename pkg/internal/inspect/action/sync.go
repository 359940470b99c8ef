package action

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Syncable are the kinds that Sync takes.
func Syncable() []string { return []string{"HelmOp", "GitRepo", "Bundle", "HelmChart", "Cluster"} }

// Sync has the source polled now, and failures retried. A Bundle's source is its owner's.
func Sync(view *live.View, object metav1.Object) (*Action, error) {
	object, err := Declaring(view, object)
	if err != nil {
		return nil, err
	}
	a := newAction("sync", "SyncRequested", object)
	a.annotate(fleet.AnnotationSync, time.Now().UTC().Format(time.RFC3339Nano))
	a.change.anyGeneration = true
	a.Summary = fmt.Sprintf("Retry the failures of %s now.", a.Object)
	a.Result = "failures are retried now"
	if a.Object.Kind == "HelmOp" || a.Object.Kind == "GitRepo" {
		a.Summary = fmt.Sprintf("Poll the source of %s, and retry its failures now.", a.Object)
		a.Result = "the source is polled, and failures are retried now"
	}
	a.Details = []string{"What is in sync gets no new revision."}
	if live.CommonOf(object).Paused || live.IsFrozen(object) {
		a.Warnings = []string{fmt.Sprintf("%s is paused or frozen, so no cluster changes until that ends", a.Object)}
	}
	return a, nil
}
