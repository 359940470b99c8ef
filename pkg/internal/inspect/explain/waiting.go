package explain

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/status"
	"github.com/drover-io/drover/pkg/internal/inspect/preview"
)

// waiting returns a deployment's state, and all that stands between it and Ready.
func waiting(
	bundle *preview.Bundle, d preview.Decision, bd *fleet.BundleDeployment, onCluster []*fleet.BundleDeployment,
) (state string, causes []string) {
	add := func(applies bool, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); applies && !slices.Contains(causes, text) {
			causes = append(causes, text)
		}
	}
	addCondition := func(conditionType string) {
		if c := status.Find(bundle.Status.Conditions, conditionType); c != nil {
			add(true, "%s", c.Message)
		}
	}
	seen := status.Deployment{State: fleet.Pending}
	if bd != nil {
		seen = status.Of(bd, d.Cluster)
	}
	add(d.Err != nil, "%v", d.Err)
	if d.Err != nil {
		seen.State = fleet.ErrApplied
	} else if !d.Deploy {
		add(true, "its release to be removed")
		addCondition(fleet.ConditionRemovalHeld)
		addCondition(fleet.ConditionLeftovers)
	}
	if unreleased := bd == nil || bd.Spec.DeploymentID != bd.Spec.StagedDeploymentID; unreleased && d.Deploy {
		add(bundle.Spec.Paused, "spec.paused to be turned off")
		add(d.Cluster.Spec.Paused, "spec.paused of the Cluster to be turned off")
		add(d.Cluster.Identity() == "", "the server to set the Cluster up")
		addCondition(fleet.ConditionRolledBack)
		addCondition(fleet.ConditionRolloutHeld)
	}
	if d.Release != nil {
		for _, c := range d.Release.Copies {
			if add(c.Err != nil, "%v", c.Err); c.Err != nil {
				// As on the Bundle, the source's trouble stands for whatever the deployer says of it.
				seen.State, seen.Message = fleet.ErrApplied, ""
			}
		}
	}
	if seen.State != fleet.Ready && d.Deploy && (bd == nil || bd.Status.AppliedDeploymentID != bd.Spec.DeploymentID) {
		for _, ref := range bundle.Spec.DependsOn {
			causes = append(causes, unmetDependency(ref, bundle.Namespace, onCluster)...)
		}
	}
	add(seen.Message != "", "%s", seen.Message)
	objects := status.ObjectsMessage(seen.Modified, seen.NonReady)
	add(objects != "", "%s", objects)
	if len(causes) == 0 && seen.State != fleet.Ready {
		add(bd == nil, "the server to write its BundleDeployment")
		add(bd != nil && d.Cluster.Spec.KubeConfigSecret == "", "the cluster's agent to apply it")
		add(len(causes) == 0, "the deployer to apply it")
	}
	return string(seen.State), causes
}

func unmetDependency(ref fleet.BundleRef, namespace string, onCluster []*fleet.BundleDeployment) (causes []string) {
	if ref.Name == "" && ref.Selector == nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(ref.Selector, &metav1.LabelSelector{}))
	if err != nil {
		return []string{fmt.Sprintf("dependsOn has an invalid selector: %v", err)}
	}
	accepted := ref.AcceptedStates
	if len(accepted) == 0 {
		accepted = []fleet.BundleState{fleet.Ready}
	}
	found := false
	for _, other := range onCluster {
		name := other.Labels[fleet.LabelBundleName]
		if !selector.Matches(labels.Set(other.Labels)) ||
			ref.Name != "" && (name != ref.Name || other.Labels[fleet.LabelBundleNamespace] != namespace) {
			continue
		}
		found = true
		if state := status.State(other); !slices.Contains(accepted, state) {
			causes = append(causes, fmt.Sprintf("its dependency %s, which is %s on this cluster", name, state))
		}
	}
	if !found {
		return []string{fmt.Sprintf("its dependency %s, which is not deployed to this cluster",
			cmp.Or(ref.Name, selector.String()))}
	}
	return causes
}
