package action

import (
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// Freezable are the kinds that Freeze and Unfreeze take.
func Freezable() []string { return []string{"HelmOp", "GitRepo", "Bundle", "Cluster", "ClusterGroup"} }

// Freeze stops every write to what an object stands for.
func Freeze(object metav1.Object, reason string) (*Action, error) {
	switch reason = strings.TrimSpace(reason); {
	case reason == "":
		return nil, errors.New(`give a reason, as in --reason "incident 42": whoever finds the freeze will read it`)
	case len(reason) > hold.MaxReason:
		return nil, fmt.Errorf("the reason has %d bytes, and may have %d", len(reason), hold.MaxReason)
	}
	a := newAction("freeze", "Frozen", object, "--reason", reason)
	a.annotate(fleet.AnnotationFreeze, reason)
	a.change.anyGeneration = true
	a.Summary = fmt.Sprintf("Freeze %s.", a.Object)
	a.Details = []string{
		"Installations, updates, removals, drift corrections, restarts and new content of copies wait.",
		`A Helm operation that is under way still ends, and "drover rollback" still works.`,
	}
	if a.Result = "frozen: " + reason; !a.Changes() {
		a.Result = "frozen already: " + reason
	}
	return a, nil
}

// Unfreeze ends an object's own freeze. It warns of another that still holds the object.
func Unfreeze(_ *live.View, object metav1.Object) (*Action, error) {
	a := newAction("unfreeze", "Unfrozen", object)
	a.Summary = fmt.Sprintf("Unfreeze %s.", a.Object)
	waits, own := live.CommonOf(object).Waits, hold.Freeze(a.Object.Kind, object)
	if a.Result = "not frozen"; own != nil {
		// An annotation with an empty value freezes too.
		a.change.annotations[fleet.AnnotationFreeze], a.change.anyGeneration = "", true
		a.Result = "unfrozen"
	}
	others := map[string]bool{}
	warn := func(h *fleet.Hold) {
		if h != nil && h.Reason == fleet.HoldFrozen && (own == nil || h.By != own.By) && !others[h.By] {
			others[h.By], a.Warnings = true, append(a.Warnings, hold.WithRemedy(*h))
		}
	}
	warn(waits.Freeze)
	for _, write := range waits.Waiting {
		if warn(&write.Hold); own != nil && write.By == own.By {
			a.Details = append(a.Details,
				fmt.Sprintf("%s: %s for Bundle %s can go ahead.", write.Cluster, hold.DescribeWrite(write),
					write.Bundle))
		}
	}
	return a, nil
}
