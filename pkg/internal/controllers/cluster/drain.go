package cluster

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/kube/clients"
)

// drainStranded deletes, on a drained cluster, the deployments that no Bundle will: those of a Bundle that was deleted
// with --cascade=orphan, or that has an error which stops all its writes.
func drainStranded(m *clients.Management, cluster *fleet.Cluster, deployments []*fleet.BundleDeployment) (err error) {
	if !cluster.IsDrained() {
		return nil
	}
	for _, bd := range deployments {
		stranded := bd.Annotations[fleet.AnnotationOrphaned] != ""
		if b := m.Bundles.Cached(bd.Labels[fleet.LabelBundleNamespace], bd.Labels[fleet.LabelBundleName]); b != nil {
			stranded = isBroken(b)
		}
		if stranded && bd.DeletionTimestamp == nil && slices.Contains(bd.Finalizers, fleet.Finalizer) {
			err = errors.Join(err, m.Deployments.DeleteExactly(bd))
		}
	}
	return err
}

func isBroken(b *fleet.Bundle) bool {
	processed := status.Find(b.Status.Conditions, fleet.ConditionProcessed)
	return processed != nil && processed.Reason == fleet.ReasonError
}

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
			status.List(left, 10))
	}
	status.SetCondition(&cluster.Status.Conditions, c)
}
