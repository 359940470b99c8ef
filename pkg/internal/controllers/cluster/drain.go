package cluster

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/rollout"
	"github.com/drover-io/drover/pkg/internal/desired/status"
)

// setDrained sets or removes the condition Drained.
func setDrained(cluster *fleet.Cluster, deployments []*fleet.BundleDeployment) {
	if !cluster.IsDrained() {
		status.RemoveCondition(&cluster.Status.Conditions, fleet.ConditionDrained)
		return
	}
	var left []string
	for _, bd := range deployments {
		if name := bd.Labels[fleet.LabelBundleName]; !status.IsFleetAgent(name, bd.Labels) {
			left = append(left, bd.Labels[fleet.LabelBundleNamespace]+"/"+name)
		}
	}
	c := fleet.Condition{
		Type: fleet.ConditionDrained, Status: corev1.ConditionTrue, ObservedGeneration: cluster.Generation,
		Reason: fleet.ConditionDrained, Message: `nothing is deployed here until "drover resume"`,
	}
	if slices.Sort(left); len(left) > 0 {
		c.Status, c.Reason = corev1.ConditionFalse, "Draining"
		c.Message = fmt.Sprintf("waiting for the removal of Bundle %s; their conditions say what holds them",
			rollout.List(left, 10))
	}
	status.SetCondition(&cluster.Status.Conditions, c)
}
