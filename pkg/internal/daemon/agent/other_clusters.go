package agent

import (
	"context"
	"encoding/json"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
)

// AskFor puts the question into the Cluster's status, where the server answers it: an agent may read no other Cluster.
func (i *inbox) AskFor(ctx context.Context, scope string) (cluster string, answered bool, err error) {
	var answer string
	var asked bool
	if c := i.Cluster(); c != nil {
		answer, asked = c.Status.OtherClusters[scope]
	}
	switch {
	case answer == fleet.NoCluster:
		return "", true, nil
	case asked:
		return answer, answer != "", nil
	}
	var patch struct {
		Status struct {
			OtherClusters map[string]string `json:"otherClusters"`
		} `json:"status"`
	}
	patch.Status.OtherClusters = map[string]string{scope: ""}
	body, err := json.Marshal(patch)
	if err != nil {
		return "", false, err
	}
	return "", false, i.PatchClusterStatus(ctx, body)
}
