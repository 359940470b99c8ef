package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/deployer"
	"github.com/drover-io/drover/pkg/internal/desired"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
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
	if held := bundle.Hold(d.Cluster); held != nil {
		add(true, "writes to be allowed again: %s", hold.WithRemedy(*held))
	}
	if bd != nil {
		for _, w := range status.WaitingOf(bd) {
			add(true, "%s is held back, because %s", hold.DescribeWrite(w), hold.Describe(w.Hold))
		}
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
		causes = append(causes, unmetDependencies(cmp.Or(bd, desired.Outline(bundle.Bundle, d.Cluster)), onCluster)...)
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

func unmetDependencies(bd *fleet.BundleDeployment, onCluster []*fleet.BundleDeployment) (causes []string) {
	unmet, err := deployer.UnmetDependencies(bd, onCluster)
	if err != nil {
		return []string{err.Error()}
	}
	for _, u := range unmet {
		name, state := cmp.Or(u.Name, metav1.FormatLabelSelector(u.Selector)), "not deployed to"
		if u.Blocker != nil {
			name, state = u.Blocker.Labels[fleet.LabelBundleName], string(u.State)+" on"
		}
		causes = append(causes, fmt.Sprintf("its dependency %s, which is %s this cluster", name, state))
	}
	return causes
}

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
	if named := status.InSummary(bundle.Status.Summary, id); named.State != "" {
		state, causes = cmp.Or(state, string(named.State)), append(causes, named.Cause())
	} else if ready := status.Find(bundle.Status.Conditions, fleet.ConditionReady); ready != nil {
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
