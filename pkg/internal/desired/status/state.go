// Package status computes states, summaries and conditions from what the
// deployers report. Everything that it returns is bounded in size.
package status

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	fleet "github.com/drover-io/drover/pkg/apis/fleet/v1alpha1"
	"github.com/drover-io/drover/pkg/internal/desired/hold"
)

// States are all that a deployment can be in, from the best to the worst.
var States = []fleet.BundleState{
	fleet.Ready, fleet.NotReady, fleet.Pending, fleet.OutOfSync, fleet.Modified, fleet.WaitApplied, fleet.ErrApplied,
}

func rank(state fleet.BundleState) int { return slices.Index(States, state) }

// State is how far a deployment has come. A nil one is Pending.
func State(bd *fleet.BundleDeployment) fleet.BundleState {
	if bd == nil {
		return fleet.Pending
	}
	undeployed := Failing(bd, fleet.ConditionDeployed)
	refused := undeployed != nil && undeployed.Reason != fleet.ReasonWaiting
	switch {
	case bd.DeletionTimestamp != nil || bd.Status.AppliedDeploymentID != bd.Spec.DeploymentID:
		if refused {
			return fleet.ErrApplied
		}
		return fleet.WaitApplied
	case !bd.Status.Ready:
		return fleet.NotReady
	case refused:
		// An input of the running release, such as a copy, has gone wrong since.
		return fleet.ErrApplied
	case bd.Spec.DeploymentID != bd.Spec.StagedDeploymentID:
		return fleet.OutOfSync
	case !bd.Status.NonModified:
		return fleet.Modified
	case behind(bd, bd.Status.ObservedGeneration) && !bd.IsSuspended():
		// Equal IDs are no proof: the spec may have gone to another revision and back.
		return fleet.WaitApplied
	}
	return fleet.Ready
}

// Available reports whether what was released is applied and ready. Drift does not count.
func Available(bd *fleet.BundleDeployment) bool {
	return bd != nil && bd.Spec.DeploymentID != "" &&
		bd.Status.AppliedDeploymentID == bd.Spec.DeploymentID && bd.Status.Ready
}

// Failing returns the deployment's condition of that type if it is False and is about the present spec.
// Nothing is tried during a pause or a hold, so the last attempt's outcome stands until that ends.
func Failing(bd *fleet.BundleDeployment, conditionType string) *fleet.Condition {
	c := Find(bd.Status.Conditions, conditionType)
	stands := bd.IsSuspended() && bd.DeletionTimestamp == nil
	if c == nil || c.Status != corev1.ConditionFalse || (behind(bd, c.ObservedGeneration) && !stands) {
		return nil
	}
	return c
}

// Fleet's agents record no generation, so what they left counts as current.
func behind(bd *fleet.BundleDeployment, observed int64) bool {
	return observed != 0 && observed < bd.Generation
}

// Deployment is one Bundle on one cluster, as a summary sees it.
type Deployment struct {
	// Cluster is the cluster's ID, and Bundle the deployment's name.
	Cluster, Bundle string
	State           fleet.BundleState
	Message         string
	// BlockedBy is as in fleet.NonReadyResource.
	BlockedBy string
	// Failed tells a failure from mere progress.
	Failed   bool
	Modified []fleet.ModifiedStatus
	NonReady []fleet.NonReadyStatus
}

// Cause says why the deployment is not Ready. It is empty if nothing is known beyond the state.
func (d Deployment) Cause() string { return cmp.Or(d.Message, ObjectsMessage(d.Modified, d.NonReady)) }

// OfEntry is Of for whoever has only an entry of a summary. Cluster is the entry's name.
func OfEntry(e fleet.NonReadyResource) Deployment {
	return Deployment{
		Cluster: e.Name, State: e.State, Message: e.Message, Modified: e.ModifiedStatus, NonReady: e.NonReadyStatus,
		Failed: e.State == fleet.ErrApplied || slices.ContainsFunc(e.NonReadyStatus, hasFailed),
	}
}

// InSummary is OfEntry for the entry of that name, and returns the zero value if the summary has none.
func InSummary(summary fleet.BundleSummary, name string) Deployment {
	for _, entry := range summary.NonReadyResources {
		if entry.Name == name {
			return OfEntry(entry)
		}
	}
	return Deployment{}
}

func hasFailed(object fleet.NonReadyStatus) bool { return object.Summary.Error }

// ClusterID is the namespace/name of a deployment's Cluster.
func ClusterID(bd *fleet.BundleDeployment) string {
	return bd.Labels[fleet.LabelClusterNamespace] + "/" + bd.Labels[fleet.LabelCluster]
}

// Of describes a deployment in the light of its Cluster, which may be nil.
func Of(bd *fleet.BundleDeployment, cluster *fleet.Cluster) Deployment {
	d := Deployment{Cluster: ClusterID(bd), Bundle: bd.Name, State: State(bd)}
	applied := bd.Status.AppliedDeploymentID == bd.Spec.DeploymentID
	for _, conditionType := range []string{fleet.ConditionDeployed, fleet.ConditionInstalled, fleet.ConditionMonitored} {
		c := Failing(bd, conditionType)
		if d.State != fleet.Ready && c != nil && c.Message != "" && (applied || conditionType != fleet.ConditionInstalled) {
			d.Message, d.Failed = c.Message, c.Reason == fleet.ReasonError
			if d.Failed && conditionType != fleet.ConditionMonitored {
				d.BlockedBy = Clip(ptr.Deref(bd.Status.BlockedBy, fleet.AnyRelease), maxObjectText)
			}
			break
		}
	}
	if c := Find(bd.Status.Conditions, fleet.ConditionReconciling); c != nil && d.State != fleet.Ready {
		if !d.Failed {
			d.Message = ""
		}
		d.Message = join([]string{d.Message, c.Message})
	}
	if applied && d.State != fleet.Ready {
		d.Modified, d.NonReady = bd.Status.ModifiedStatus, bd.Status.NonReadyStatus
	}
	d.Failed = d.Failed || d.State == fleet.ErrApplied || slices.ContainsFunc(d.NonReady, hasFailed)
	if h := bd.Spec.Hold; h != nil && !bd.IsRollingBack() && d.Message == "" &&
		(d.State == fleet.WaitApplied || d.State == fleet.OutOfSync) {
		d.Message = hold.WithRemedy(*h)
	}
	if cluster == nil {
		return d
	}
	if reason := cluster.Unreachable(); reason != "" {
		d.Message, d.Failed = "the cluster is unreachable: "+reason, true
		if d.State == fleet.Ready {
			d.State = fleet.NotReady
		}
	} else if reason := cluster.Held(); reason != "" && d.State != fleet.Ready {
		d.Message, d.Failed = cmp.Or(d.Message, "the cluster is held: "+reason), true
	}
	return d
}
