package action

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Pausable are the kinds that Pause and Resume take.
func Pausable() []string { return []string{"HelmOp", "GitRepo", "Bundle", "Cluster"} }

// Pause sets spec.paused.
func Pause(view *live.View, object metav1.Object) (*Action, error) {
	object, err := writable(view, object, "pause")
	if err != nil {
		return nil, err
	}
	a := newAction("pause", "Paused", object)
	a.Summary = fmt.Sprintf("Pause %s: changes are staged, and not released.", a.Object)
	a.Details = []string{`Removals and new content of copies still go ahead; "drover freeze" stops those too.`}
	if a.Result = "paused already"; !live.CommonOf(object).Paused {
		a.change.paused, a.change.anyGeneration = new(true), true
		a.Result = "paused; changes are staged, and removals still go ahead"
	}
	return a, nil
}

// Resume ends a pause, a rollback and a drain. A freeze stays.
func Resume(view *live.View, object metav1.Object) (*Action, error) {
	// A Bundle of a GitRepo can be rolled back by itself, and its pause is still the GitRepo's to end.
	rollbackOnly := object.GetLabels()[fleet.LabelRepo] != "" && object.GetAnnotations()[fleet.AnnotationRollback] != ""
	if owner, err := writable(view, object, "resume"); err == nil {
		object, rollbackOnly = owner, false
	} else if !rollbackOnly {
		return nil, err
	}
	a := newAction("resume", "Resumed", object)
	var ended []string
	end := func(what, effect string) { ended, a.Details = append(ended, what), append(a.Details, effect) }
	if live.CommonOf(object).Paused && !rollbackOnly {
		a.change.paused = new(false)
		end("the pause", "Changes that are staged are released.")
	}
	if object.GetAnnotations()[fleet.AnnotationRollback] != "" {
		a.annotate(fleet.AnnotationRollback, "")
		end("the rollback", "The latest entry of the history is deployed again, through its gates.")
	}
	if object.GetAnnotations()[fleet.AnnotationDrain] != "" {
		a.annotate(fleet.AnnotationDrain, "")
		end("the drain", "Everything that targets the cluster is installed again.")
	}
	if live.IsFrozen(object) {
		a.Warnings = []string{fmt.Sprintf(`%s is frozen, and stays so until "drover unfreeze"`, a.Object)}
	}
	a.Summary = fmt.Sprintf("Resume %s.", a.Object)
	if a.Result = "resumed, which ends " + strings.Join(ended, " and "); len(ended) == 0 {
		a.Result = "nothing to resume: it is not paused, rolled back or drained"
	}
	return a, nil
}

// writable returns the object whose spec is to be edited in place of this one's. A Bundle's owner would undo an edit.
// A HelmOp has no other Bundle, but a GitRepo may, so that one has to be asked for by name.
func writable(view *live.View, object metav1.Object, verb string) (metav1.Object, error) {
	owner, err := Declaring(view, object)
	if _, isRepo := owner.(*fleet.GitRepo); isRepo && owner != object {
		err = cmp.Or(err, fmt.Errorf("%s is written by %s; for all of its Bundles, run: %s",
			live.RefOf(object), live.RefOf(owner), newAction(verb, "", owner).Command))
	}
	return owner, err
}
