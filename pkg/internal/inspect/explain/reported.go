package explain

import (
	"cmp"
	"slices"
	"strings"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// reportedWaiting is waiting for a user who may not read deployments. It goes by the Bundle's status.
func reportedWaiting(bundle *preview.Bundle, d preview.Decision) (state string, causes []string) {
	id := d.Cluster.Namespace + "/" + d.Cluster.Name
	for _, group := range bundle.Status.Running {
		if slices.Contains(group.Clusters, strings.TrimPrefix(id, bundle.Namespace+"/")) {
			state = string(group.State)
		}
	}
	if d.Err != nil {
		return string(fleet.ErrApplied), []string{d.Err.Error()}
	}
	if state == string(fleet.Ready) || state == "" && !d.Deploy {
		return state, nil
	}
	for _, entry := range bundle.Status.Summary.NonReadyResources {
		if entry.Name == id {
			cause := cmp.Or(entry.Message, status.ObjectsMessage(entry.ModifiedStatus, entry.NonReadyStatus))
			state, causes = cmp.Or(state, string(entry.State)), append(causes, cause)
		}
	}
	if ready := status.Find(bundle.Status.Conditions, fleet.ConditionReady); ready != nil && len(causes) == 0 {
		causes = append(causes, ready.Message)
	}
	if d.Cluster.Spec.Paused {
		causes = append(causes, "spec.paused of the Cluster to be turned off")
	}
	if bundle.Spec.Paused {
		causes = append(causes, "spec.paused to be turned off")
	}
	causes = slices.DeleteFunc(causes, func(cause string) bool { return cause == "" })
	if len(causes) == 0 {
		causes = []string{"what only its deployment says"}
	}
	return cmp.Or(state, "Unknown"), causes
}
