package action

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/inspect/console"
	"github.com/drover-io/drover/pkg/internal/inspect/live"
)

// ConfirmRemoval lets through exactly the removals that the limit holds for a HelmOp, GitRepo or Bundle.
func ConfirmRemoval(view *live.View, object metav1.Object) (*Action, error) {
	bundles, err := view.Bundles(object)
	if err != nil {
		return nil, err
	}
	// The owner hands its annotations down, and would take this one off its Bundle.
	owner, err := Declaring(view, object)
	if err != nil {
		return nil, err
	}
	a := newAction("confirm", "RemovalConfirmed", owner)
	var tokens []string
	removals := 0
	for _, bundle := range bundles {
		held := bundle.Status.HeldRemoval
		if held == nil || bundle.Status.ObservedGeneration != bundle.Generation {
			continue
		}
		clusters := console.Clusters(held.Clusters, bundle.Namespace, len(held.Clusters))
		if more := held.Count - len(held.Clusters); more > 0 {
			clusters += fmt.Sprintf(" and %d more", more)
		}
		a.Details = append(a.Details, fmt.Sprintf("Bundle %s is uninstalled from %s", bundle.Name, clusters))
		tokens, removals = append(tokens, held.Token), removals+held.Count
	}
	if len(tokens) == 0 {
		return nil, fmt.Errorf("no removal of %s waits for a confirmation", live.RefOf(object))
	}
	slices.Sort(tokens)
	value := strings.Join(tokens, ",")
	a.annotate(fleet.AnnotationConfirmRemoval, value)
	kind := live.KindOf(owner)
	a.Command = commandLine("kubectl", "annotate", "--overwrite", "-n", owner.GetNamespace(),
		kind.Resource+"."+kind.Group, owner.GetName(), fleet.AnnotationConfirmRemoval+"="+value)
	a.Summary = fmt.Sprintf("Confirm %s of %s, and no other.", console.Count(removals, "removal"), live.RefOf(object))
	a.Result = "confirmed " + console.Count(removals, "removal")
	return a, nil
}
